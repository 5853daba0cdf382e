import { afterAll, beforeAll, expect } from 'vitest';
import { doctor } from '../../../../src/cli/commands/doctor.ts';
import { resource } from '../../../support/config-entries.ts';
import { eventually } from '../../../support/eventually.ts';
import { NAMING_THE_INJECTOR, openLaptop } from '../../diagnosis/laptop.ts';
import { type Call, traceKit } from '../../diagnosis/set-ups.ts';
import { NODE_IP } from '../../harness/addresses.ts';
import { cluster, fileNamespace, test } from '../../harness/fixtures.ts';
import { APP_PORT, service } from '../../harness/workloads.ts';

const CONSUL = 'consul.hashicorp.com/';
const EXCLUDED_PORT = 9090;
const SOON = { timeout: 60_000, interval: 1000 };
const PERMISSIVE = { mutualTLSMode: 'permissive' };
const DIRECT = { transparentProxy: { dialedDirectly: true } };

const namespace = await fileNamespace({ [`${CONSUL}transparent-proxy`]: 'true' });
const laptop = await openLaptop(cluster, NAMING_THE_INJECTOR);
const { arrives, inPod, traced } = traceKit(namespace, laptop);
const [stock, allowed, denied, outsider] = ['stock', 'allowed', 'denied', 'outsider'].map(namespace.unique);
const callers = { allowed, denied, outsider };
/** The hosts and ports by which the callee is dialled. */
let addresses: Record<'service' | 'pod' | 'headless' | 'excluded' | 'nodePort', string>;

const apply = (kind: string, name: string, spec: object) =>
  cluster.kubectl(
    ['apply', `--namespace=${namespace.name}`, '--filename=-'],
    JSON.stringify(resource(kind, name, spec)),
  );
const setDefaults = (own: object, meshWide: object = {}) =>
  Promise.all([apply('ServiceDefaults', stock, own), apply('ProxyDefaults', 'global', meshWide)]);
const annotate = (change: string) => namespace.kubectl('annotate', 'pod', allowed, change);
const callTo = (from: string, host: string): Call => ({ from, url: `http://${host}/`, to: stock });

/** Waits until both the real call and its trace end as expected, and gives all that the trace says. */
const untilBoth = (call: Call, expected: boolean) =>
  eventually(async () => {
    expect(await arrives(call), `the real call from ${call.from} to ${call.url} arrives`).toBe(expected);
    const { arrives: verdict, steps } = await traced(call);
    expect(verdict, `${call.from} to ${call.url}: ${JSON.stringify(steps)}`).toBe(expected);
    return JSON.stringify(steps);
  }, SOON);

/** Each caller dials the callee in each way, and arrives only in those that are listed for it. */
async function expectToArrive(ways: Record<keyof typeof callers, string[]>) {
  for (const [caller, from] of Object.entries(callers)) {
    const dial = (way: string) => untilBoth(callTo(from, addresses[way]), ways[caller].includes(way));
    await Promise.all(['service', 'pod', 'headless'].map(dial));
  }
}

beforeAll(async () => {
  // A headless Service that counts would have the pod dialled directly with no setting in Consul.
  await namespace.apply({
    ...service(stock, { clusterIP: 'None', ports: [{ port: APP_PORT }] }),
    metadata: { name: `${stock}-pods`, labels: { [`${CONSUL}service-ignore`]: 'true' } },
  });
  const [{ status }] = await Promise.all([
    namespace.startPod(stock, {
      annotations: { [`${CONSUL}transparent-proxy-exclude-inbound-ports`]: String(EXCLUDED_PORT) },
      // Its first port is only on loopback, so whatever arrives there has passed through its proxy.
      container: { command: ['sh', '-c', `app serve ${EXCLUDED_PORT} & exec app serve ${APP_PORT} 127.0.0.1`] },
      spec: { hostname: stock, subdomain: `${stock}-pods` },
    }),
    namespace.startPod(allowed),
    namespace.startPod(denied),
    namespace.startPod(outsider, { annotations: { [`${CONSUL}connect-inject`]: 'false' } }),
    apply('ServiceIntentions', stock, { destination: { name: stock }, sources: [{ name: allowed, action: 'allow' }] }),
    apply('Mesh', 'mesh', { allowEnablingPermissiveMutualTLS: true }),
  ]);
  const { spec } = await namespace.apply(service(stock, { type: 'NodePort' }));
  addresses = {
    service: stock,
    pod: `${status.podIP}:${APP_PORT}`,
    headless: `${stock}.${stock}-pods:${APP_PORT}`,
    excluded: `${status.podIP}:${EXCLUDED_PORT}`,
    nodePort: `${NODE_IP}:${spec.ports[0].nodePort}`,
  };
});
afterAll(() => namespace.kubectl('delete', '--all', 'servicerouters,servicedefaults,proxydefaults,meshes'));

const ALL = ['service', 'pod', 'headless'];

test('with no defaults, only an allowed call to the Service arrives', async () => {
  await expectToArrive({ allowed: ['service'], denied: [], outsider: [] });
  await untilBoth(callTo(allowed, addresses.excluded), true);
});

test('doctor names a NodePort for as long as calls to it fail', async () => {
  const untilNodePort = (isOpen: boolean) =>
    eventually(async () => {
      expect(await arrives(callTo(outsider, addresses.nodePort))).toBe(isOpen);
      const { stdout } = await laptop(doctor, '--check=closed-ports');
      expect(stdout).not.toContain('UNKNOWN');
      expect(stdout.includes(`NodePort Service ${stock}`), stdout).toBe(!isOpen);
    }, SOON);
  await untilNodePort(false);
  await setDefaults(PERMISSIVE);
  await untilNodePort(true);
});

test('a permissive name takes every call', async () => {
  await setDefaults(PERMISSIVE);
  await expectToArrive({ allowed: ALL, denied: ALL, outsider: ALL });
  expect(await untilBoth(callTo(denied, stock), true)).toContain(`mutualTLSMode of ${stock} is permissive`);
});

test("a name's own strict mode overrides the mesh's, and its own dialedDirectly opens its pods' addresses", async () => {
  await setDefaults({ mutualTLSMode: 'strict', ...DIRECT }, PERMISSIVE);
  await expectToArrive({ allowed: ALL, denied: [], outsider: [] });
  expect(await untilBoth(callTo(allowed, addresses.excluded), false)).toContain('its app gets the TLS handshake');
});

test('permissive and dialled directly by the ProxyDefaults, a pod fails just the callers that are allowed', async () => {
  await setDefaults({}, { ...PERMISSIVE, ...DIRECT });
  await expectToArrive({ allowed: ['service'], denied: ALL, outsider: ALL });
  expect(await untilBoth(callTo(allowed, addresses.pod), false)).toContain('hands the TLS handshake on to the app');
});

test("a caller that lists the name still reaches its pods' addresses", async () => {
  await setDefaults({}, DIRECT);
  await annotate(`${CONSUL}connect-service-upstreams=${stock}:1234`);
  await untilBoth(callTo(allowed, stock), false);
  await untilBoth(callTo(allowed, addresses.pod), true);
  await annotate(`${CONSUL}connect-service-upstreams-`);
});

test("a name whose own defaults give no protocol keeps the mesh's at its proxy, which cannot read TLS", async () => {
  await setDefaults({}, { config: { protocol: 'http' } });
  await eventually(async () => {
    const { steps } = await traced({ ...callTo(allowed, stock), url: `https://${stock}:80/` });
    expect(steps[3]).toMatchObject({ status: 'fail', message: expect.stringContaining('that the app wraps in TLS') });
    const stats = await inPod(stock, 'wget', '-qO-', '127.0.0.1:19000/stats');
    expect(stats).toContain('http.public_listener');
  }, SOON);
});

test('an exposed path is not said to stop, and a moved listener is', async () => {
  const [exposing, moved] = ['exposing', 'moved'].map(namespace.unique);
  const paths = [{ path: '/', listenerPort: 21500, localPathPort: APP_PORT }];
  await apply('ServiceDefaults', exposing, { expose: { paths } });
  await apply('ServiceIntentions', moved, {
    destination: { name: moved },
    sources: [{ name: allowed, action: 'allow' }],
  });
  await namespace.kubectl('wait', '--for=condition=Synced', `servicedefaults/${exposing}`);
  const annotations = {
    [`${CONSUL}transparent-proxy`]: 'false',
    [`${CONSUL}proxy-config-map`]: '{"bind_port": 20050}',
  };
  const [{ status }] = await Promise.all([namespace.startPod(exposing), namespace.startPod(moved, { annotations })]);

  const scrape = { ...callTo(outsider, `${status.podIP}:21500`), to: exposing };
  await eventually(async () => expect(await arrives(scrape)).toBe(true), SOON);
  expect((await traced(scrape)).arrives).toBeNull();
  // The Service of a pod with no redirection is reached outside the mesh, so its proxy is dialled as an upstream.
  await annotate(`${CONSUL}connect-service-upstreams=${moved}:1234`);
  await eventually(async () => {
    const upstream = { ...callTo(allowed, '127.0.0.1:1234'), to: moved };
    expect(await untilBoth(upstream, false)).toContain('20050, its bind_port');
  }, SOON);
  await annotate(`${CONSUL}connect-service-upstreams-`);
});

test('a caller whose own defaults make the name tcp passes by its router', async () => {
  await setDefaults({ protocol: 'http' }, { config: { protocol: 'http' } });
  const route = { match: { http: { pathPrefix: '/' } }, destination: { service: namespace.unique('nobody') } };
  await apply('ServiceRouter', stock, { routes: [route] });
  await untilBoth(callTo(allowed, stock), false);
  await apply('ServiceDefaults', allowed, { upstreamConfig: { overrides: [{ name: stock, protocol: 'tcp' }] } });
  await untilBoth(callTo(allowed, stock), true);
});
