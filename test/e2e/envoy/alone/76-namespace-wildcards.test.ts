import { afterAll, expect } from 'vitest';
import { parse } from 'yaml';
import { parseObjects } from '../../../support/chart.ts';
import { eventually } from '../../../support/eventually.ts';
import { allFrom, answersAt, CALLS, settledAnswersAt } from '../../harness/answers.ts';
import { cluster, fileNamespace, test } from '../../harness/fixtures.ts';
import { yamlBlocksOf } from '../../harness/guides.ts';
import { RELEASE, RELEASE_NAMESPACE, upgradeMesh } from '../../harness/installation.ts';
import { PATIENCE, type TestNamespace } from '../../harness/test-namespace.ts';
import { account, deployment, service } from '../../harness/workloads.ts';

const [shop, reports] = [await fileNamespace(), await fileNamespace()];
const withinNamespace = parse(
  yamlBlocksOf('tasks/config-entries.md').find((block) => block.includes('within-namespace'))!,
);

afterAll(async () => {
  for (const namespace of [shop, reports]) await namespace.kubectl('delete', 'deployments,serviceintentions', '--all');
  await upgradeMesh(cluster);
});

async function run(namespace: TestNamespace, name: string) {
  await namespace.apply(account(name), service(name), deployment(name, 1));
  return (await namespace.untilRolledOut(name))[0];
}

test("`*` lets a namespace's names call each other, also those that come later, and no other's", async () => {
  await upgradeMesh(cluster, { global: { enableConsulNamespaces: true } });
  await shop.apply(withinNamespace);
  const [api, outsider] = await Promise.all([run(shop, 'api'), run(reports, 'web')]);
  const web = await run(shop, 'web');
  expect(await answersAt(shop, web, 'api')).toEqual(allFrom(api.metadata.name));
  expect(await settledAnswersAt(shop, api, 'web')).toEqual(allFrom(web.metadata.name));
  expect(await answersAt(reports, outsider, `api.${shop.name}`)).toEqual({ failed: CALLS });

  const sources = [
    { name: '*', namespace: reports.name, action: 'allow' },
    { name: 'web', action: 'deny' },
  ];
  await shop.apply({ ...withinNamespace, metadata: { name: 'api' }, spec: { destination: { name: 'api' }, sources } });
  expect(await settledAnswersAt(reports, outsider, `api.${shop.name}`)).toEqual(allFrom(api.metadata.name));
  await eventually(async () => expect(await answersAt(shop, web, 'api')).toEqual({ failed: CALLS }), PATIENCE);
  expect(await answersAt(reports, outsider, `web.${shop.name}`)).toEqual({ failed: CALLS });

  const exported = await cluster.kubectl([
    'exec',
    `--namespace=${RELEASE_NAMESPACE}`,
    `deployment/${RELEASE}`,
    '--',
    'consul-injector',
    'export',
  ]);
  expect(parseObjects(exported).filter(({ metadata }) => metadata.namespace === shop.name)).toMatchObject([
    { metadata: withinNamespace.metadata, spec: withinNamespace.spec },
    { metadata: { name: 'api' }, spec: { sources } },
  ]);
});
