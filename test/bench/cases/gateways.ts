import { openCluster } from '../../e2e/harness/cluster.ts';
import { startCluster } from '../../e2e/harness/cluster-process.ts';
import { SMALL_GATEWAY } from '../../e2e/harness/gateways.ts';
import { buildInjectorImage, loadInjectorImage } from '../../e2e/harness/injector-image.ts';
import { RELEASE_NAMESPACE } from '../../e2e/harness/installation.ts';
import { installClusterPrograms, installDebianPackages, requireRoot } from '../../e2e/harness/prerequisites.ts';
import { openServers } from '../../e2e/harness/servers.ts';
import { loadTestImages } from '../../e2e/harness/test-images.ts';
import { createTestNamespace, PATIENCE } from '../../e2e/harness/test-namespace.ts';
import { installPeer, linkClusters } from '../../e2e/harness/two-clusters.ts';
import { provideVolumes } from '../../e2e/harness/volumes.ts';
import { APP_PORT } from '../../e2e/harness/workloads.ts';
import { eventually } from '../../support/eventually.ts';
import type { BenchCase, Figure } from '../case.ts';
import { SERVER, startCaller } from '../pods/kept-calls.ts';
import { percentile } from '../process-usage.ts';

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 6);
const CALLS_A_ROUND = 500;
const CONNECTIONS = 16;
const CONSUL = 'consul.hashicorp.com/';

/** Calls on kept connections for a second, after half a second to warm up, and prints the answers a second. */
const FLOOD = `
  const [url, agent, from] = [process.argv[1], new http.Agent({ keepAlive: true }), performance.now() + 500];
  const call = () => new Promise((resolve, reject) => http.get(url, { agent }, (response) =>
    response.statusCode === 200 ? response.resume().on('end', resolve) : reject(new Error('status ' + response.statusCode))
  ).on('error', reject));
  let answers = 0;
  Promise.all(Array.from({ length: ${CONNECTIONS} }, async () => {
    while (performance.now() < from + 1000) await call().then(() => (answers += performance.now() >= from));
  })).then(() => { console.log(answers * 1000 / (performance.now() - from)); process.exit(0); });`;

const PATHS = [
  { what: 'direct', url: 'http://127.0.0.1:1234/' },
  { what: "a peer's mesh gateway", url: 'http://127.0.0.1:1235/' },
  { what: 'a terminating gateway', url: 'http://127.0.0.1:1236/' },
  { what: 'an ingress gateway', url: `http://consul-ingress-gateway.${RELEASE_NAMESPACE}:8080/` },
];

type Side = Awaited<ReturnType<typeof install>>;

async function install(cluster: ReturnType<typeof openCluster>, imageId: string, side: 0 | 1, values: object) {
  const [image] = await Promise.all([
    loadInjectorImage(cluster, imageId),
    loadTestImages(cluster),
    provideVolumes(cluster),
  ]);
  const meshGateway = { enabled: true, ...SMALL_GATEWAY };
  await installPeer(cluster, image, side, { global: { peering: { enabled: true } }, meshGateway, ...values });
  const [consul, namespace] = await Promise.all([openServers(cluster), createTestNamespace(cluster)]);
  const write = (entry: object) => consul.ok('PUT', '/v1/config', entry);
  await write({ Kind: 'mesh', Peering: { PeerThroughMeshGateways: true } });
  const allow = (Name: string, ...sources: object[]) =>
    write({ Kind: 'service-intentions', Name, Sources: sources.map((source) => ({ ...source, Action: 'allow' })) });
  return { cluster, consul, namespace, write, allow };
}

/** Every path ends at the same kind of app, and begins in the caller's pod, which this gives. */
async function connect(own: Side, peer: Side) {
  const container = { command: ['node', '-e', SERVER] };
  const upstreams = 'api:1234,remote.svc.peer.peer:1235,outside:1236';
  const [caller, plain] = await Promise.all([
    own.namespace.startPod('caller', {
      annotations: { [`${CONSUL}connect-service-upstreams`]: upstreams, [`${CONSUL}transparent-proxy`]: 'false' },
    }),
    own.namespace.startPod('plain', { container, annotations: { [`${CONSUL}connect-inject`]: 'false' } }),
    own.namespace.startPod('api', { container }),
    peer.namespace.startPod('remote', { container }),
  ]);
  const outside = { Service: 'outside', Port: APP_PORT };
  await own.consul.ok('PUT', '/v1/catalog/register', {
    Node: 'outside',
    Address: plain.status.podIP,
    Service: outside,
  });
  await own.cluster.apply({
    apiVersion: 'consul.hashicorp.com/v1alpha1',
    kind: 'TerminatingGateway',
    metadata: { name: 'terminating-gateway', namespace: RELEASE_NAMESPACE },
    spec: { services: [{ name: 'outside' }] },
  });
  const Listeners = [{ Port: 8080, Protocol: 'tcp', Services: [{ Name: 'api' }] }];
  await own.write({ Kind: 'ingress-gateway', Name: 'ingress-gateway', Listeners });
  await own.allow('api', { Name: 'caller' }, { Name: 'ingress-gateway' });
  await own.allow('outside', { Name: 'caller' });
  await eventually(async () => {
    const { PeeringToken } = await peer.consul.ok('POST', '/v1/peering/token', { PeerName: 'own' });
    await own.consul.ok('POST', '/v1/peering/establish', { PeerName: 'peer', PeeringToken });
  }, PATIENCE);
  const Services = [{ Name: 'remote', Consumers: [{ Peer: 'own' }] }];
  await peer.write({ Kind: 'exported-services', Name: 'default', Services });
  await peer.allow('remote', { Name: 'caller', Peer: 'own' });
  return caller;
}

async function measure(own: Side, peer: Side): Promise<Figure[]> {
  const caller = await connect(own, peer);
  const paths = PATHS.map((path) => ({
    ...path,
    ...startCaller(own.cluster, caller, { url: path.url, port: APP_PORT, isHttp: false }),
    micros: [] as number[],
    rates: [] as number[],
  }));
  await Promise.all(paths.map((path) => path.time(2 * CALLS_A_ROUND)));
  for (let round = 0; round < ROUNDS; round++) {
    for (const path of round % 2 ? paths.toReversed() : paths) {
      path.micros.push(...(await path.time(CALLS_A_ROUND)));
      path.rates.push(Number(await own.namespace.exec(caller, 'node', '-e', FLOOD, path.url)));
    }
  }
  for (const path of paths) path.stop();
  const [direct, ...gateways] = paths;
  const measures = [
    { name: 'median', unit: 'µs', of: (path: typeof direct) => percentile(path.micros, 0.5) },
    { name: '99th percentile', unit: 'µs', of: (path: typeof direct) => percentile(path.micros, 0.99) },
    {
      name: `${CONNECTIONS} connections`,
      unit: 'requests/s',
      of: (path: typeof direct) => percentile(path.rates, 0.5),
    },
  ];
  return gateways.flatMap((path) =>
    measures.map(({ name, unit, of }) => ({
      what: `through ${path.what}, ${name}`,
      ours: of(path),
      unit,
      beside: { what: 'a direct call in the mesh', value: of(direct) },
    })),
  );
}

async function run() {
  requireRoot();
  await Promise.all([installClusterPrograms(), installDebianPackages()]);
  const [imageId, ...running] = await Promise.all([buildInjectorImage(), startCluster(), startCluster()]);
  try {
    const [own, peer] = running.map(({ folder }) => openCluster(folder));
    await linkClusters(own, peer);
    const gateway = { enabled: true, defaults: SMALL_GATEWAY };
    const sides = await Promise.all([
      install(own, imageId, 0, { ingressGateways: gateway, terminatingGateways: gateway }),
      install(peer, imageId, 1, {}),
    ]);
    return await measure(...sides);
  } finally {
    await Promise.all(running.map(({ stop }) => stop()));
  }
}

export default { name: 'gateways', onRequest: true, run } satisfies BenchCase;
