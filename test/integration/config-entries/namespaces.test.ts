import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { FINALIZER } from '../../../src/mesh/config-entries/resource.ts';
import { yamlBlocksOf } from '../../e2e/harness/guides.ts';
import { parseObjects } from '../../support/chart.ts';
import { installCrds, kindOf, resource } from '../../support/config-entries.ts';
import { consulVersion } from '../../support/consul.ts';
import { eventually } from '../../support/eventually.ts';
import { type Mesh, PATIENCE, startMesh } from './fixture.ts';

const { atLeast } = await consulVersion();
const INJECTOR = 'consul-injector';
const ON = { enableConsulNamespaces: true };
const EXPORT_ON = ['--enable-consul-namespaces', `--flat-namespace=${INJECTOR}`];
/** The folder `charts/consul` of a checkout of consul-k8s, whose acceptance tests have the samples. */
const THEIR_CHART = process.env.CONSUL_K8S_CHART;

const allow = (name: string, namespace?: string) => ({ name, namespace, action: 'allow' });
const deny = (name: string, namespace?: string) => ({ name, namespace, action: 'deny' });
const intentions = (namespace: string, name: string, ...sources: object[]) =>
  resource('ServiceIntentions', name === '*' ? 'all' : name, { destination: { name }, sources }, { namespace });

let m: Mesh;
const applySynced = (...objects: any[]) => m.apply(...objects).then(() => m.synced(...objects));
const removeAll = (...objects: any[]) => Promise.all(objects.map((each) => m.remove(each).then(() => m.gone(each))));
const soon = (check: () => Promise<unknown>) => eventually(check, PATIENCE);
async function verdicts(destination: string, ...sources: string[]) {
  return Promise.all(sources.map((source) => m.allows(source, destination)));
}

// Namespaces need intentions as config entries, and the samples need peers.
describe.skipIf(!atLeast(1, 16))('with namespaces', () => {
  beforeAll(async () => {
    m = await startMesh(ON);
    await installCrds(m.cp);
    for (const namespace of ['shop', 'staging', 'prod']) await m.cp.createNamespace(namespace);
    await m.installation.answering();
  });
  afterAll(() => m?.stop());

  it('a change of mode keeps the former entries for the pods from before, and then leaves none', async () => {
    const resources = [
      resource('ServiceDefaults', 'db', { protocol: 'http' }, { namespace: 'shop' }),
      resource('ServiceSplitter', 'db', { splits: [{ weight: 100 }] }, { namespace: 'shop' }),
      intentions('shop', 'db', allow('web'), allow('billing', INJECTOR)),
    ];
    const [defaults, , toDb] = resources;
    const planted = resource('ServiceResolver', 'api--prod', { redirect: { service: 'web' } }, { namespace: 'shop' });
    const names = () => Promise.all(['service-defaults', 'service-splitter', 'service-intentions'].map(m.entryNames));
    await m.restartWith({});
    const flatPods = [await m.runPod('shop', 'db'), await m.runPod('shop', 'web')];
    await applySynced(...resources, planted);

    await m.restartWith(ON);
    for (const each of resources)
      await m.reports(each, { status: 'True', message: expect.stringContaining('"db", from before') });
    expect(await names()).toEqual(resources.map(() => ['db', 'db--shop']));
    for (const callee of ['db', 'db--shop'])
      expect(await verdicts(callee, 'web', 'web--shop', 'billing', 'web--prod')).toEqual([true, true, true, false]);
    await m.reports(planted, { reason: 'InvalidSpec' });
    await soon(async () => expect(await m.entryNames('service-resolver')).toEqual([]));
    expect(await m.doctor()).toMatch(/service-defaults entry db, from before/);

    const newPod = await m.runPod('shop', 'db');
    for (const stop of flatPods) await stop();
    await soon(async () => expect(await names()).toEqual(resources.map(() => ['db--shop'])));
    await soon(async () => expect(await verdicts('db--shop', 'web', 'web--shop')).toEqual([false, true]));
    await m.reports(defaults, { message: 'Consul has this entry' });
    const everyone = intentions('shop', '*', allow('*'));
    const cachePod = await m.runPod('shop', 'cache');
    await applySynced(everyone);

    await m.restartWith({});
    await m.reports(toDb, { status: 'True', message: expect.stringContaining('"db--shop", from before') });
    expect(await verdicts('cache--shop', 'db--shop')).toEqual([true]);
    await Promise.all([newPod(), cachePod()]);
    await soon(async () => expect(await names()).toEqual([['db'], ['db'], ['*', 'db']]));

    // The resources go while their entries are of both forms.
    const lastPod = await m.runPod('shop', 'db');
    await m.restartWith(ON);
    await m.reports(toDb, { message: expect.stringContaining('"db", from before') });
    await removeAll(...resources, planted, everyone);
    expect(await names()).toEqual([[], [], []]);
    await lastPod();
  }, 180_000);

  it("`*` stands for a namespace's names, before a new one's pod is registered and after it has gone", async () => {
    for (const namespace of ['staging', 'prod']) for (const name of ['web', 'api']) await m.runPod(namespace, name);
    const [staging, prod] = ['staging', 'prod'].map((namespace) => intentions(namespace, '*', allow('*')));
    await applySynced(staging, prod);
    expect(await verdicts('api--prod', 'web--prod', 'web--staging', 'web')).toEqual([true, false, false]);
    expect(await verdicts('api--staging', 'web--prod', 'web--staging')).toEqual([false, true]);

    const toApi = intentions('prod', 'api', deny('web'), allow('*', 'staging'), allow('*', INJECTOR));
    await applySynced(toApi);
    expect(await verdicts('api--prod', 'web--prod', 'api--prod', 'web--staging')).toEqual([false, true, true]);

    // Slow writes of entries would let a registration that does not wait for them come first.
    m.consulProxy.fault = ({ path }) => (path === '/v1/config' ? sleep(500, undefined) : undefined);
    const stopJob = await m.runPod('staging', 'job');
    const atRegistration = await Promise.all([
      m.allows('job--staging', 'api--prod'),
      m.allows('job--staging', 'web--staging'),
      m.allows('web--staging', 'job--staging'),
    ]);
    m.consulProxy.fault = () => undefined;
    expect(atRegistration).toEqual([true, true, true]);
    await stopJob();
    await soon(async () =>
      expect(JSON.stringify(await m.consul.ok('GET', '/v1/config/service-intentions'))).not.toContain('job--'),
    );

    await m.consul.ok('PUT', '/v1/catalog/register', {
      Node: 'vm',
      Address: '10.0.0.9',
      Service: { Service: 'Billing' },
    });
    await soon(async () => expect(await verdicts('api--prod', 'Billing')).toEqual([true]));

    await m.consul.ok('DELETE', '/v1/config/service-intentions/web--prod');
    await soon(async () => expect(await verdicts('web--prod', 'api--prod')).toEqual([true]));

    const { stdout, ...end } = await m.export(...EXPORT_ON);
    expect(end).toEqual({ status: 0, stderr: '' });
    const shown = ({ metadata, spec }) => JSON.parse(JSON.stringify([metadata.namespace, metadata.name, spec]));
    const exported = parseObjects(stdout);
    expect(exported.slice(0, -1).map(shown)).toEqual([prod, staging, toApi].map(shown));
    expect(exported.at(-1)).toMatchObject({ kind: 'Registration', spec: { node: 'vm', service: { name: 'Billing' } } });

    const writes = m.writes().length;
    await m.restartWith(ON);
    await m.runPod('staging', 'web');
    expect(m.writes().slice(writes)).toEqual([]);

    // The name's own entry turns into the inherited one, with no deletion between.
    await removeAll(toApi);
    expect(await verdicts('api--prod', 'web--prod', 'web--staging')).toEqual([true, false]);
    expect(
      m
        .writes()
        .slice(writes)
        .map(({ method }) => method),
    ).not.toContain('DELETE');

    const byHand = { Kind: 'service-intentions', Name: 'web--prod', Sources: [{ Name: 'other', Action: 'allow' }] };
    await m.consul.ok('PUT', '/v1/config', byHand);
    await m.reports(prod, { status: 'True', message: expect.stringContaining('it does not reach web, whose') });
    await removeAll(staging, prod);
    expect(await m.entryNames('service-intentions')).toEqual(['web--prod']);
  }, 120_000);

  it("the controller keeps a resource that the webhook missed to its own namespace's names", async () => {
    const shared = resource('ProxyDefaults', 'global', { config: { protocol: 'tcp' } }, { namespace: INJECTOR });
    const own = resource('ServiceDefaults', 'api', { protocol: 'http' }, { namespace: 'prod' });
    const metadata = { namespace: 'staging', finalizers: [FINALIZER] };
    const tries = [
      resource('ProxyDefaults', 'global', { config: { protocol: 'grpc' } }, metadata),
      resource('ServiceDefaults', 'api--prod', { protocol: 'tcp' }, metadata),
      resource(
        'ServiceIntentions',
        'open',
        { destination: { name: 'web', namespace: 'prod' }, sources: [allow('web')] },
        metadata,
      ),
    ];
    for (const each of tries) expect((await m.tryApply(each)).status).toBe(400);
    await applySynced(shared, own);
    const writes = m.writes().length;
    await m.installation.stopReplicas();
    await m.apply(...tries);
    for (const [n, name] of ['global', 'api--prod', 'web--prod'].entries()) {
      const status = { entry: { name, hash: 'forged', modifyIndex: 1 } };
      await m.cp.ok(
        'PATCH',
        `${m.pathOf(tries[n])}/status`,
        { status },
        { contentType: 'application/merge-patch+json' },
      );
    }
    await m.restartWith(ON);
    for (const [n, reason] of ['WrongNamespace', 'InvalidSpec', 'WrongNamespace'].entries())
      await m.reports(tries[n], { reason });
    await removeAll(...tries);
    expect(m.writes().slice(writes)).toEqual([]);
  });

  it("Consul's words and the warnings have short names", async () => {
    const router = resource(
      'ServiceRouter',
      'front',
      { routes: [{ destination: { service: 'gone', namespace: 'prod' } }] },
      { namespace: 'staging' },
    );
    expect((await m.tryApply(router)).headers.warning).toMatch(/the service \\"gone.prod\\" has no instance/);
    const { message } = await m.reports(router, { reason: 'WaitingForEntry' });
    expect(message).toContain('"front"');
    expect(message).not.toContain('--');
  });

  it("the guide's example lets in the callers that it says", async () => {
    const [example] = parseObjects(yamlBlocksOf('tasks/config-entries.md').find((block) => block.includes('reports'))!);
    await m.cp.createNamespace('reports');
    await applySynced(example);
    await m.runPod('reports', 'monthly');
    const callers = ['web--shop', 'monthly--reports', 'billing', 'web--prod'];
    expect(await verdicts('db--shop', ...callers)).toEqual([true, true, true, false]);
  });

  it.skipIf(!THEIR_CHART)("consul-k8s's samples with namespaces apply, unless they need partitions", async () => {
    const folder = join(THEIR_CHART!, '../../acceptance/tests/fixtures');
    const samples = readdirSync(folder, { recursive: true, encoding: 'utf8' })
      .filter((file) => file.endsWith('.yaml'))
      .map((file) => readFileSync(join(folder, file), 'utf8'))
      .filter((text) => text.includes('consul.hashicorp.com/v1alpha1'))
      .flatMap((text) => parseObjects(text))
      .filter((object) => kindOf(object) && JSON.stringify(object.spec ?? {}).includes('"namespace"'));
    const outcomes = { synced: 0, refused: 0 };
    for (const sample of samples) {
      const object = {
        ...sample,
        metadata: { ...sample.metadata, namespace: kindOf(sample).isAboutService ? 'default' : INJECTOR },
      };
      const needsPartitions = /"consumers":.*"(partition|samenessGroup)"/.test(JSON.stringify(sample.spec));
      if (needsPartitions) {
        const { message } = (await m.tryApply(object)).body;
        expect(message ?? 'admitted', JSON.stringify(sample)).toMatch(/enterprise|only one ExportedServices/i);
      } else await applySynced(object);
      outcomes[needsPartitions ? 'refused' : 'synced']++;
    }
    expect(outcomes.synced, JSON.stringify(outcomes)).toBeGreaterThan(5);
  });
});
