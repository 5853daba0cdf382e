import { expect, it } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { formOf, readCatalog } from './catalog-history.ts';
import { type Cluster, NEVER, shareServers } from './fixture.ts';
import { runMeshed, untilSettled } from './routes.ts';

const newCluster = shareServers();

const untilGateOpens = (c: Cluster, pod) => eventually(async () => expect(await c.gate(pod)).toBe('True'));

/** Controllers whose clock the test moves, and the outages that they live through. */
async function withOutages(c: Cluster) {
  const leases = '/apis/coordination.k8s.io/v1/namespaces/default/leases';
  await c.cp.ok('POST', leases, { metadata: { name: c.id } });
  let skewMs = 0;
  const untilLeaseHas = (field: string) =>
    eventually(async () => expect(JSON.stringify(await c.cp.ok('GET', `${leases}/${c.id}`))).toContain(field));
  return {
    startController: (options = {}) => c.startController({ sweepInterval: NEVER, skewMs: () => skewMs, ...options }),
    /** Resolves once the outage is on the Lease. Each refused call moves the clock on, so that it is long at once. */
    async begin(answer = { status: 502, body: 'no server' }) {
      c.consulProxy.fault = () => {
        skewMs += 30_000;
        return answer;
      };
      await untilLeaseHas('beganAt');
    },
    end: () => void (c.consulProxy.fault = () => undefined),
    /** Stops the leader once it has noted the outage's end, and moves the clock past the wait. */
    async skipWait(leader) {
      await untilLeaseHas('endedAt');
      await leader.stop();
      skewMs += 120_000;
    },
  };
}

it('after an outage of Consul a gate waits for callers, also under a new leader, and then opens', async (test) => {
  const c = await newCluster(test);
  const outage = await withOutages(c);
  const first = await outage.startController();
  await untilGateOpens(c, await c.runPod('caller'));

  await outage.begin();
  await first.stop();
  outage.end();
  const second = await outage.startController();
  const pod = await c.runPod('web-1');
  expect((await c.eventOf(pod, 'WaitingForCallers')).message).toMatch(/stays closed until/);
  expect([await c.health(pod), await c.gate(pod)]).toEqual([['passing', 'passing'], undefined]);

  await outage.skipWait(second);
  await outage.startController();
  await untilGateOpens(c, pod);
});

it('a lack of a leader is an outage too', async (test) => {
  const c = await newCluster(test);
  const outage = await withOutages(c);
  await outage.startController();
  await untilGateOpens(c, await c.runPod('caller'));
  await outage.begin({ status: 200, body: '""' });
  outage.end();
  expect((await c.eventOf(await c.runPod('web-1'), 'WaitingForCallers')).type).toBe('Normal');
});

it('a standby that saw an outage while nobody led holds gates once it leads', async (test) => {
  const c = await newCluster(test);
  const outage = await withOutages(c);
  const leader = await outage.startController();
  await untilGateOpens(c, await c.runPod('caller'));
  await leader.stop();

  let lead: (value?: unknown) => void;
  const standby = await outage.startController({ leadsAfter: new Promise((resolve) => (lead = resolve)) });
  c.consulProxy.fault = () => ({ status: 502, body: 'no server' });
  await eventually(() => expect(JSON.stringify(standby.warnings)).toContain('Consul is down')).finally(() => {
    outage.end();
    lead();
  });
  const pod = await c.runPod('web-1');
  await c.eventOf(pod, 'WaitingForCallers');
  expect(await c.gate(pod)).toBeUndefined();
});

it('a blue-green switch during an outage does not wait for callers, as Kubernetes routes the preview', async (test) => {
  const c = await newCluster(test);
  const outage = await withOutages(c);
  await c.createService('shop', { track: 'green' });
  await c.createService('next', { track: 'blue' });
  const preview = await c.createService('preview', { track: 'green' });
  await outage.startController();
  const green = await runMeshed(c, 'green', 'shop', { track: 'green' });
  await untilGateOpens(c, green);
  const blue = await runMeshed(c, 'blue', 'shop', { track: 'blue' });
  await c.eventOf(blue, 'Registered');
  await untilSettled(c, 'shop', { shop: 'pods', next: 'direct', preview: 'direct' });

  await outage.begin();
  await c.patchService('shop', { selector: { track: 'blue' } });
  outage.end();
  await Promise.all([c.becomes(green, 'critical'), c.becomes(blue, 'passing')]);
  expect(formOf(await readCatalog(c), preview.spec.clusterIP)).toBe('direct');
  expect((await c.events(green)).map(({ reason }) => reason)).not.toContain('WaitingForCallers');
});
