import { ensureBindingRules, DEFAULT_SELECTOR } from '../../../src/acl/binding-rules.ts';
import { Progress } from '../../../src/acl/progress.ts';
import { ConsulClient } from '../../../src/consul/client.ts';
import { systemClock as clock } from '../../../src/runtime/clock.ts';
import { injectPod, podWith } from '../../support/injection.ts';
import type { BenchCase, Figure } from '../case.ts';
import { inParallel } from '../controller/fleet.ts';
import { type Catalog, INJECTION_ARGS, type TestBed, until, withTestBed } from '../controller/test-bed.ts';

const [FEW, MANY] = [5, 500];
const LOGINS = 31;
/** Consul allows itself five calls a second to the API server. Logins that came faster would measure only that. */
const PAUSE_MS = 250;
const MODES = { 'flat names': undefined, 'namespaces on': { flatNamespace: 'consul' } };

const tenant = (n: number) => ({ namespace: `tenant-${n}`, name: `app-${n}` });

/** Each runs one pod under a name of its own, for which the controller makes the role. */
async function addTenants({ cp }: TestBed, catalog: Catalog, from: number, to: number) {
  const tenants = Array.from({ length: to - from }, (_, n) => tenant(from + n));
  await inParallel(tenants, 8, async ({ namespace, name }) => {
    await cp.createNamespace(namespace);
    await cp.createAccount(namespace, name);
    const pod = podWith({}, { serviceAccountName: name }, { name, namespace });
    const injected = injectPod(pod, { args: INJECTION_ARGS, clusterId: cp.clusterId });
    await cp.ok('POST', `/api/v1/namespaces/${namespace}/pods`, injected);
  });
  await until('each has its role', async () => (await catalog.ok('GET', '/v1/acl/roles')).length > to);
}

/** The median time of a login under acl-init's rules for that mode, in milliseconds. */
async function timeLogins(
  { cp }: TestBed,
  catalog: Catalog,
  tenants: number,
  namespaces: (typeof MODES)[keyof typeof MODES],
) {
  const { authMethod } = catalog;
  for (const { ID } of await catalog.ok('GET', '/v1/acl/binding-rules'))
    await catalog.ok('DELETE', `/v1/acl/binding-rule/${ID}`);
  const { signal } = new AbortController();
  const consul = new ConsulClient({ addresses: [catalog.url], token: () => catalog.token, clock });
  const run: any = { consul, progress: new Progress(clock, signal, () => {}) };
  const settings = { clusterId: cp.clusterId, selector: DEFAULT_SELECTOR, namespaces, sharesAllNames: false };
  await ensureBindingRules(run, authMethod, settings, signal);
  const times: number[] = [];
  while (times.length < LOGINS) {
    const { namespace, name } = tenant((times.length * 17) % tenants);
    const body = { AuthMethod: authMethod, BearerToken: await cp.accountToken(namespace, name) };
    await clock.sleep(PAUSE_MS, signal);
    const beganAt = performance.now();
    await catalog.ok('POST', '/v1/acl/login', body, { token: '' });
    times.push(performance.now() - beganAt);
  }
  return times.sort((a, b) => a - b)[Math.floor(LOGINS / 2)];
}

async function measure(bed: TestBed): Promise<Figure[]> {
  const catalog = await bed.startCatalog();
  await bed.startReplica(catalog, []);
  const timeModes = async (tenants: number) => {
    const medians: number[] = [];
    for (const namespaces of Object.values(MODES)) medians.push(await timeLogins(bed, catalog, tenants, namespaces));
    return medians;
  };
  await addTenants(bed, catalog, 0, FEW);
  const few = await timeModes(FEW);
  await addTenants(bed, catalog, FEW, MANY);
  const many = await timeModes(MANY);
  return Object.keys(MODES).map((mode, n) => ({
    what: `${mode}: a login with ${MANY} namespaces, the median of ${LOGINS}`,
    ours: many[n],
    unit: 'ms',
    beside: { what: `with ${FEW}`, value: few[n] },
    atMost: 2,
  }));
}

export default { name: 'logins', onRequest: true, run: () => withTestBed(measure) } satisfies BenchCase;
