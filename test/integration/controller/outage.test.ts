import { expect, it } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { type Cluster, NEVER, shareServers } from './fixture.ts';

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

/** Turns the live Service from one side to the other during an outage. A preview Service always selects green. */
async function switchInOutage(c: Cluster, name: string, from: string, to: string) {
  const outage = await withOutages(c);
  await c.createService(name, { track: from });
  const preview = await c.createService('preview', { track: 'green' });
  const runSide = (track: string) => c.runPod(track, { app: name, annotations: {}, args: [], labels: { track } });
  const controller = await outage.startController();
  const old = await runSide(from);
  await untilGateOpens(c, old);
  const next = await runSide(to);
  await c.eventOf(next, 'Registered');
  const hasPreview = async () => JSON.stringify(await c.instances(old)).includes(`"${preview.spec.clusterIP}"`);
  await eventually(async () => expect(await hasPreview()).toBe(from === 'green'));

  await outage.begin();
  await c.cp.ok('PATCH', `${c.home}/services/${name}`, { spec: { selector: { track: to } } });
  outage.end();
  return { outage, controller, old, next };
}

it("a switch away from the preview's side waits for callers too, also under a new leader", async (test) => {
  const c = await newCluster(test);
  const { outage, controller, old, next } = await switchInOutage(c, 'shop', 'green', 'blue');
  expect((await c.eventOf(old, 'WaitingForCallers')).message).toMatch(/stays in rotation until/);
  await controller.stop();
  const second = await outage.startController();
  await second.swept(0);
  expect([...(await c.health(old)), ...(await c.health(next))]).toEqual(['passing', 'passing', 'critical', 'critical']);

  await outage.skipWait(second);
  await outage.startController();
  await Promise.all([c.becomes(old, 'critical'), c.becomes(next, 'passing')]);
});

it("deleting the old side ends a switch's wait", async (test) => {
  const c = await newCluster(test);
  const { old, next } = await switchInOutage(c, 'store', 'green', 'blue');
  await c.eventOf(old, 'WaitingForCallers');
  await c.terminatePod(old);
  await c.becomes(next, 'passing');
  expect(await c.health(old)).not.toContain('passing');
});

it('a switch stops waiting once its new side is in rotation, as the preview would reach that', async (test) => {
  const c = await newCluster(test);
  const { outage, controller, old, next } = await switchInOutage(c, 'kiosk', 'green', 'blue');
  await c.eventOf(old, 'WaitingForCallers');
  await controller.stop();
  const Checks = (await c.instances(next)).map(({ check }) => ({ ...check, Status: 'passing' }));
  const node = (await c.nodes()).find(({ Node }) => Node === c.nodeOf(next));
  await c.consul.ok('PUT', '/v1/catalog/register', { Node: node.Node, SkipNodeUpdate: true, Checks });
  await outage.startController();
  await Promise.all([c.becomes(old, 'critical'), c.becomes(next, 'passing')]);
});

it("a switch to the preview's side does not wait", async (test) => {
  const c = await newCluster(test);
  const { old, next } = await switchInOutage(c, 'mall', 'blue', 'green');
  await Promise.all([c.becomes(old, 'critical'), c.becomes(next, 'passing')]);
  expect((await c.events(old)).map(({ reason }) => reason)).not.toContain('WaitingForCallers');
});
