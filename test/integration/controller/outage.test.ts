import { describe, expect, it } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { formOf, readCatalog } from './catalog-history.ts';
import { type Cluster, GATE, NEVER, shareServers } from './fixture.ts';
import { runMeshed, untilSettled } from './routes.ts';

const newCluster = shareServers();

const CLOSED_MARK = 'consul-injector/gate-closed';
const PASSING = ['passing', 'passing'];

const untilGate = (c: Cluster, pod, status: string, reason: string) =>
  eventually(async () =>
    expect((await c.readPod(pod)).status.conditions.find(({ type }) => type === GATE)).toMatchObject({
      status,
      reason,
    }),
  );
const untilGateOpens = (c: Cluster, pod) => untilGate(c, pod, 'True', 'Registered');
const untilEarlyGate = (c: Cluster, pod) => untilGate(c, pod, 'True', 'Starting');
const untilGateCloses = (c: Cluster, pod) => untilGate(c, pod, 'False', 'NotInRotation');

/** Makes a pod as the Deployment `web` would at that revision, or another Deployment of the same name in Consul. */
function ofDeployment(revision: string, deployment = 'web') {
  const owner = { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: `${deployment}-${revision}`, uid: revision };
  return {
    labels: { app: 'web', 'pod-template-hash': revision },
    tamper: (pod) => void (pod.metadata.ownerReferences = [{ ...owner, controller: true }]),
  };
}

/** A pod that is registered, and whose containers are not ready yet. */
async function startingPod(c: Cluster, name: string, options?: object) {
  const pod = await c.createPod(name, options);
  await c.report(pod);
  await c.becomes(pod, 'critical');
  return pod;
}

/** Controllers whose clock the test can stop, and the outages that they live through. */
function withOutages(c: Cluster) {
  let stoppedAt: number | undefined;
  const skewMs = () => (stoppedAt ?? Date.now()) - Date.now();
  return {
    startController: (options = {}) => c.startController({ sweepInterval: NEVER, skewMs, ...options }),
    async begin({ warnings }, answer = { status: 502, body: 'no server' }) {
      c.consulProxy.fault = () => answer;
      await eventually(() => expect(JSON.stringify(warnings)).toContain('Consul is down'));
    },
    end: () => void (c.consulProxy.fault = () => undefined),
    /** While the clock stands still, no wait ends. */
    stopClock: () => void (stoppedAt = Date.now()),
    startClock: () => void (stoppedAt = undefined),
  };
}

describe.concurrent('the early gate', () => {
  it('is closed again when Consul fails, and opens once the pod is in rotation', async (test) => {
    const c = await newCluster(test);
    const outage = withOutages(c);
    const controller = await outage.startController();
    const serving = await c.runPod('web-1');
    await untilGateOpens(c, serving);
    const pod = await startingPod(c, 'web-2');
    await untilEarlyGate(c, pod);

    await outage.begin(controller);
    await untilGateCloses(c, pod);
    expect((await c.readPod(pod)).metadata.annotations, 'what wakes the kubelet').toHaveProperty([CLOSED_MARK]);
    await c.report(pod, { ready: true });
    await c.eventOf(pod, 'ConsulUpdateFailed');
    expect([await c.gate(pod), await c.gate(serving)]).toEqual(['False', 'True']);

    outage.end();
    await untilGateOpens(c, pod);
    expect(await c.health(pod)).toEqual(PASSING);
    expect((await c.readPod(pod)).metadata.annotations).not.toHaveProperty([CLOSED_MARK]);
  });

  it('is closed by a standby if the pod turns ready while nobody leads', async (test) => {
    const c = await newCluster(test);
    const leader = await c.startController({ sweepInterval: NEVER });
    const pod = await startingPod(c, 'web-1');
    await untilEarlyGate(c, pod);
    await leader.stop();

    let lead: (value?: unknown) => void;
    await c.startController({ leadsAfter: new Promise((resolve) => (lead = resolve)) });
    await c.report(pod, { ready: true });
    await untilGateCloses(c, pod).finally(() => lead());
    await untilGateOpens(c, pod);
    expect(await c.health(pod)).toEqual(PASSING);
  });

  it('is not given to a pod that a rollout or a drain waits for', async (test) => {
    const c = await newCluster(test);
    await c.startController({ sweepInterval: NEVER });
    const [staying, evicted] = [await c.runPod('a', ofDeployment('v1')), await c.runPod('b', ofDeployment('v1'))];
    for (const pod of [staying, evicted]) await untilGateOpens(c, pod);
    await untilEarlyGate(c, await startingPod(c, 'scaled-up', ofDeployment('v1')));
    const rolled = await startingPod(c, 'rolled', ofDeployment('v2'));
    await c.terminatePod(evicted);
    const successor = await startingPod(c, 'successor', ofDeployment('v1'));
    await c.removePod(evicted);
    await c.report(successor, { initialised: true });
    // As one that waited for a node, it is registered only after the evicted pod has gone.
    const late = await startingPod(c, 'late', ofDeployment('v1'));

    // Gates are written in turn, so by now theirs would have been.
    await untilEarlyGate(c, await startingPod(c, 'canary', ofDeployment('v3', 'canary')));
    expect([await c.gate(rolled), await c.gate(successor), await c.gate(late)]).toEqual([
      undefined,
      undefined,
      undefined,
    ]);
    await c.report(rolled, { ready: true });
    await untilGateOpens(c, rolled);
    expect(await c.health(rolled)).toEqual(PASSING);
  });

  it("is not given in a held workload's rollout, since its own Service reaches it", async (test) => {
    const c = await newCluster(test);
    await c.createService('shop', { track: 'blue' });
    await c.createService('preview', { track: 'green' });
    await c.startController({ sweepInterval: NEVER });
    const green = (revision: string) => ({
      ...ofDeployment(revision, 'green'),
      labels: { track: 'green', 'pod-template-hash': revision },
    });
    await untilGateOpens(c, await runMeshed(c, 'blue', 'shop', { track: 'blue' }));
    await untilGateOpens(c, await runMeshed(c, 'green-1', 'shop', {}, green('v1')));
    const rolled = await startingPod(c, 'green-2', { app: 'shop', annotations: {}, args: [], ...green('v2') });

    await untilEarlyGate(c, await startingPod(c, 'first', { app: 'api' }));
    expect(await c.gate(rolled)).toBeUndefined();
    await c.report(rolled, { ready: true });
    await untilGateOpens(c, rolled);
  });
});

describe.concurrent('after an outage of Consul', () => {
  it('only a pod that would replace another waits for callers, also under a new leader', async (test) => {
    const c = await newCluster(test);
    const outage = withOutages(c);
    const first = await outage.startController();
    await untilGateOpens(c, await c.runPod('old', ofDeployment('v1')));

    await outage.begin(first);
    await first.stop();
    outage.stopClock();
    outage.end();
    await outage.startController();
    await untilGateOpens(c, await c.runPod('scaled-up', ofDeployment('v1')));
    await untilGateOpens(c, await c.runPod('first', { app: 'api' }));
    const pod = await c.runPod('new', ofDeployment('v2'));
    expect((await c.eventOf(pod, 'WaitingForCallers')).message).toMatch(/stays closed for a few seconds/);
    expect([await c.health(pod), await c.gate(pod)]).toEqual([PASSING, undefined]);

    outage.startClock();
    await untilGateOpens(c, pod);
  });

  it('a gate that has waited opens only on a second look at the pod and its entries', async (test) => {
    const c = await newCluster(test);
    const outage = withOutages(c);
    const controller = await outage.startController();
    await untilGateOpens(c, await c.runPod('old', ofDeployment('v1')));
    await outage.begin(controller, { status: 200, body: '""' });
    outage.stopClock();
    outage.end();
    const pods = [await c.runPod('failing', ofDeployment('v2')), await c.runPod('wiped', ofDeployment('v2'))];
    const [failing, wiped] = pods;
    for (const pod of pods) expect((await c.eventOf(pod, 'WaitingForCallers')).type).toBe('Normal');

    await c.report(failing, { initialised: true });
    for (const { ID } of await c.instances(wiped)) {
      await c.consul.ok('PUT', '/v1/catalog/deregister', { Node: c.nodeOf(wiped), ServiceID: ID });
    }
    outage.startClock();
    await untilGateOpens(c, wiped);
    expect([await c.health(wiped), await c.gate(failing)]).toEqual([PASSING, undefined]);
  });
});

it.concurrent('a blue-green switch during an outage does not wait for callers, as Kubernetes routes the preview', async (test) => {
  const c = await newCluster(test);
  const outage = withOutages(c);
  await c.createService('shop', { track: 'green' });
  await c.createService('next', { track: 'blue' });
  const preview = await c.createService('preview', { track: 'green' });
  const controller = await outage.startController();
  const green = await runMeshed(c, 'green', 'shop', { track: 'green' });
  await untilGateOpens(c, green);
  const blue = await runMeshed(c, 'blue', 'shop', { track: 'blue' });
  await c.eventOf(blue, 'Registered');
  await untilSettled(c, 'shop', { shop: 'pods', next: 'direct', preview: 'direct' });

  await outage.begin(controller);
  await c.patchService('shop', { selector: { track: 'blue' } });
  outage.end();
  await Promise.all([c.becomes(green, 'critical'), c.becomes(blue, 'passing')]);
  expect(formOf(await readCatalog(c), preview.spec.clusterIP)).toBe('direct');
  expect((await c.events(green)).map(({ reason }) => reason)).not.toContain('WaitingForCallers');
});
