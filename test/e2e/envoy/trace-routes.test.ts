// Each verdict on an address entry, a second port or a call within a name, beside the real call.
import { beforeAll, expect } from 'vitest';
import { doctor } from '../../../src/cli/commands/doctor.ts';
import { explain } from '../../../src/cli/commands/explain.ts';
import { status } from '../../../src/cli/commands/status.ts';
import { resource } from '../../support/config-entries.ts';
import { eventually } from '../../support/eventually.ts';
import { laptopWithRoles, NAMING_THE_INJECTOR, openLaptop } from '../diagnosis/laptop.ts';
import { traceKit } from '../diagnosis/set-ups.ts';
import { cluster, fileNamespace, test } from '../harness/fixtures.ts';
import { PATIENCE } from '../harness/test-namespace.ts';
import { APP_PORT, account, pod, service } from '../harness/workloads.ts';

const namespace = await fileNamespace({ 'consul.hashicorp.com/transparent-proxy': 'true' });
const laptop = await openLaptop(cluster, NAMING_THE_INJECTOR);
const { inOrder, traced } = traceKit(namespace, laptop);
const [client, queue, site, store, replica, alias, vault] = [
  'client',
  'queue',
  'site',
  'store',
  'replica',
  'alias',
  'vault',
].map(namespace.unique);

/** Its second port answers with the pod's name and `-admin`. Its third listens only on loopback. */
const THREE_PORTS = {
  command: [
    'node',
    '-e',
    `const serve = (suffix, ...place) => http.createServer((_, response) => response.end(os.hostname() + suffix)).listen(...place);
    serve('', ${APP_PORT}); serve('-admin', 9090); serve('-admin', 9091, '127.0.0.1');`,
  ],
};
const withAdminPort = (name: string, targetPort = 9090) =>
  service(name, {
    ports: [
      { name: 'http', port: 80, targetPort: APP_PORT },
      { name: 'admin', port: 81, targetPort },
    ],
  });

const applyText = (text: string) => cluster.kubectl(['apply', `--namespace=${namespace.name}`, '--filename=-'], text);
const apply = (kind: string, name: string, spec: object) => applyText(JSON.stringify(resource(kind, name, spec)));
const allowAll = (name: string) =>
  apply('ServiceIntentions', name, { destination: { name }, sources: [{ name: '*', action: 'allow' }] });
const toAdmin = (name: string) => ({ from: client, url: `http://${name}:81/`, to: `${name}-admin` });

beforeAll(async () => {
  await Promise.all([
    ...[queue, site, store, alias, vault].map(allowAll),
    ...[site, alias].map((name) => apply('ServiceDefaults', name, { protocol: 'http' })),
    ...[queue, site].map((name) =>
      namespace.apply(account(name), withAdminPort(name), pod(name, { container: THREE_PORTS })),
    ),
    namespace.apply(service(alias), service(replica, { clusterIP: 'None' })),
    namespace.startPod(client),
    namespace.startPod(store),
    namespace.startPod(vault),
  ]);
  await namespace.apply(pod(replica, { spec: { serviceAccountName: store, hostname: replica, subdomain: replica } }));
  await Promise.all([queue, site, replica].map((name) => namespace.untilReady(name)));
});

inOrder('a tcp name with two ports', [
  {
    name: 'at its second port',
    ...toAdmin(queue),
    says: /Kubernetes picks the pod[^]*one of 1 instances[^]*listens on [\d.]+:9090/,
  },
  {
    name: 'at a port that its Service lacks',
    ...toAdmin(queue),
    url: `http://${queue}:82/`,
    stopsAt: 'destination',
    says: /has no TCP port 82/,
    remedy: /Dial port 80 or (81)/,
    redial: ([, port]) => `http://${queue}:${port}/`,
  },
  {
    name: 'at a port that listens only on loopback',
    ...toAdmin(queue),
    arrange: () => namespace.apply(withAdminPort(queue, 9091)),
    stopsAt: 'port',
    says: /listens on port 9091 only at 127.0.0.1/,
    remedy: /Have the app listen on all addresses/,
    follow: () => namespace.apply(withAdminPort(queue)),
  },
  {
    name: 'at its second port, with a failover',
    ...toAdmin(queue),
    arrange: () => apply('ServiceResolver', queue, { failover: { '*': { service: store } } }),
    stopsAt: 'destination',
    says: /any port of Service \S+ reach port 8080/,
    remedy: /Remove those targets/,
    follow: () => namespace.kubectl('delete', 'ServiceResolver', queue),
  },
]);

inOrder('an HTTP name with two ports', [
  { name: 'at its first port', from: client, url: `http://${site}/`, to: site, says: /127.0.0.1:8080 and speaks http/ },
  { name: 'at its second port', ...toAdmin(site), says: /stands for site-\w+\n[^]*:9090 and speaks http/ },
  {
    name: 'at a port that its Service lacks',
    ...toAdmin(site),
    url: `http://${site}:82/`,
    stopsAt: 'destination',
    says: /has no TCP port 82/,
    remedy: /Dial port 80 or (81)/,
    redial: ([, port]) => `http://${site}:${port}/`,
  },
  {
    name: 'behind a Service with no pods',
    from: client,
    url: `http://${alias}/`,
    to: site,
    stopsAt: 'instances',
    says: /has no pod behind port 80/,
    remedy: /Start its pods/,
    follow: () => apply('ServiceResolver', alias, { redirect: { service: site } }),
  },
]);

const admitting = (...ports: number[]) =>
  namespace.apply({
    apiVersion: 'networking.k8s.io/v1',
    kind: 'NetworkPolicy',
    metadata: { name: vault },
    spec: { podSelector: { matchLabels: { app: vault } }, ingress: [{ ports: ports.map((port) => ({ port })) }] },
  });
const toVault = { from: client, url: `http://${vault}/`, to: vault };

// For a port that a policy does not admit, trace would not say that the call arrives.
inOrder('a pod whose NetworkPolicy', [
  {
    name: "admits only the app's port",
    ...toVault,
    arrange: () => admitting(APP_PORT),
    says: /Kubernetes picks the pod/,
  },
  {
    name: "admits only the proxy's port",
    ...toVault,
    arrange: () => admitting(20000),
    says: /has 1 of 1 instances in rotation/,
  },
]);

inOrder('a call within a name', [
  {
    name: 'to its own Service, which only a wildcard allows',
    from: store,
    // The bare name is the pod's own host name.
    url: `http://${store}.${namespace.name}/`,
    to: store,
    stopsAt: 'intention',
    says: /no intention names store-\w+ as its own source/,
    remedy: /^# .*kubectl apply[^]*/,
    follow: ([manifest]) => applyText(manifest),
  },
  {
    name: 'to a replica',
    from: store,
    url: `http://${replica}.${replica}:${APP_PORT}/`,
    to: replica,
    says: /is dialled directly through the mesh, as store/,
  },
]);

test("with only the chart's roles, the commands say who routes each Service", async () => {
  const user = await laptopWithRoles(cluster, namespace, 'operator', ['ClusterRole', 'Role'], NAMING_THE_INJECTOR);
  const json = async (command, ...args: string[]) =>
    JSON.parse((await user(command, ...args, '-n', namespace.name, '-o=json')).stdout);
  await eventually(async () => {
    const routes = await json(status, '--routes');
    expect(Object.fromEntries(routes.map((each) => [each.service, `${each.routedBy} ${each.phase}`]))).toEqual({
      [alias]: 'consul Settled',
      [client]: 'consul Settled',
      [queue]: 'kubernetes Settled',
      [site]: 'consul Settled',
      [store]: 'consul Settled',
      [vault]: 'consul Settled',
    });
  }, PATIENCE);
  expect(await json(status, `pod/${replica}`)).toMatchObject([
    { held: 1, routes: [{ service: replica, routedBy: 'caller' }] },
  ]);
  expect(await json(explain, `pod/${queue}`)).toMatchObject([{ routes: [{ service: queue, routedBy: 'kubernetes' }] }]);
  expect((await traced(toAdmin(queue), user)).steps[1]).toMatchObject({ status: 'pass' });
  const report = await user(doctor, '--check=orphans', '--check=unserved-calls');
  expect(report.stdout).toMatch(/^\S+ +unserved-calls/m);
  expect(report.stdout).not.toContain(queue);
});
