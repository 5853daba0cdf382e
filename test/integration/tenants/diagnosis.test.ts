// With namespaces on, the commands speak of short names and namespaces, and their remedies work as they are printed.
import { afterAll, beforeAll, expect, it } from 'vitest';
import { parse } from 'yaml';
import { explain } from '../../../src/cli/commands/explain.ts';
import { status } from '../../../src/cli/commands/status.ts';
import { trace } from '../../../src/cli/commands/trace.ts';
import { resource } from '../../support/config-entries.ts';
import { consulVersion } from '../../support/consul.ts';
import { runInProcess } from '../../support/in-process.ts';
import { serviceNamed } from '../../support/injection.ts';
import { examine, findingsOf } from '../doctor/fixture.ts';
import { soon, startTenants, type Tenant, type Tenants } from './fixture.ts';

const hasIntentionEntries = (await consulVersion()).atLeast(1, 9);
const UPSTREAMS = 'consul.hashicorp.com/connect-service-upstreams';

let mesh: Tenants;
let prod: Tenant;
let staging: Tenant;

/** No output may hold a name in Consul's own form. */
async function printed(command, ...args: string[]) {
  const { stdout, stderr } = await mesh.command(command, ...args);
  expect(stderr).toBe('');
  expect(stdout).not.toMatch(/\w--(prod|staging)/);
  return stdout;
}

async function traced(namespace: string, to: string) {
  const { steps } = JSON.parse(await printed(trace, 'web', to, `-n=${namespace}`, '-o=json'));
  return Object.fromEntries<any>(steps.map((step) => [step.id, step]));
}

/** Follows the remedy for a denial, and gives the resource that it printed. */
async function allow(namespace: string, to: string, message: string | RegExp) {
  const { intention } = await traced(namespace, to);
  expect(intention).toMatchObject({ status: 'fail', message: expect.stringMatching(message) });
  const object = parse(intention.remedy);
  await { prod, staging }[object.metadata.namespace as string].apply(object);
  await soon(async () => expect((await traced(namespace, to)).intention).toMatchObject({ status: 'pass' }));
  return object;
}

beforeAll(async () => {
  mesh = await startTenants({ global: { enableConsulNamespaces: true } });
  [prod, staging] = await Promise.all([mesh.tenant('prod'), mesh.tenant('staging')]);
  await Promise.all([
    prod.run('api'),
    prod.run('orders'),
    prod.run('web', { [UPSTREAMS]: 'api:1234,orders:1235' }),
    staging.run('api'),
    staging.run('web', { [UPSTREAMS]: 'api.prod:1234,orders:1235,ordres.prod:1236' }),
  ]);
  for (const name of ['api--prod', 'orders--prod', 'web--prod', 'api--staging', 'web--staging'])
    await soon(async () => expect(await mesh.instancesOf(name)).toHaveLength(1));
}, 240_000);
afterAll(() => mesh?.stop());

it("trace follows a Service's name to the caller's own namespace", async () => {
  await soon(async () => {
    expect(await traced('staging', 'api')).toMatchObject({
      destination: { status: 'pass', message: 'port 80 of Service staging/api stands for api.staging' },
      intention: { message: 'no intention allows web.staging to call api.staging, and the default is to deny' },
      instances: { message: 'api.staging has 1 of 1 instances in rotation' },
    });
  });
});

it('trace follows a call to a pod that is dialled directly', async () => {
  await staging.ok('POST', '/services', serviceNamed('api-pods', { clusterIP: 'None', selector: { app: 'api' } }));
  expect((await traced('staging', 'api-pods:8080')).destination).toMatchObject({
    status: 'pass',
    message: 'pod api is dialled directly through the mesh, as api.staging',
  });
});

it.skipIf(!hasIntentionEntries)('the remedy for a denial lets in that one caller, and keeps the others', async () => {
  await allow('prod', 'localhost:1234', 'no intention allows web.prod to call api.prod');
  expect(await mesh.isAllowed('web--staging', 'api--prod')).toBe(false);
  expect(await allow('staging', 'localhost:1234', 'no intention allows web.staging to call api.prod')).toMatchObject({
    metadata: { name: 'api', namespace: 'prod' },
    spec: {
      sources: [
        { name: 'web', action: 'allow' },
        { name: 'web', namespace: 'staging', action: 'allow' },
      ],
    },
  });
  expect(await mesh.isAllowed('web--prod', 'api--prod')).toBe(true);
  expect(await mesh.isAllowed('web--staging', 'api--staging')).toBe(false);
});

it.skipIf(!hasIntentionEntries)(
  "the remedy under a namespace's * leaves that in force for the other callers",
  async () => {
    const sources = [
      { name: '*', action: 'allow' },
      { name: 'web', action: 'deny' },
    ];
    await prod.apply(resource('ServiceIntentions', 'all', { destination: { name: '*' }, sources }));
    await soon(async () => expect(await mesh.isAllowed('api--prod', 'orders--prod')).toBe(true));
    const { spec } = await allow('prod', 'localhost:1235', 'the intention web.prod => orders.prod denies');
    expect(spec).toEqual({ destination: { name: 'orders' }, sources: [{ name: 'web', action: 'allow' }] });
    expect(await mesh.isAllowed('api--prod', 'orders--prod')).toBe(true);
  },
);

it('trace and doctor offer the name in another namespace, or a near miss, as an upstream takes it', async () => {
  for (const [port, missing] of [
    [1235, 'orders.staging'],
    [1236, 'ordres.prod'],
  ]) {
    expect((await traced('staging', `localhost:${port}`)).destination).toMatchObject({
      message: expect.stringContaining(`Consul has no service named ${missing} in the mesh`),
      remedy: expect.stringContaining('Did you mean orders.prod?'),
    });
  }
  const { upstreams } = await examine([`--kubeconfig=${mesh.cp.kubeconfig}`, '--check=upstreams']);
  expect(findingsOf(upstreams)).toEqual(
    ['orders.staging', 'ordres.prod'].map((name) => expect.stringContaining(`lists the upstream ${name}, which`)),
  );
  expect(upstreams.findings[0].remedy).toContain('Did you mean orders.prod?');
  await staging.ok('PATCH', '/pods/web', { metadata: { annotations: { [UPSTREAMS]: 'orders.prod:1235' } } });
  expect((await traced('staging', 'localhost:1235')).destination).toMatchObject({ status: 'pass' });
});

it('status lists short names, and finds no pod stale', async () => {
  const table = async (...args: string[]) =>
    (await printed(status, '-A', ...args))
      .split('\n\n')[0]
      .trimEnd()
      .split('\n')
      .map((line) => line.split(/ {3,}/));
  const workloads = await table();
  expect(workloads.map((cells) => [cells[0], cells[2], cells[7]].join(' '))).toEqual([
    'NAMESPACE NAME STALE',
    'prod api no',
    'prod orders no',
    'prod web no',
    'staging api no',
    expect.stringMatching(/^staging web /),
  ]);
  expect((await table('--routes')).map((cells) => cells[3])).toEqual(['NAME', 'api', 'orders', 'web', 'api', 'web']);
  const { stdout } = await mesh.command(status, 'pod/api', '-n=prod', '-o=json');
  expect(JSON.parse(stdout)).toMatchObject([{ service: 'api--prod', meshName: 'api' }]);
});

it.skipIf(!hasIntentionEntries)("status shows a namespace's * as open, and no default allow under ACLs", async () => {
  const open = (await printed(status, '-A')).split('\n').filter((line) => line.includes('=>'));
  expect(open).toEqual([
    'prod pod/api, prod pod/orders, prod pod/web: the intention *.prod => *.prod lets any service of namespace prod call it',
  ]);
  expect(await printed(status, '-A')).not.toMatch(/default-allow|unknown/);
});

it('explain needs no flag to know that namespaces are on, also for a tenant, who may not read the injector', async () => {
  const asTenant = `--kubeconfig=${await mesh.cp.kubeconfigWith(prod.token, 'prod')}`;
  const answers = [
    await printed(explain, 'pod/web', '-n=prod'),
    (await runInProcess(explain, ['pod/web', asTenant])).stdout,
  ];
  for (const answer of answers) {
    expect(answer).toMatch(/Service: +web, port 8080/);
    expect(answer).not.toMatch(/a new pod like it|--prod/);
  }
});

it("doctor's checks of workloads, resources and sync find nothing wrong", async () => {
  const ids = ['auth-method', 'config-entries', 'catalog-sync', 'held-pods', 'unserved-calls', 'orphans'];
  const report = await examine([`--kubeconfig=${mesh.cp.kubeconfig}`, ...ids.map((id) => `--check=${id}`)]);
  expect(ids.flatMap((id) => findingsOf(report[id])).filter((finding) => !finding.startsWith('info'))).toEqual([]);
});
