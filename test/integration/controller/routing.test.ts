import { describe, expect, it } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { recordCatalog } from './catalog-history.ts';
import { type Cluster, GATE, NEVER, shareServers } from './fixture.ts';
import { runMeshed, storedRoutes, untilSettled } from './routes.ts';

const newCluster = shareServers();

const conditionOf = async (c: Cluster, pod) =>
  (await c.readPod(pod)).status.conditions.find(({ type }) => type === 'consul-injector/takes-calls');

/** Two workloads of one account behind two Services, of which `site` is the older. */
async function siteAndEditor(c: Cluster, name: string) {
  const siteService = await c.createService('site', { role: 'site' });
  const editorService = await c.createService('editor', { role: 'editor' });
  const site = await runMeshed(c, 'site-1', name, { role: 'site' });
  const editor = await runMeshed(c, 'editor-1', name, { role: 'editor' });
  return { site, editor, siteService, editorService, history: await recordCatalog(c) };
}

describe.concurrent('a pod that its home would not send to', () => {
  it('is held, says why, keeps its token and blocks no rollout', async (test) => {
    const c = await newCluster(test);
    const { site, editor, siteService, editorService, history } = await siteAndEditor(c, 'wiki');
    const token = await c.login(editor);
    const controller = await c.startController();
    await Promise.all([c.becomes(site, 'passing'), c.becomes(editor, 'critical')]);
    const { message, type } = await c.eventOf(editor, 'Held');
    expect(type, 'its own Service still reaches it').toBe('Normal');
    expect(message).toMatch(/^held out of rotation: the name "wiki" belongs to Service site/);
    expect((await c.instances(editor))[1].check.Output).toContain(message);
    await eventually(async () => expect(await c.gate(editor)).toBe('True'));
    expect(await conditionOf(c, editor)).toMatchObject({ status: 'False', reason: 'NotSelected' });
    await controller.swept();
    expect(await c.tokens()).toEqual([token]);
    expect(await controller.metric('routing_conflicts', { reason: 'not-selected' })).toBe(0);
    await untilSettled(c, 'wiki', { site: 'pods', editor: 'direct' });
    expect([await history.reached(siteService), await history.reached(editorService)]).toEqual([['site-1'], []]);
  });

  it('is warned of, on its Service too, where that Service cannot reach it', async (test) => {
    const c = await newCluster(test);
    await c.createService('site', { role: 'site' });
    const editorService = await c.createService('editor', { role: 'editor' });
    await runMeshed(c, 'site-1', 'blog', { role: 'site' });
    const editor = await runMeshed(c, 'editor-1', 'blog', { role: 'editor' }, { args: undefined });
    const controller = await c.startController();
    const { message, type } = await c.eventOf(editor, 'Held');
    expect(type).toBe('Warning');
    expect((await c.eventOf(editorService, 'Held')).message).toBe(`Pod/editor-1: ${message}`);
    expect(await controller.metric('routing_conflicts', { reason: 'not-selected' })).toBe(1);
  });

  it('takes calls with --shared-names always, and keeps its ids and token when that is turned off', async (test) => {
    const c = await newCluster(test);
    const { editor, editorService, history } = await siteAndEditor(c, 'shared');
    const token = await c.login(editor);
    const sharing = await c.startController({ sharedNames: 'always' });
    await untilSettled(c, 'shared', { site: 'pods', editor: 'entry' });
    await c.becomes(editor, 'passing');
    const identify = async () => (await c.instances(editor)).map(({ ID, CreateIndex }) => [ID, CreateIndex]);
    const before = await identify();
    await sharing.stop();

    await c.startController();
    await Promise.all([c.becomes(editor, 'critical'), untilSettled(c, 'shared', { site: 'pods', editor: 'direct' })]);
    expect(await history.forms(editorService)).toEqual(['absent', 'entry', 'direct']);
    expect([await identify(), await c.tokens()]).toEqual([before, [token]]);
  });

  it("is a Job's with no port, or a worker that lacks the named port, and nobody is warned", async (test) => {
    const c = await newCluster(test);
    const service = await c.createService('billing', { role: 'billing' });
    const spec = { containers: [{ name: 'app', image: 'billing' }] };
    const owner = { apiVersion: 'batch/v1', kind: 'Job', name: 'migrate', uid: c.id, controller: true };
    const tamper = ({ metadata }) => (metadata.ownerReferences = [owner]);
    const app = await runMeshed(c, 'billing-1', 'billing', { role: 'billing' });
    const job = await runMeshed(c, 'migrate-1', 'billing', { role: 'billing' }, { spec, tamper });
    const worker = await runMeshed(c, 'worker-1', 'billing', { role: 'billing' }, { spec });
    const history = await recordCatalog(c);
    await c.startController();
    await Promise.all([untilSettled(c, 'billing', { billing: 'pods' }), c.becomes(app, 'passing')]);
    for (const pod of [job, worker]) expect((await c.eventOf(pod, 'Held')).type).toBe('Normal');
    expect(await history.reached(service)).toEqual(['billing-1']);
  });
});

describe.concurrent("a name's home", () => {
  it('sends to a canary, and in a blue-green switch no address leads to the wrong side', async (test) => {
    const c = await newCluster(test);
    const live = await c.createService('shop', { track: 'blue' });
    const preview = await c.createService('preview', { track: 'green' });
    const history = await recordCatalog(c);
    await (await c.startController({ sweepInterval: NEVER })).swept(0);
    const blue = await runMeshed(c, 'blue-1', 'shop', { track: 'blue' });
    const canary = await runMeshed(c, 'canary-1', 'shop', { track: 'blue', canary: 'yes' });
    await Promise.all([c.becomes(blue, 'passing'), c.becomes(canary, 'passing')]);
    const green = await runMeshed(c, 'green-1', 'shop', { track: 'green' });
    await c.eventOf(green, 'Held');
    const forms = { shop: 'pods', preview: 'direct' };
    await untilSettled(c, 'shop', forms);
    expect(await history.reached(live)).toEqual(['blue-1', 'canary-1']);

    await c.patchService('shop', { selector: { track: 'green' } });
    await Promise.all([c.becomes(green, 'passing'), c.becomes(blue, 'critical'), c.becomes(canary, 'critical')]);
    await untilSettled(c, 'shop', forms);
    await c.patchService('shop', { selector: { track: 'blue' } });
    await Promise.all([c.becomes(green, 'critical'), c.becomes(blue, 'passing'), untilSettled(c, 'shop', forms)]);
    expect([await history.forms(live), await history.forms(preview)]).toEqual([
      ['absent', 'pods'],
      ['absent', 'direct'],
    ]);
  });

  it('keeps its address in a switch in which the old side leaves before the new side is written', async (test) => {
    const c = await newCluster(test);
    const live = await c.createService('store', { track: 'blue' });
    await c.createService('preview', { track: 'green' });
    const history = await recordCatalog(c);
    await (await c.startController({ sweepInterval: NEVER })).swept(0);
    const blue = await runMeshed(c, 'blue-1', 'store', { track: 'blue' });
    await untilSettled(c, 'store', { store: 'pods' });
    const green = await runMeshed(c, 'green-1', 'store', { track: 'green' });
    await Promise.all([c.becomes(blue, 'passing'), c.becomes(green, 'critical'), c.eventOf(green, 'Held')]);

    const isOfGreen = ({ body }) => body.includes(green.metadata.uid);
    history.fault = (call) => (isOfGreen(call) ? { status: 500, body: 'No cluster leader' } : undefined);
    await c.patchService('store', { selector: { track: 'green' } });
    await c.becomes(blue, 'critical');
    history.fault = () => undefined;
    await c.becomes(green, 'passing');
    expect(await history.forms(live)).toEqual(['absent', 'pods']);
  });

  it('outlasts its Service by a minute', async (test) => {
    const c = await newCluster(test);
    let skewMs = 0;
    const { site, editor, editorService, history } = await siteAndEditor(c, 'notes');
    const controller = await c.startController({ skewMs: () => skewMs });
    await eventually(async () => expect(await c.gate(site)).toBe('True'));
    await controller.swept();
    await c.deleteService('site');
    await untilSettled(c, 'notes', { editor: 'direct' });
    await controller.swept();
    const again = await c.createService('site', { role: 'site' });
    await untilSettled(c, 'notes', { site: 'pods', editor: 'direct' });
    expect([await history.reached(again), await history.reached(editorService)]).toEqual([['site-1'], []]);

    await c.deleteService('site');
    await untilSettled(c, 'notes', { editor: 'direct' });
    skewMs = 61_000;
    await Promise.all([untilSettled(c, 'notes', { editor: 'pods' }), c.becomes(editor, 'passing')]);
    expect(await history.reached(editorService)).toEqual(['editor-1']);
  });

  it('stays over a change of leader, although a fresh choice would be another', async (test) => {
    const c = await newCluster(test);
    const { site, editor, history } = await siteAndEditor(c, 'docs');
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
    expect([await history.forms(namesake), (await storedRoutes(c)).docs.home.name]).toEqual([
      ['absent', 'direct'],
      'site',
    ]);
  });

  it('goes at an upgrade to the workload that serves, not to an older one that never did', async (test) => {
    const c = await newCluster(test);
    const { site, editor } = await siteAndEditor(c, 'pay');
    await c.report(site);
    await c.setStatus(editor, { conditions: [{ type: GATE, status: 'True' }] });
    await c.startController();
    await Promise.all([
      c.becomes(editor, 'passing'),
      untilSettled(c, 'pay', { editor: 'pods', site: 'direct' }),
      c.eventOf(site, 'Held'),
    ]);
  });

  it("gives the port, also on the app's own sidecar, and Kubernetes routes a Service for another port", async (test) => {
    const c = await newCluster(test);
    const spec = {
      containers: [{ name: 'app', image: 'files', ports: [{ name: 'metrics', containerPort: 9090 }] }],
      initContainers: [
        { name: 'front', image: 'front', restartPolicy: 'Always', ports: [{ name: 'http', containerPort: 8443 }] },
      ],
    };
    const pod = await runMeshed(c, 'files-1', 'files', { role: 'files' }, { spec });
    const history = await recordCatalog(c);
    await c.startController();
    const untilPort = (port: number) =>
      eventually(async () => expect((await c.instances(pod))[1].Proxy.LocalServicePort).toBe(port));
    await untilPort(9090);
    await c.createService('files', { role: 'files' });
    await untilPort(8443);

    const scraped = await c.createService('scraped', { role: 'files' }, { ports: [{ port: 9090 }] });
    await untilSettled(c, 'files', { files: 'pods', scraped: 'direct' });
    expect(await history.forms(scraped)).toEqual(['absent', 'direct']);
    await untilPort(8443);
  });
});
