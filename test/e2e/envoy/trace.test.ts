import { beforeAll, expect, onTestFinished } from 'vitest';
import { doctor } from '../../../src/cli/commands/doctor.ts';
import { status } from '../../../src/cli/commands/status.ts';
import { resource } from '../../support/config-entries.ts';
import { eventually } from '../../support/eventually.ts';
import { NAMING_THE_INJECTOR, openLaptop } from '../diagnosis/laptop.ts';
import { ONLY_AT_POD_ADDRESS, READY_UNLESS_TOLD, traceKit, UNREADY_FILE } from '../diagnosis/set-ups.ts';
import { cluster, fileNamespace, test } from '../harness/fixtures.ts';
import { openConsul } from '../harness/mesh-consul.ts';
import { PATIENCE } from '../harness/test-namespace.ts';
import { APP_PORT, service } from '../harness/workloads.ts';

const CONSUL = 'consul.hashicorp.com/';
const NOT_INJECTED = { annotations: { [`${CONSUL}connect-inject`]: 'false' } };
const HTTP2_APP = `http2.createServer((_, response) => response.end(os.hostname())).listen(${APP_PORT})`;

const namespace = await fileNamespace({ [`${CONSUL}transparent-proxy`]: 'true' });
const consul = await openConsul(cluster);
const laptop = await openLaptop(cluster, NAMING_THE_INJECTOR);
const { arrives, deleteToken, inOrder, inPod, replace, setTarget, traced, untilArrives } = traceKit(namespace, laptop);
const start = namespace.startPod;
const names = ['client', 'lister', 'outsider', 'orders', 'web', 'hidden', 'modern', 'db', 'preview', 'legacy'];
const [client, lister, outsider, orders, web, hidden, modern, db, preview, legacy] = names.map(namespace.unique);

const call = (to: string, path = '') => ({ from: client, url: `http://${to}/${path}`, to });
const applyText = (text: string) => cluster.kubectl(['apply', `--namespace=${namespace.name}`, '--filename=-'], text);
const apply = (kind: string, name: string, spec: object) => applyText(JSON.stringify(resource(kind, name, spec)));
const intentions = (name: string, ...sources: object[]) =>
  apply('ServiceIntentions', name, { destination: { name }, sources });
const allow = (name: string) => ({ name, action: 'allow' });
const remove = (kind: string, name: string) => namespace.kubectl('delete', kind, name);
const annotate = (name: string, pair: string) => namespace.kubectl('annotate', '--overwrite', 'pod', name, pair);
const applyAsPrinted = { remedy: /^# .*kubectl apply[^]*/, follow: ([manifest]) => applyText(manifest) };

beforeAll(async () => {
  const direct = { clusterIP: 'None', ports: [{ port: APP_PORT }] };
  await namespace.apply({ ...service(db, direct), metadata: { name: `${db}-pods` } });
  await Promise.all([
    start(client),
    start(lister, { annotations: { [`${CONSUL}connect-service-upstreams`]: `${db}:1234,${legacy}:1235` } }),
    start(outsider, NOT_INJECTED),
    start(legacy, NOT_INJECTED),
    start(orders, { container: READY_UNLESS_TOLD }),
    start(web, { annotations: { [`${CONSUL}service-meta-version`]: 'v1' } }),
    start(hidden, { container: { command: ['node', '-e', ONLY_AT_POD_ADDRESS] } }),
    start(modern, { container: { command: ['node', '-e', HTTP2_APP] } }),
    start(db, { spec: { hostname: db, subdomain: `${db}-pods` } }),
    intentions(db, allow('*')),
    intentions(hidden, allow(client)),
    intentions(modern, allow('*')),
    intentions(legacy, allow('*')),
    apply('ServiceDefaults', web, { protocol: 'http' }),
  ]);
  // It runs under the account of a name whose Service does not select it.
  await start(preview, { spec: { serviceAccountName: db } });
});

test('status shows the held pod, why it is held, and that Kubernetes routes its own Service', async () => {
  const why = `held out of rotation: the name "${db}" belongs to Service ${db}, which does not select this pod`;
  const { stdout } = await laptop(status, '-n', namespace.name);
  expect(stdout).toMatch(
    new RegExp(`^pod/${preview} +${db} +8080 +0/1 +1 +\\S+dataplane:1 +no +${preview}=kubernetes +wildcard$`, 'm'),
  );
  expect(stdout).toContain(`pod/${preview}: ${why}`);
  const report = await laptop(doctor, '--check=held-pods', '--check=consul-grpc');
  expect(report.stdout).not.toContain(`pod/${preview} in namespace ${namespace.name}`);
  expect(report.stdout).toMatch(/^ok +consul-grpc/m);
});

test('what was not checked is unknown', async () => {
  const outside = await traced({ ...call(db), url: 'https://example.test/' });
  expect(outside).toMatchObject({
    arrives: null,
    steps: { 1: { status: 'unknown', message: expect.stringContaining('passes the call through') } },
  });

  const spec = { podSelector: { matchLabels: { app: db } }, ingress: [{ ports: [{ port: 9090 }] }] };
  const policy = { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', metadata: { name: db }, spec };
  await untilArrives(call(db));
  await namespace.apply(policy);
  onTestFinished(async () => {
    await remove('networkpolicy', db);
  });
  const refused = await traced(call(db));
  expect([refused.arrives, refused.steps[5].remedy]).toEqual([null, 'Add a rule for TCP port 20000 to its ingress.']);
  await namespace.apply({ ...policy, spec: { ...spec, ingress: [{ ports: [{ port: 20000 }] }] } });
  expect((await traced(call(db))).arrives).toBe(true);
});

inOrder('a TCP service', [
  { name: 'with no intention', ...call(orders), stopsAt: 'intention', says: /no intention allows/, ...applyAsPrinted },
  {
    name: 'by its full name',
    ...call(orders),
    url: `http://${orders}.${namespace.name}.svc.cluster.local/`,
    says: /stands for orders/,
  },
  {
    name: 'with an intention that denies, beside one for another caller',
    ...call(orders),
    arrange: () => intentions(orders, allow('other'), { name: client, action: 'deny' }),
    stopsAt: 'intention',
    says: /denies the call/,
    ...applyAsPrinted,
    remedy: /^# [^]*name: other[^]*/,
  },
  {
    name: 'with an intention that is not synced',
    ...call(orders),
    async arrange() {
      await remove('ServiceIntentions', orders);
      await intentions(orders, { name: client, permissions: [{ action: 'allow', http: { pathPrefix: '/' } }] });
    },
    stopsAt: 'intention',
    says: /ServiceIntentions \S+ is not synced.* waiting for a ServiceDefaults/,
    remedy: /Mend what its status says/,
    follow: () => apply('ServiceDefaults', orders, { protocol: 'http' }),
  },
  {
    name: 'with a misspelt name',
    ...call(orders),
    url: `http://${orders.replace('orders', 'oders')}/`,
    stopsAt: 'destination',
    says: /no Service or pod has the name oders/,
    remedy: /Did you mean (\S+)\?/,
    redial: ([, name]) => `http://${name}/`,
  },
  {
    name: 'with no ready instance',
    ...call(orders),
    arrange: () => inPod(orders, 'touch', UNREADY_FILE),
    stopsAt: 'instances',
    says: /not ready/,
    remedy: /Make container app ready/,
    follow: () => inPod(orders, 'rm', UNREADY_FILE),
  },
  {
    name: 'whose app listens on another port',
    ...call(orders),
    arrange: () => setTarget(orders, 9090),
    stopsAt: 'port',
    says: /nothing listens on 127.0.0.1:9090 .* listens on port 8080$/,
    remedy: /Set the Service's targetPort to (\d+)/,
    follow: ([, port]) => setTarget(orders, Number(port)),
  },
]);

const subsets = (version: string) => ({ subsets: { next: { filter: `Service.Meta.version == ${version}` } } });

inOrder('an HTTP service', [
  {
    name: 'on a path that a permission allows',
    ...call(web, 'public/a'),
    arrange: () =>
      intentions(web, {
        name: client,
        permissions: [
          { action: 'deny', http: { pathPrefix: '/public/secret' } },
          { action: 'allow', http: { pathPrefix: '/public', methods: ['GET'] } },
        ],
      }),
    says: /permission 2 .* allows GET \/public\/a[^]*speaks http/,
  },
  {
    name: 'on a path that a permission denies',
    ...call(web, 'public/secret'),
    stopsAt: 'intention',
    says: /permission 1 .* denies/,
    ...applyAsPrinted,
  },
  {
    name: 'with a method that no permission names',
    ...call(web, 'public/a'),
    method: 'POST',
    stopsAt: 'intention',
    says: /no permission .* matches POST/,
    ...applyAsPrinted,
  },
  {
    name: 'on a route to an empty subset',
    ...call(web, 'public/next'),
    async arrange() {
      await apply('ServiceResolver', web, subsets('v2'));
      const route = { match: { http: { pathExact: '/public/next' } }, destination: { serviceSubset: 'next' } };
      await apply('ServiceRouter', web, { routes: [route] });
    },
    stopsAt: 'route',
    says: /subset next of web-\w+, which is empty/,
    remedy: /Correct that filter in the ServiceResolver/,
    follow: () => apply('ServiceResolver', web, subsets('v1')),
  },
]);

inOrder('an app', [
  {
    name: "that listens only on its pod's address",
    ...call(hidden),
    stopsAt: 'port',
    says: /only at the pod's address/,
    remedy: /with (consul-injector\/app-address): (pod)/,
    follow: ([, key, value]) => annotate(hidden, `${key}=${value}`),
  },
  {
    name: 'that does not speak the configured protocol',
    ...call(modern),
    arrange: () => apply('ServiceDefaults', modern, { protocol: 'http' }),
    stopsAt: 'port',
    says: /does not speak http,/,
    remedy: /Set protocol: (\w+) in the ServiceDefaults/,
    follow: ([, protocol]) => apply('ServiceDefaults', modern, { protocol }),
  },
  {
    name: 'behind a headless Service',
    ...call(db),
    url: `http://${db}.${db}-pods:${APP_PORT}/`,
    says: /dialled directly/,
  },
  {
    name: 'behind a Service that keeps calls on their node',
    ...call(db),
    url: `http://${db}-extra/`,
    arrange: () =>
      namespace.apply({ ...service(db, { internalTrafficPolicy: 'Local' }), metadata: { name: `${db}-extra` } }),
    says: /stands for db-\w+, and Kubernetes picks the pod/,
  },
  { name: 'in a held pod', ...call(preview), says: /stands for db-\w+, and Kubernetes picks the pod/ },
]);

inOrder('a pod outside the mesh', [
  {
    name: 'called by its Service',
    ...call(legacy),
    says: /with no mTLS or intentions: pod legacy-\w+ is not injected/,
  },
  {
    name: 'called as an upstream',
    from: lister,
    url: 'http://127.0.0.1:1235/',
    to: legacy,
    stopsAt: 'destination',
    says: /the pods of Service \S+ are not injected/,
    remedy: /with (\S+connect-inject): "(true)"/,
    follow: ([, key, value]) => replace(legacy, { annotations: { [key]: value } }),
  },
  {
    name: 'as the caller',
    ...call(db),
    from: outsider,
    stopsAt: 'caller',
    says: /is not injected/,
    remedy: /with (\S+connect-inject): "(true)"/,
    follow: ([, key, value]) => replace(outsider, { annotations: { [key]: value } }),
  },
  {
    name: 'once inside, with a proxy that has lost its token and missed an intention',
    ...call(hidden),
    from: outsider,
    async keepBroken() {
      await deleteToken(consul, outsider, async () => {
        await intentions(hidden, allow(client));
        await eventually(async () => {
          const { steps } = await traced({ ...call(hidden), from: outsider });
          expect(steps).toMatchObject({ 0: { status: 'pass' }, 2: { status: 'fail' } });
        }, PATIENCE);
      });
      await intentions(hidden, allow('*'));
    },
    stopsAt: 'caller',
    says: /no longer has the token/,
    remedy: /delete pod \S+ and make it again/,
    follow: () => replace(outsider),
  },
]);

inOrder('under transparent proxy', [
  {
    name: "a listed upstream that is dialled by its Service's name",
    ...call(db),
    from: lister,
    stopsAt: 'destination',
    says: /only at that local port/,
    remedy: /Dial localhost:(\d+)/,
    redial: ([, port]) => `http://127.0.0.1:${port}/`,
  },
  {
    name: "a name that calls itself by Consul's DNS",
    ...call(db),
    url: `http://${db}.virtual.consul/`,
    from: db,
    stopsAt: 'destination',
    says: /to itself/,
    remedy: /Add (\S+) to (\S+) of .* dial localhost:(\d+)/,
    follow: ([, upstream, key]) => annotate(db, `${key}=${upstream}`),
    redial: (match) => `http://127.0.0.1:${match[3]}/`,
  },
  {
    name: 'a Service that is dialled directly, from a caller that lists its name',
    ...call(preview),
    from: lister,
    says: /Kubernetes picks the pod/,
  },
  {
    name: "a name in Consul's DNS",
    ...call(db),
    url: `http://${db}.virtual.consul/`,
    // The other instance is the held pod. The name's address entries do not count.
    says: /is Consul's address for db[^]*has 1 of 2 instances in rotation/,
  },
]);

// Some releases of Consul strip a route's prefix unasked. The permission then no longer matches, and the call is denied.
test('intentions are judged on the path that a route really sends', async () => {
  const route = { match: { http: { pathPrefix: '/public/moved' } }, destination: { serviceSubset: 'next' } };
  await apply('ServiceRouter', web, { routes: [route] });
  const readRoutes = () => inPod(client, 'wget', '-qO-', '127.0.0.1:19000/config_dump?resource=dynamic_route_configs');
  await eventually(async () => expect(await readRoutes()).toContain('/public/moved'), PATIENCE);
  const moved = call(web, 'public/moved/a');
  expect((await traced(moved)).arrives).toBe(await arrives(moved));
});
