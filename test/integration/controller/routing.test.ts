import { describe, expect, it } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { serviceNamed } from '../../support/injection.ts';
import { type Cluster, GATE, NEVER, shareServers } from './fixture.ts';

const newCluster = shareServers();

/** A redirected pod of the account `name`, that only a Service can put in rotation. */
const runPod = (c: Cluster, podName: string, name: string, labels: object, options: object = {}) =>
  c.runPod(podName, { app: name, annotations: {}, args: [], labels, ...options });

const conditionOf = async (c: Cluster, pod) =>
  (await c.readPod(pod)).status.conditions.find(({ type }) => type === 'consul-injector/takes-calls');

const untilAddresses = (c: Cluster, pod, services: any[]) =>
  eventually(async () => {
    const [, proxy] = await c.instances(pod);
    const addresses = Object.entries<any>(proxy.TaggedAddresses ?? {}).filter(([tag]) => tag.startsWith('virtual'));
    expect(addresses.map(([, { Address }]) => Address)).toEqual(services.map(({ spec }) => spec.clusterIP));
  });

/** Replays the writes to one name: every pod that a call to the address could have reached at some moment. */
function everReachedAt(c: Cluster, { spec: { clusterIP } }) {
  const proxies = new Map<string, { pod?: string; hasAddress?: boolean; isPassing?: boolean }>();
  const reached = new Set<string>();
  for (const { Service, Checks } of c.consulProxy.writes().map(({ body }) => JSON.parse(body || '{}'))) {
    if (Service?.Proxy) {
      const hasAddress = JSON.stringify(Service.TaggedAddresses ?? {}).includes(`"${clusterIP}"`);
      proxies.set(Service.ID, { pod: Service.Meta['pod-name'], hasAddress });
    }
    for (const { ServiceID, Status } of Checks ?? []) {
      if (proxies.has(ServiceID)) proxies.get(ServiceID)!.isPassing = Status === 'passing';
    }
    if (![...proxies.values()].some(({ hasAddress }) => hasAddress)) continue;
    for (const { pod, isPassing } of proxies.values()) if (isPassing) reached.add(pod!);
  }
  return [...reached].sort();
}

/** Two workloads of one account behind two Services, of which `site` is the older. */
async function siteAndEditor(c: Cluster, name: string) {
  const siteService = await c.createService('site', { role: 'site' });
  const editorService = await c.createService('editor', { role: 'editor' });
  const site = await runPod(c, 'site-1', name, { role: 'site' });
  const editor = await runPod(c, 'editor-1', name, { role: 'editor' });
  return { site, editor, siteService, editorService };
}

describe.concurrent('a pod that its home would not send to', () => {
  it('is held, says why, keeps its token and blocks no rollout', async (test) => {
    const c = await newCluster(test);
    const { site, editor, siteService, editorService } = await siteAndEditor(c, 'wiki');
    const token = await c.login(editor);
    const controller = await c.startController();
    await Promise.all([c.becomes(site, 'passing'), c.becomes(editor, 'critical')]);
    const { message } = await c.eventOf(editor, 'Held');
    expect(message).toMatch(/^held out of rotation: the name "wiki" belongs to Service site/);
    expect((await c.instances(editor))[1].check.Output).toContain(message);
    expect((await c.eventOf(editorService, 'Held')).message).toBe(`Pod/editor-1: ${message}`);
    await eventually(async () => expect(await c.gate(editor)).toBe('True'));
    expect(await conditionOf(c, editor)).toMatchObject({ status: 'False', reason: 'NotSelected' });
    await controller.swept();
    expect(await c.tokens()).toEqual([token]);
    expect(await controller.metric('routing_conflicts', { reason: 'not-selected' })).toBe(1);
    expect([everReachedAt(c, siteService), everReachedAt(c, editorService)]).toEqual([['site-1'], []]);
  });

  it('takes calls with --shared-names always, and keeps its ids and token when that is turned off', async (test) => {
    const c = await newCluster(test);
    const { site, editor, siteService, editorService } = await siteAndEditor(c, 'shared');
    const token = await c.login(editor);
    const sharing = await c.startController({ sharedNames: 'always' });
    await Promise.all([untilAddresses(c, site, [siteService]), untilAddresses(c, editor, [editorService])]);
    await c.becomes(editor, 'passing');
    const identify = async () => (await c.instances(editor)).map(({ ID, CreateIndex }) => [ID, CreateIndex]);
    const before = await identify();
    await sharing.stop();

    await c.startController();
    await Promise.all([c.becomes(editor, 'critical'), untilAddresses(c, editor, [])]);
    expect([await identify(), await c.tokens()]).toEqual([before, [token]]);
  });

  it("is a Job's with no port, or a worker that lacks the named port, and nobody is warned", async (test) => {
    const c = await newCluster(test);
    const service = await c.createService('billing', { role: 'billing' });
    const spec = { containers: [{ name: 'app', image: 'billing' }] };
    const owner = { apiVersion: 'batch/v1', kind: 'Job', name: 'migrate', uid: c.id, controller: true };
    const tamper = ({ metadata }) => (metadata.ownerReferences = [owner]);
    const app = await runPod(c, 'billing-1', 'billing', { role: 'billing' });
    const job = await runPod(c, 'migrate-1', 'billing', { role: 'billing' }, { spec, tamper });
    const worker = await runPod(c, 'worker-1', 'billing', { role: 'billing' }, { spec });
    await c.startController();
    await untilAddresses(c, app, [service]);
    for (const pod of [job, worker]) expect((await c.eventOf(pod, 'Held')).type).toBe('Normal');
    expect(everReachedAt(c, service)).toEqual(['billing-1']);
  });
});

describe.concurrent("a name's home", () => {
  it('sends to a canary, and in a blue-green switch no address leads to the wrong side', async (test) => {
    const c = await newCluster(test);
    const live = await c.createService('shop', { track: 'blue' });
    const preview = await c.createService('preview', { track: 'green' });
    await (await c.startController({ sweepInterval: NEVER })).swept(0);
    const blue = await runPod(c, 'blue-1', 'shop', { track: 'blue' });
    const canary = await runPod(c, 'canary-1', 'shop', { track: 'blue', canary: 'yes' });
    await Promise.all([c.becomes(blue, 'passing'), c.becomes(canary, 'passing')]);
    const green = await runPod(c, 'green-1', 'shop', { track: 'green' });
    await c.eventOf(green, 'Held');
    await untilAddresses(c, canary, [live]);
    expect(everReachedAt(c, live)).toEqual(['blue-1', 'canary-1']);

    const switchedAt = Date.now();
    await c.cp.ok('PATCH', `${c.home}/services/shop`, { spec: { selector: { track: 'green' } } });
    await Promise.all([c.becomes(green, 'passing'), c.becomes(blue, 'critical'), c.becomes(canary, 'critical')]);
    await untilAddresses(c, green, [live, preview]);
    expect(Date.now() - switchedAt, "the proxies' time to learn that blue has left").toBeGreaterThanOrEqual(2000);
    expect(everReachedAt(c, preview)).toEqual(['green-1']);

    await c.cp.ok('PATCH', `${c.home}/services/shop`, { spec: { selector: { track: 'blue' } } });
    await Promise.all([c.becomes(green, 'critical'), c.becomes(blue, 'passing'), untilAddresses(c, blue, [live])]);
    expect(everReachedAt(c, preview)).toEqual(['green-1']);
  });

  it('keeps its address in a switch in which the old side leaves before the new side is written', async (test) => {
    const c = await newCluster(test);
    const live = await c.createService('store', { track: 'blue' });
    const preview = await c.createService('preview', { track: 'green' });
    await (await c.startController({ sweepInterval: NEVER })).swept(0);
    const blue = await runPod(c, 'blue-1', 'store', { track: 'blue' });
    await untilAddresses(c, blue, [live]);
    const green = await runPod(c, 'green-1', 'store', { track: 'green' });
    await Promise.all([c.becomes(blue, 'passing'), c.becomes(green, 'critical'), c.eventOf(green, 'Held')]);

    const isOfGreen = ({ body }) => body.includes(green.metadata.uid);
    c.consulProxy.fault = (call) => (isOfGreen(call) ? { status: 500, body: 'No cluster leader' } : undefined);
    await c.cp.ok('PATCH', `${c.home}/services/store`, { spec: { selector: { track: 'green' } } });
    await Promise.all([c.becomes(blue, 'critical'), untilAddresses(c, blue, [])]);
    c.consulProxy.calls.length = 0;
    c.consulProxy.fault = () => undefined;
    await untilAddresses(c, green, [live, preview]);
    const proxyWrites = c.consulProxy.writes().filter((call) => isOfGreen(call) && call.body.includes('connect-proxy'));
    expect(proxyWrites[0].body).toContain(live.spec.clusterIP);
  });

  it('outlasts its Service by a minute', async (test) => {
    const c = await newCluster(test);
    let skewMs = 0;
    const { site, editor, editorService } = await siteAndEditor(c, 'notes');
    const controller = await c.startController({ skewMs: () => skewMs });
    await eventually(async () => expect(await c.gate(site)).toBe('True'));
    await controller.swept();
    await c.cp.ok('DELETE', `${c.home}/services/site`);
    await untilAddresses(c, site, []);
    await controller.swept();
    const again = await c.createService('site', { role: 'site' });
    await untilAddresses(c, site, [again]);
    expect([everReachedAt(c, again), everReachedAt(c, editorService)]).toEqual([['site-1'], []]);

    await c.cp.ok('DELETE', `${c.home}/services/site`);
    await untilAddresses(c, site, []);
    skewMs = 61_000;
    await Promise.all([untilAddresses(c, editor, [editorService]), c.becomes(editor, 'passing')]);
    expect(everReachedAt(c, editorService)).toEqual(['editor-1']);
  });

  it('stays over a change of leader, although a fresh choice would be another', async (test) => {
    const c = await newCluster(test);
    const { site, editor } = await siteAndEditor(c, 'docs');
    const first = await c.startController();
    await eventually(async () => expect((await conditionOf(c, site)).message).toMatch(/its home, Service site$/));
    await eventually(async () => expect(await c.gate(editor)).toBe('True'));
    await first.swept();
    const namesake = await c.createService('docs', { role: 'editor' });
    await first.stop();

    const second = await c.startController();
    await second.swept(0);
    await second.swept();
    expect([await c.health(site), await c.health(editor)]).toEqual([
      ['passing', 'passing'],
      ['critical', 'critical'],
    ]);
    expect(everReachedAt(c, namesake)).toEqual([]);
  });

  it('goes at an upgrade to the workload that serves, not to an older one that never did', async (test) => {
    const c = await newCluster(test);
    const { site, editor, editorService } = await siteAndEditor(c, 'pay');
    await c.report(site);
    await c.setStatus(editor, { conditions: [{ type: GATE, status: 'True' }] });
    await c.startController();
    await Promise.all([
      c.becomes(editor, 'passing'),
      untilAddresses(c, editor, [editorService]),
      c.eventOf(site, 'Held'),
    ]);
  });

  it("gives the port, also on the app's own sidecar, and a Service for another port gets no address", async (test) => {
    const c = await newCluster(test);
    const spec = {
      containers: [{ name: 'app', image: 'files', ports: [{ name: 'metrics', containerPort: 9090 }] }],
      initContainers: [
        { name: 'front', image: 'front', restartPolicy: 'Always', ports: [{ name: 'http', containerPort: 8443 }] },
      ],
    };
    const pod = await runPod(c, 'files-1', 'files', { role: 'files' }, { spec });
    await c.startController();
    const untilPort = (port: number) =>
      eventually(async () => expect((await c.instances(pod))[1].Proxy.LocalServicePort).toBe(port));
    await untilPort(9090);
    const home = await c.createService('files', { role: 'files' });
    await untilPort(8443);

    const scraped = serviceNamed('scraped', { selector: { role: 'files' }, ports: [{ port: 9090 }] });
    const other = await c.cp.ok('POST', `${c.home}/services`, scraped);
    expect((await c.eventOf(other, 'AddressUnclaimed')).message).toMatch(/it targets port 9090/);
    await untilAddresses(c, pod, [home]);
    expect(everReachedAt(c, other)).toEqual([]);
  });
});
