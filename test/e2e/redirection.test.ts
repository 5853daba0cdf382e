// The rules, the DNS forwarder and the probe relay in real pods, with listeners that only name themselves standing where Envoy would.
import { afterAll, beforeAll, describe } from 'vitest';
import { eventually } from '../support/eventually.ts';
import { rawRequest } from '../support/raw-request.ts';
import { clusteredSet, formCluster, headlessService } from './compatibility/clustered-set.ts';
import { loadProgramsImage } from './compatibility/image.ts';
import { CONTROL_PORT, idleContainer, probedPod, RELAYED_PROBES, requireVerdicts } from './compatibility/probed-pod.ts';
import { APP_IMAGE, NODE_IP } from './harness/addresses.ts';
import { OUTSIDE_DNS } from './harness/cluster-files.ts';
import { signalContainer } from './harness/consul-faults.ts';
import { cluster, fileNamespace, test } from './harness/fixtures.ts';
import {
  admissionOnlyValues,
  installRelease,
  OTHER_RELEASE_LABEL,
  RELEASE_NAMESPACE,
  untilInjecting,
} from './harness/installation.ts';
import { entriesAs, NO_ENTRIES } from './harness/mesh-consul.ts';
import { PATIENCE } from './harness/test-namespace.ts';
import { tunnelAgent } from './harness/tunnel.ts';
import { APP_PORT, account, pod as plainPod, service } from './harness/workloads.ts';
import { PRIVILEGED_INIT, RESTRICTED, restricted, rulesOf } from './node-agent/agent.ts';

const [INBOUND, OUTBOUND] = ['inbound listener', 'outbound listener'];
const RELAY_PORT = 20700;
const EXCLUDE = 'consul.hashicorp.com/transparent-proxy-exclude';
const EXCLUDED_USER = 1234;
/** Prints each process's proportional set size. A `sleep` may end meanwhile. */
/** The image's pages are left out, as a node's pods share them. */
const OWN_MEMORY = 'grep --no-messages ^Pss_Anon: /proc/[0-9]*/smaps_rollup || true';

const handedOver = { [OTHER_RELEASE_LABEL]: 'redirection' };
const namespace = await fileNamespace({ ...handedOver, [PRIVILEGED_INIT]: 'true' });
/** Only its pod is left to the node agent. */
const guarded = await fileNamespace({ ...handedOver, ...RESTRICTED });
const release = `redirecting-${namespace.name}`;
const name = namespace.unique('web');

let image: Awaited<ReturnType<typeof loadProgramsImage>>;
/** The same app with the same probes, in the mesh and outside it. */
let meshed: any, outsider: any;
/** Two more addresses of the outsider. Only the second is excluded. */
let serviceIp: string, excludedIp: string;
/** It has the meshed pod's exclusions, and no privilege. */
let served: any;
let clustered: ReturnType<typeof formCluster>;

const hostsOf = ({ status }) => ({ IPv4: status.podIPs[0].ip, IPv6: `[${status.podIPs[1].ip}]` });
const wget = (url: string) => ['wget', '-qO-', url];
const whoAnswers = (url: string, container = 'app', from = meshed) =>
  namespace.kubectl('exec', from.metadata.name, `--container=${container}`, '--', ...wget(url));

/** As glibc resolves it in the meshed app. */
function addressOf(host: string, resolverOptions = '') {
  const script = 'dns.promises.lookup(process.argv[1], 4).then(({ address }) => process.stdout.write(address))';
  return namespace.exec(meshed, 'env', `RES_OPTIONS=${resolverOptions}`, 'node', '-e', script, host);
}

/** A second release admits this file's pods. The shared one's controller registers them. */
async function installRedirectingRelease() {
  await installRelease(cluster, release, {
    ...(await admissionOnlyValues(cluster, handedOver)),
    proxy: { kind: 'dataplane', image: { registry: '', repository: image.repository, tag: image.tag } },
    nodeAgent: { enabled: true, resources: { requests: { cpu: '10m' } } },
  });
  await untilInjecting(cluster, namespace.name);
}

async function startOutsider() {
  const annotations = { 'consul.hashicorp.com/connect-inject': 'false' };
  await namespace.apply(account('outsider'), await probedPod('outsider', image.name, RELAYED_PROBES, { annotations }));
  serviceIp = (await namespace.apply(service('outsider'))).spec.clusterIP;
  excludedIp = (await namespace.apply(service('excluded', { selector: { app: 'outsider' } }))).spec.clusterIP;
  outsider = await namespace.untilReady('outsider');
}

const exclusions = () => ({
  [`${EXCLUDE}-inbound-ports`]: `${CONTROL_PORT}`,
  [`${EXCLUDE}-outbound-ports`]: `${CONTROL_PORT}-8089`,
  [`${EXCLUDE}-outbound-cidrs`]: `${excludedIp}/32,${outsider.status.podIPs[1].ip}/128`,
  [`${EXCLUDE}-uids`]: `${EXCLUDED_USER}`,
});

async function startServed() {
  const servedName = guarded.unique('served');
  await guarded.apply(account(servedName), restricted(plainPod(servedName, { annotations: exclusions() })));
  served = await guarded.untilReady(servedName);
}

async function startMeshed() {
  const fetching = (container: string) => ({
    name: container,
    image: APP_IMAGE,
    command: wget(`http://${outsider.status.podIP}:${APP_PORT}/`),
  });
  const pod = await probedPod(name, image.name, RELAYED_PROBES, {
    annotations: {
      ...exclusions(),
      'consul-injector/init-before': 'secrets',
    },
    spec: {
      initContainers: [fetching('secrets'), fetching('migration')],
      dnsConfig: { searches: ['example.test'] },
    },
  });
  pod.spec.containers.push(idleContainer('exempt', { securityContext: { runAsUser: EXCLUDED_USER } }));
  await namespace.apply(account(name), service(name), pod);
  meshed = await namespace.untilReady(name);
}

beforeAll(async () => {
  image = await loadProgramsImage(cluster, namespace.name);
  await Promise.all([installRedirectingRelease(), startOutsider()]);
  clustered = formCluster(namespace, namespace.unique('db'), image.name);
  // Its test meets a failure.
  clustered.catch(() => {});
  await Promise.all([startMeshed(), startServed()]);
});

afterAll(() => cluster.helm(['uninstall', release, `--namespace=${RELEASE_NAMESPACE}`, '--ignore-not-found']));

describe.concurrent('under redirection', () => {
  test.for(['IPv4', 'IPv6'])('inbound %s goes to the proxy, but for excluded ports', async (family, { expect }) => {
    const host = hostsOf(meshed)[family];
    expect(await whoAnswers(`http://${host}:${APP_PORT}/`, 'app', outsider)).toBe(INBOUND);
    expect(await whoAnswers(`http://${host}:${CONTROL_PORT}/`, 'app', outsider)).toBe(name);
  });

  test('outbound IPv4 goes to the proxy, but for excluded ports, addresses and users', async ({ expect }) => {
    const host = hostsOf(outsider).IPv4;
    expect(await whoAnswers(`http://${host}:${APP_PORT}/`)).toBe(OUTBOUND);
    expect(await whoAnswers(`http://${serviceIp}/`)).toBe(OUTBOUND);
    expect(await whoAnswers(`http://${host}:${CONTROL_PORT}/`)).toBe('outsider');
    expect(await eventually(() => whoAnswers(`http://${excludedIp}/`), PATIENCE)).toBe('outsider');
    expect(await whoAnswers(`http://${host}:${APP_PORT}/`, 'exempt')).toBe('outsider');
  });

  test('outbound IPv6 goes to the proxy, but for excluded ports, addresses and users', async ({ expect }) => {
    // The outsider's own address is excluded, so another pod is called. Its proxy answers those who get past ours.
    const [{ pod }] = await clustered;
    const url = `http://${hostsOf(pod).IPv6}:${APP_PORT}/`;
    expect(await whoAnswers(url)).toBe(OUTBOUND);
    expect(await whoAnswers(`http://${hostsOf(pod).IPv6}:${CONTROL_PORT}/`)).toBe(INBOUND);
    expect(await whoAnswers(`http://${hostsOf(outsider).IPv6}:${APP_PORT}/`)).toBe('outsider');
    expect(await whoAnswers(url, 'exempt')).toBe(INBOUND);
  });

  test('kubectl describe says that the proxy takes no IPv6, with either kind of init', async ({ expect }) => {
    const notice = /Message: +Outbound TCP over IPv6 is refused/;
    expect(await namespace.kubectl('describe', 'pod', name)).toMatch(notice);
    expect(await guarded.kubectl('describe', 'pod', served.metadata.name)).toMatch(notice);
  });

  test.for(['127.0.0.1', '[::1]'])('%s is left alone', async (host, { expect }) => {
    expect(await whoAnswers(`http://${host}:${APP_PORT}/`)).toBe(name);
  });

  test.for(['', 'use-vc'])(
    "only Consul's names are asked of the proxy, with options '%s'",
    async (options, { expect }) => {
      expect(await addressOf('db.virtual.consul', options)).toBe('240.0.0.1');
      expect(await addressOf('outsider', options)).toBe(serviceIp);
      expect(await addressOf(OUTSIDE_DNS.name, options)).toBe(OUTSIDE_DNS.address);
    },
  );

  test("the app's query reaches the forwarder from a port that our own containers have just used", async ({
    expect,
  }) => {
    // Sends a query for db.consul from a fixed port, and prints the reply's code.
    const script = `const socket = dgram.createSocket('udp4', (reply) => { console.log(reply[3] & 15); process.exit(); });
      const query = Buffer.from('00010100000100000000000002646206636f6e73756c0000010001', 'hex');
      socket.bind(4053, () => socket.send(query, 53, '${NODE_IP}'))`;
    const codeIn = (container: string) =>
      namespace.kubectl('exec', name, `--container=${container}`, '--', 'node', '-e', script);
    const [found, noSuchName] = ['0\n', '3\n'];
    expect([await codeIn('consul-lifecycle'), await codeIn('app'), await codeIn('consul-lifecycle')]).toEqual([
      noSuchName,
      found,
      noSuchName,
    ]);
  });

  test('a query that the proxy leaves unanswered gets a failure, not silence', async ({ expect }) => {
    const script = "dns.resolve4('silent.consul', ({ code }) => process.stdout.write(code))";
    expect(await namespace.exec(meshed, 'node', '-e', script)).toBe('ESERVFAIL');
  });

  test('without a gRPC probe, the lifecycle container keeps no more memory than it requests', async ({ expect }) => {
    const { resources } = served.spec.initContainers.find((container) => container.name === 'consul-lifecycle');
    expect(resources.requests.memory).toBe('24Mi');
    const inContainer = ['exec', served.metadata.name, '--container=consul-lifecycle', '--'];
    // The process gives back what its start took only after some seconds.
    await eventually(async () => {
      const sizes = await guarded.kubectl(...inContainer, 'sh', '-c', OWN_MEMORY);
      const kibibytes = [...sizes.matchAll(/(\d+) kB/g)].reduce((sum, [, size]) => sum + Number(size), 0);
      expect(kibibytes).toBeGreaterThan(0);
      expect(kibibytes).toBeLessThan(24 * 1024);
    }, PATIENCE);
  });

  test("the pod keeps its own search domains, after the cluster's", async ({ expect }) => {
    expect(await namespace.exec(meshed, 'cat', '/etc/resolv.conf')).toContain(
      `search ${namespace.name}.svc.cluster.local svc.cluster.local cluster.local example.test`,
    );
  });

  test('an init container runs once the proxy is ready, or before any redirection if named', async ({ expect }) => {
    expect(await namespace.kubectl('logs', name, '--container=migration')).toBe(OUTBOUND);
    expect(await namespace.kubectl('logs', name, '--container=secrets')).toBe('outsider');
    expect(meshed.status.initContainerStatuses.filter(({ restartCount }) => restartCount > 0)).toEqual([]);
  });

  test("the Service's address is the virtual address in Consul", async ({ consul, expect }) => {
    const { spec } = await cluster.ok('GET', `/api/v1/namespaces/${namespace.name}/services/${name}`);
    await eventually(async () => {
      const [proxy] = await consul.ok('GET', `/v1/catalog/connect/${name}`);
      expect(proxy.ServiceTaggedAddresses.virtual).toEqual({ Address: spec.clusterIP, Port: 80 });
    }, PATIENCE);
  });

  test('the probe port gives a caller from outside a verdict and nothing of the app', async ({ expect }) => {
    const agent = tunnelAgent(cluster.folder);
    const ask = async (method: string, path: string) => {
      const { status, body } = await rawRequest(method, `http://${meshed.status.podIP}:${RELAY_PORT}${path}`, {
        agent,
      });
      return { status, body };
    };
    expect(await ask('GET', '/0')).toEqual({ status: 200, body: '' });
    expect(await ask('POST', '/0')).toEqual({ status: 404, body: '' });
    for (const path of ['/', '/metrics', '/0/metrics', '/0?path=/metrics', '/9']) {
      expect(await ask('GET', path), path).toEqual({ status: 404, body: '' });
    }
  });

  test('applying a StatefulSet with a headless Service warns that its replicas cannot dial each other', async ({
    expect,
  }) => {
    const unprepared = namespace.unique('unprepared');
    await namespace.apply(account(unprepared), headlessService(unprepared));
    const path = `/apis/apps/v1/namespaces/${namespace.name}/statefulsets?dryRun=All`;
    await eventually(async () => {
      const { headers } = await cluster.request('POST', path, clusteredSet(unprepared, image.name, {}));
      expect(headers.warning).toContain(`headless Service ${unprepared}-peers lets replicas find each other`);
    }, PATIENCE);
  });

  test('with their peer port excluded, three replicas find each other before they are ready', async ({
    consul,
    expect,
  }) => {
    const replicas = await clustered;
    for (const { pod, members } of replicas) {
      expect(members).toEqual(replicas.map((replica) => replica.pod.metadata.name));
      expect((await cluster.get(`http://${pod.status.podIP}:${APP_PORT}/`)).body).toBe(INBOUND);
      await consul.untilEntries(pod, entriesAs(namespace.unique('db')));
    }
  });
});

describe.concurrent('with the node agent, in a restricted namespace', () => {
  test('a pod has the rules that the privileged init sets, and the one for the proof', async ({ expect }) => {
    const [byAgent, byInit] = await Promise.all([rulesOf(cluster, served), rulesOf(cluster, meshed)]);
    const isProof = (rule: string) => rule.includes('--dport 20760');
    expect(byAgent.filter((rule) => !isProof(rule))).toEqual(byInit);
    expect(byAgent.filter(isProof)).toHaveLength(2);
    expect((await rulesOf(cluster)).filter((rule) => rule.includes('CONSUL'))).toEqual([]);
  });

  test('init has proved the rules of both families, and traffic goes by them', async ({ expect }) => {
    const log = await guarded.kubectl('logs', served.metadata.name, '--container=consul-connect-inject-init');
    expect(log).toMatch(/waiting for the node agent.*IPv4.*proved.*IPv6.*proved.*ready for the proxy/s);
    for (const host of Object.values(hostsOf(served))) {
      expect(await whoAnswers(`http://${host}:${APP_PORT}/`, 'app', outsider)).toBe(INBOUND);
    }
    expect(await guarded.exec(served, ...wget(`http://${serviceIp}/`))).toBe(OUTBOUND);
    expect(
      await guarded.exec(served, 'node', '-e', "dns.lookup('db.virtual.consul', 4, (_, ip) => console.log(ip))"),
    ).toBe('240.0.0.1\n');
  });
});

// These come last and in order: one takes the app down for a while, and the other deletes it.
test("HTTP, HTTPS, TCP and gRPC probes give the verdicts that the kubelet's own do", async ({ expect }) => {
  const ports = meshed.spec.containers.flatMap(({ readinessProbe }) => readinessProbe?.httpGet.port ?? []);
  expect(ports).toEqual(Object.keys(RELAYED_PROBES).map(() => RELAY_PORT));
  await Promise.all([meshed, outsider].map((pod) => requireVerdicts(namespace, pod, RELAYED_PROBES)));
});

test('the hook reaches Consul once the proxy has gone', async ({ consul, expect }) => {
  const log = await namespace.followLog(meshed, 'consul-lifecycle');
  // A frozen app keeps the proxy running. On a busy machine the proxy could otherwise end before the hook first looks.
  const running = await namespace.getPod(meshed.metadata.name);
  await signalContainer(cluster, running, 'app', 'SIGSTOP');
  const thawOnceHookWaits = async () => {
    const path = `/api/v1/namespaces/${namespace.name}/pods/${meshed.metadata.name}/log?container=consul-lifecycle`;
    await eventually(async () => expect(await cluster.ok('GET', path)).toContain('waiting for the proxy'), PATIENCE);
    await signalContainer(cluster, running, 'app', 'SIGCONT');
  };
  await Promise.all([namespace.deletePod(meshed), thawOnceHookWaits()]);
  expect(await log.whole).toMatch(/out of rotation.*waiting for the proxy to stop.*deregistered/s);
  expect(await log.whole).not.toContain('the controller will');
  await consul.untilEntries(meshed, NO_ENTRIES);
});
