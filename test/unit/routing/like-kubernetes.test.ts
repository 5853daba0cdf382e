import fc from 'fast-check';
import { expect, it } from 'vitest';
import { liveMembersOf, readMeshPod } from '../../../src/mesh/pods/mesh-pod.ts';
import { serviceFacts } from '../../../src/mesh/routing/cluster-facts.ts';
import { MeshIndex } from '../../../src/mesh/routing/mesh-index.ts';
import { DEFAULT_SETTINGS } from '../../../src/mesh/routing/name-settings.ts';
import { injectPod, podWith } from '../../support/injection.ts';
import { newLeader, type World } from './model-leader.ts';

const SEED = Number(process.env.SEED ?? 1);
const RUNS = Number(process.env.RUNS ?? 600);

// Few values of each kind, so that names, selectors and ports collide in most clusters.
const namespace = fc.constantFrom('live', 'live', 'trial');
const name = fc.constantFrom('web', 'web', 'api', 'shop');
const labels = fc.record({ app: fc.constantFrom('a', 'a', 'b'), track: fc.constantFrom('blue', 'green') });
const portNumber = fc.constantFrom(8080, 8080, 9090, 7000);
const portName = fc.constantFrom('http', 'admin');

const workloads = fc.record({
  namespace,
  labels,
  account: name,
  kind: fc.constantFrom('Deployment', 'Deployment', 'StatefulSet', 'Job'),
  ports: fc.uniqueArray(fc.record({ name: portName, containerPort: portNumber }), { selector: (port) => port.name }),
  isNativeSidecar: fc.boolean(),
  isOfEarlierRelease: fc.constantFrom(false, false, false, false, true),
  annotations: fc.constantFrom<any>(
    {},
    {},
    {},
    { 'connect-service-port': '9090' },
    { 'transparent-proxy-exclude-inbound-ports': '9090' },
    { 'kubernetes-service': 'web' },
  ),
});

const services = fc.record({
  namespace,
  name,
  selector: labels.chain(({ app, track }) => fc.constantFrom<any>({ app }, { app }, { track }, { app, track })),
  targets: fc.uniqueArray(fc.oneof(portNumber, portName), { minLength: 1, maxLength: 2 }),
  variant: fc.constantFrom('plain', 'plain', 'plain', 'plain', 'headless', 'ignored', 'node-local', 'dual-stack'),
});

const settings = fc.record({
  name,
  changed: fc.constantFrom<any>(
    {},
    { isHttp: true },
    { isPermissive: true },
    { chain: 'several-targets', routedFrom: '' },
  ),
});

/** A cluster's history. A Service of an earlier one's name is an edit of that, and keeps its addresses. */
const steps = fc.array(
  fc.oneof(
    { weight: 4, arbitrary: fc.record({ start: workloads }) },
    { weight: 4, arbitrary: fc.record({ apply: services }) },
    { weight: 1, arbitrary: fc.record({ configure: settings }) },
    { weight: 1, arbitrary: fc.record({ deleteService: fc.nat() }) },
    { weight: 1, arbitrary: fc.record({ deletePod: fc.nat() }) },
  ),
  { minLength: 4, maxLength: 12 },
);

function serviceObject({ namespace, name, selector, targets, variant }, step: number): any {
  return {
    step,
    metadata: {
      namespace,
      name,
      creationTimestamp: new Date(step * 1000),
      labels: variant === 'ignored' ? { 'consul.hashicorp.com/service-ignore': 'true' } : {},
    },
    spec: {
      selector,
      clusterIP: variant === 'headless' ? 'None' : `10.96.0.${step + 1}`,
      clusterIPs: variant === 'dual-stack' ? [`10.96.0.${step + 1}`, `fd00::${step + 1}`] : undefined,
      internalTrafficPolicy: variant === 'node-local' ? 'Local' : 'Cluster',
      ports: targets.map((targetPort, index) => ({ port: 80 + index, targetPort })),
    },
  };
}

function runningPod(workload, step: number, around: { acls: boolean; services: any[] }) {
  const { namespace, labels, account, kind, ports, isNativeSidecar, annotations } = workload;
  const spec = {
    serviceAccountName: account,
    containers: [{ name: 'app', ports: isNativeSidecar ? [] : ports }],
    initContainers: isNativeSidecar ? [{ name: 'front', restartPolicy: 'Always', ports }] : [],
  };
  const ownerReferences = [{ kind, name: `workload-${step}`, controller: true }];
  const metadata = { name: `pod-${step}`, uid: `uid-${step}`, namespace, labels, ownerReferences };
  const pod = injectPod(podWith(annotations, spec, metadata), {
    args: around.acls ? ['--acls'] : [],
    services: around.services.filter((service) => service.metadata.namespace === namespace),
  });
  const conditions = ['ContainersReady', 'consul-injector/registered'].map((type) => ({ type, status: 'True' }));
  return { ...pod, status: { podIP: `10.244.0.${step + 1}`, conditions } };
}

function selects({ metadata, spec }, pod): boolean {
  const hasLabels = Object.entries(spec.selector).every(([key, value]) => pod.metadata.labels[key] === value);
  return hasLabels && metadata.namespace === pod.metadata.namespace;
}

/** Kubernetes' own routing: the pod's port that a port of a Service leads to, if the Service sends to the pod at all. */
function kubernetesSends(service, { targetPort }, pod): number | undefined {
  if (!selects(service, pod)) return undefined;
  if (typeof targetPort === 'number') return targetPort;
  const ports = [...pod.spec.containers, ...pod.spec.initContainers].flatMap((container) => container.ports ?? []);
  return ports.find((port) => port.name === targetPort)?.containerPort;
}

const addressesOf = ({ spec }): string[] => spec.clusterIPs ?? (spec.clusterIP === 'None' ? [] : [spec.clusterIP]);

/** The ways in which a caller's Envoy would match the address: as virtual or as direct, and for which name. */
function matchesOf(ip: string, { catalog }: World) {
  const matches = [...catalog.values()].flatMap(({ entry: { TaggedAddresses, Address, Proxy } }) => [
    ...(TaggedAddresses?.virtual.Address === ip ? [`virtual ${Proxy.DestinationServiceName}`] : []),
    ...(Proxy.TransparentProxy?.DialedDirectly && Address === ip ? [`direct ${Proxy.DestinationServiceName}`] : []),
  ]);
  return [...new Set(matches)];
}

class LeaderStopped extends Error {}

/** Runs a history through admission and routing, and stops the leader at each of these writes. Gives each settled state. */
async function* settledStates(history: any[], acls: boolean, stopsAt: number[]) {
  const configured = new Map<string, object>();
  const objects = new Map<string, any>();
  const everyAddress = new Set<string>();
  let services: any[] = [];
  let writes = 0;
  const world: World = {
    index: new MeshIndex(),
    now: 0,
    pods: new Map(),
    catalog: new Map(),
    settingsOf: (name) => ({ ...DEFAULT_SETTINGS, ...configured.get(name) }),
    onWrite() {
      // Envoy refuses a whole listener that matches one address twice.
      for (const ip of everyAddress) expect(matchesOf(ip, world).length, ip).toBeLessThan(2);
      if (stopsAt.includes(++writes)) throw new LeaderStopped();
    },
  };
  const { index } = world;
  let leader = newLeader(world);
  for (const [step, { start, apply, configure, deleteService, deletePod }] of history.entries()) {
    const edited = services.find(
      ({ metadata }) => metadata.namespace === apply?.namespace && metadata.name === apply?.name,
    );
    const removed = edited ?? services[deleteService % services.length];
    const added = apply && serviceObject(apply, edited?.step ?? step);
    leader.outdate(index.setService(added && serviceFacts(added), removed && serviceFacts(removed)));
    services = [...services.filter((service) => service !== removed), ...(added ? [added] : [])];
    for (const ip of services.flatMap(addressesOf)) everyAddress.add(ip);
    if (configure) configured.set(configure.name, configure.changed);
    if (configure) leader.outdate([configure.name]);
    if (start) {
      const object = runningPod(start, step, { acls, services });
      const { pod } = readMeshPod(object) as any;
      pod.record.routesPorts = !start.isOfEarlierRelease;
      objects.set(pod.uid, object);
      world.pods.set(pod.uid, pod);
      leader.outdate(index.setPod(pod.uid, liveMembersOf(pod, acls)));
    }
    const gone = [...world.pods.keys()][deletePod % world.pods.size];
    if (gone) leader.outdate(index.setPod(gone, []));
    world.pods.delete(gone);
    world.now = step * 25_000;

    for (let before = -1, rounds = 0; before !== writes; rounds++) {
      expect(rounds, 'rounds until nothing is written').toBeLessThan(20);
      before = writes;
      await leader.reconcileAll([...configured.keys()]).catch((error) => {
        if (!(error instanceof LeaderStopped)) throw error;
        leader = newLeader(world);
      });
    }
    const proxies = [...world.pods.keys()].map((uid) => ({ pod: objects.get(uid), ...world.catalog.get(uid)! }));
    yield { world, services, proxies };
  }
}

/** The pod's port that a call to this port of the Service reaches, as its proxy is set up. */
function reachedPort(
  { routed: { placement, settings } },
  service,
  { port },
  target: number | undefined,
  isDirect: boolean,
) {
  if (!placement.otherPorts) return placement.port;
  if (!settings.isHttp) return isDirect ? target : placement.port;
  const byAuthority = placement.otherPorts.find((each) => each.service === service.metadata.name && each.port === port);
  return byAuthority?.target ?? placement.port;
}

const isWarnedOf = (service, { routed }) =>
  routed.placement.notices.some(
    ({ isWarning, services }) => isWarning && services.some(({ name }) => name === service.metadata.name),
  );

/** Judges the calls to one address, and gives a word for each verdict. */
function judge(service, ip: string, world: World, proxies: any[]): string[] {
  const [form, name] = matchesOf(ip, world)[0]?.split(' ') ?? [];
  const sentTo = proxies.filter(({ pod }) => service.spec.ports.some((port) => kubernetesSends(service, port, pod)));
  if (!form) {
    const isMeshed = ({ pod, routed }) =>
      routed.placement.services.some((each) => each.name === service.metadata.name) &&
      !routed.settings.isPermissive &&
      routed.placement.notices[0]?.code !== 'no-port' &&
      service.spec.ports.some((port) => {
        const target = kubernetesSends(service, port, pod);
        return (
          target &&
          `${target}` !== pod.metadata.annotations['consul.hashicorp.com/transparent-proxy-exclude-inbound-ports']
        );
      });
    const failing = sentTo.filter(isMeshed);
    if (failing.length > 0) expect(failing.some((proxy) => isWarnedOf(service, proxy))).toBe(true);
    return failing.length > 0 ? ['unserved'] : [];
  }
  const ofName = (form === 'direct' ? sentTo : proxies.filter(({ isPassing }) => isPassing)).filter(
    ({ routed }) => routed.name === name,
  );
  // A Service with no pods leads wherever the name's resolver says.
  if (!proxies.some(({ pod }) => selects(service, pod))) return ['resolved'];
  if (form === 'virtual') expect(service.spec.internalTrafficPolicy).toBe('Cluster');
  const counted = ofName.filter(
    ({ routed }) => form === 'virtual' || routed.placement.services.some((each) => each.name === service.metadata.name),
  );
  return counted.flatMap((proxy) => {
    const targets = service.spec.ports.map((port) => kubernetesSends(service, port, proxy.pod));
    const reached = service.spec.ports.map((port, n) =>
      reachedPort(proxy, service, port, targets[n], form === 'direct'),
    );
    // Kubernetes sends a pod no call for a named port that it lacks.
    const isRight = reached.every((port, n) => port === targets[n] || (form === 'direct' && !targets[n]));
    if (isRight || proxy.routed.placement.port === 0) return targets.length > 1 ? `${form} with several ports` : form;
    expect(targets, 'a call reaches a pod that the Service does not send to').toContain(proxy.routed.placement.port);
    expect(isWarnedOf(service, proxy), 'a call reaches the wrong port, with no warning').toBe(true);
    return 'warned';
  });
}

const stops = fc.array(fc.integer({ min: 1, max: 40 }), { maxLength: 8 });

it('each address reaches only pods and ports that Kubernetes would send it to, or is warned of, whenever the leader changes', async () => {
  const seen = Object.fromEntries(
    [
      'virtual',
      'direct',
      'virtual with several ports',
      'direct with several ports',
      'resolved',
      'unserved',
      'warned',
    ].map((verdict) => [verdict, 0]),
  );
  const property = fc.asyncProperty(steps, fc.boolean(), stops, async (history, acls, stopsAt) => {
    for await (const { world, services, proxies } of settledStates(history, acls, stopsAt)) {
      expect([...world.index.storedRoutes()].filter(({ phase }) => phase !== 'Settled')).toEqual([]);
      for (const service of services) {
        for (const verdict of addressesOf(service).flatMap((ip) => judge(service, ip, world, proxies))) seen[verdict]++;
      }
    }
  });
  await fc.assert(property, { seed: SEED, numRuns: RUNS });
  // A routing that served no address would also pass.
  expect(Math.min(...Object.values(seen)), JSON.stringify(seen)).toBeGreaterThan(3);
}, 120_000);

it('a change of leader changes no home and no address', async () => {
  const routesOver = async (history: any[], acls: boolean, stopsAt: number[]) => {
    const states = [];
    for await (const { world } of settledStates(history, acls, stopsAt)) {
      const routes = [...world.index.storedRoutes()].sort((a, b) => a.name.localeCompare(b.name));
      states.push(
        routes.map(({ name, home, addresses }) => [
          name,
          home,
          addresses.map(({ ip, form }) => `${ip} ${form}`).sort(),
        ]),
      );
    }
    return states;
  };
  const property = fc.asyncProperty(steps, fc.boolean(), stops, async (history, acls, stopsAt) => {
    expect(await routesOver(history, acls, stopsAt)).toEqual(await routesOver(history, acls, []));
  });
  await fc.assert(property, { seed: SEED, numRuns: RUNS / 3 });
}, 120_000);
