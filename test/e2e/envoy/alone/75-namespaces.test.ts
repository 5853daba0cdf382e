// Follows docs/tasks/namespaces.md. The first test turns namespaces on, and the second needs them on.
import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, expect } from 'vitest';
import { parse } from 'yaml';
import { eventually } from '../../../support/eventually.ts';
import { allFrom, answersAt, CALLS, podOf, settledAnswersAt } from '../../harness/answers.ts';
import { cluster, fileNamespace, test } from '../../harness/fixtures.ts';
import { yamlBlocksOf } from '../../harness/guides.ts';
import { RELEASE_NAMESPACE, upgradeMesh } from '../../harness/installation.ts';
import { NO_ENTRIES } from '../../harness/mesh-consul.ts';
import { PATIENCE, type TestNamespace } from '../../harness/test-namespace.ts';
import { account, APP_PORT, deployment, service, UPSTREAM_URL } from '../../harness/workloads.ts';

const NAMESPACES_ON = { global: { enableConsulNamespaces: true } };
const UPSTREAM = new URL(UPSTREAM_URL).host;
/** The load makes ten calls a second. Moving an address or adding a failover takes a moment, and longer on a busy machine. */
const MOST_LOST_CALLS = 10;

const [running, staging, prod] = [await fileNamespace(), await fileNamespace(), await fileNamespace()];
const [ownIntention, intentionForStaging, failover] = yamlBlocksOf('tasks/namespaces.md');

afterAll(async () => {
  for (const namespace of [running, staging, prod]) {
    await namespace.kubectl('delete', 'deployments,pods,serviceintentions', '--all');
  }
  await upgradeMesh(cluster);
});

const workload = (name: string, options?: object) => [account(name), service(name), deployment(name, 1, options)];

function intention(destination: string, source: string) {
  const spec = { destination: { name: destination }, sources: [{ name: source, action: 'allow' }] };
  return { ...parse(ownIntention), metadata: { name: destination }, spec };
}

const onlyPodsOf = (namespace: TestNamespace, ...names: string[]) =>
  Promise.all(names.map(async (name) => (await namespace.untilRolledOut(name))[0]));

test('a running mesh turns namespaces on, and its calls go on but for a moment', async ({ consul }) => {
  await running.apply(...workload('api'), ...workload('db'), ...workload('web', { upstream: 'db' }));
  await running.apply(parse(ownIntention), intention('db', 'web'));
  const oldPods = await onlyPodsOf(running, 'web', 'api', 'db');
  const [oldWeb, , oldDb] = oldPods;
  for (const host of ['api', UPSTREAM]) await settledAnswersAt(running, oldWeb, host);

  const byService = await running.startLoad(oldWeb, 'http://api/');
  const byUpstream = await running.startLoad(oldWeb);
  const resolver = failover
    .replace('namespace: prod', `namespace: ${running.name}`)
    .replace('namespace: consul-injector', `namespace: ${RELEASE_NAMESPACE}`);
  try {
    await upgradeMesh(cluster, NAMESPACES_ON);
    await eventually(() => consul.ok('GET', `/v1/config/service-intentions/db--${running.name}`), PATIENCE);
    expect(await answersAt(running, oldWeb, UPSTREAM)).toEqual(allFrom(oldDb.metadata.name));
    expect([...byService.failures, ...byUpstream.failures], 'calls lost to the switch itself').toEqual([]);

    await cluster.kubectl(['apply', '--filename=-'], resolver);
    await cluster.kubectl(['wait', '--for=condition=Synced', '--timeout=120s', '--filename=-'], resolver);
    await running.kubectl('rollout', 'restart', 'deployment/db', 'deployment/api');
    const [api, db] = await onlyPodsOf(running, 'api', 'db');
    await eventually(() => {
      expect([byService.answeredBy.at(-1), byUpstream.answeredBy.at(-1)]).toEqual(
        [api, db].map(({ metadata }) => metadata.name),
      );
    }, PATIENCE);
  } finally {
    await Promise.all([byService.stop(), byUpstream.stop()]);
    for (const [way, { failures, answeredBy }] of Object.entries({ byService, byUpstream })) {
      console.log(`${way}: ${answeredBy.length} calls answered, and ${failures.length} lost`, failures);
    }
  }
  for (const { failures } of [byService, byUpstream]) expect.soft(failures.length).toBeLessThanOrEqual(MOST_LOST_CALLS);

  await running.kubectl('rollout', 'restart', 'deployment/web');
  const [web, api, db] = await onlyPodsOf(running, 'web', 'api', 'db');
  await cluster.kubectl(['delete', '--filename=-'], resolver);
  expect(await answersAt(running, web, 'api')).toEqual(allFrom(api.metadata.name));
  expect(await answersAt(running, web, UPSTREAM)).toEqual(allFrom(db.metadata.name));

  for (const pod of oldPods) await consul.untilEntries(pod, NO_ENTRIES);
  await eventually(async () => {
    const entries = await consul.ok('GET', '/v1/config/service-intentions');
    const pairs = entries.flatMap(({ Name, Sources }) => Sources.map((source) => `${source.Name} > ${Name}`));
    expect(pairs.filter((pair) => /> (api|db)(--|$)/.test(pair)).sort()).toEqual(
      ['api', 'db'].map((name) => `web--${running.name} > ${name}--${running.name}`),
    );
  }, PATIENCE);
  await running.kubectl('delete', 'deployments', '--all', '--wait=false');
});

test('the same files run in two namespaces, apart until an intention names the other', async () => {
  const folder = await mkdtemp(join(cluster.folder, 'manifests-'));
  const onDefaultAccount = deployment('cache', 1, { upstream: 'web', spec: { serviceAccountName: 'default' } });
  const items = [
    ...workload('web'),
    ...workload('api'),
    service('cache'),
    onDefaultAccount,
    intention('default', 'web'),
    intention('web', 'default'),
  ];
  await writeFile(join(folder, 'app.json'), JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  await writeFile(join(folder, 'intention.yaml'), ownIntention);
  await upgradeMesh(cluster, NAMESPACES_ON);
  // With a listed upstream, this pod's calls reach prod's proxy over mTLS, so only the intention can refuse them.
  await staging.apply(account('web'), podOf('web', 'lists-prod', { upstream: `api.${prod.name}` }));
  const [inStaging, inProd] = await Promise.all(
    [staging, prod].map(async (namespace) => {
      await namespace.kubectl('apply', `--filename=${folder}`);
      const [web, api, cache] = await onlyPodsOf(namespace, 'web', 'api', 'cache');
      expect(await settledAnswersAt(namespace, web, 'api')).toEqual(allFrom(api.metadata.name));
      expect(await settledAnswersAt(namespace, web, 'cache')).toEqual(allFrom(cache.metadata.name));
      expect(await settledAnswersAt(namespace, cache, UPSTREAM)).toEqual(allFrom(web.metadata.name));
      return { namespace, web, api, cache };
    }),
  );

  const expectRefused = async (from: typeof inProd, hosts: string[]) => {
    for (const host of hosts) expect(await answersAt(from.namespace, from.web, host), host).toEqual({ failed: CALLS });
  };
  const hostsOf = ({ namespace: { name }, api }: typeof inProd) => [
    `api.${name}`,
    `cache.${name}`,
    `${api.status.podIP}:${APP_PORT}`,
  ];
  await Promise.all([expectRefused(inStaging, hostsOf(inProd)), expectRefused(inProd, hostsOf(inStaging))]);

  const listsProd = await staging.untilReady('lists-prod');
  expect(await answersAt(staging, listsProd, UPSTREAM)).toEqual({ failed: CALLS });

  const forStaging = intentionForStaging.replace('namespace: staging', `namespace: ${staging.name}`);
  await prod.apply(parse(forStaging));
  const fromProd = allFrom(inProd.api.metadata.name);
  expect(await settledAnswersAt(staging, inStaging.web, `api.${prod.name}`)).toEqual(fromProd);
  expect(await settledAnswersAt(staging, listsProd, UPSTREAM)).toEqual(fromProd);
  expect(await settledAnswersAt(staging, inStaging.web, `api--${prod.name}.virtual.consul`)).toEqual(fromProd);
  expect(await answersAt(staging, inStaging.web, 'api')).toEqual(allFrom(inStaging.api.metadata.name));
  await Promise.all([expectRefused(inStaging, [`cache.${prod.name}`]), expectRefused(inProd, hostsOf(inStaging))]);
});
