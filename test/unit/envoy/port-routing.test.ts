import { describe, expect, it } from 'vitest';
import { catalogEntries } from '../../../src/mesh/catalog/entries.ts';
import { checkEntryName } from '../../../src/mesh/config-entries/name-rules.ts';
import { liveMembersOf, MeshPodReader } from '../../../src/mesh/pods/mesh-pod.ts';
import { serviceFacts } from '../../../src/mesh/routing/cluster-facts.ts';
import { MeshIndex } from '../../../src/mesh/routing/mesh-index.ts';
import { nameSettingsOf } from '../../../src/mesh/routing/name-settings.ts';
import { routeName } from '../../../src/mesh/routing/route.ts';
import { decideOn, injectPod, podWith, serviceNamed } from '../../support/injection.ts';

const POD_IP = '10.0.0.7';
const PEER_IP = '10.0.0.8';
const CLUSTER_IP = '10.96.0.20';
const HTTP = { 'service-defaults': { Protocol: 'http' } };
const CALLS_ITSELF = { 'service-intentions': { Sources: [{ Name: 'web', Action: 'allow' }] } };

const ports = [
  { port: 80, targetPort: 8080 },
  { port: 90, targetPort: 9090 },
];
const TWO_PORTS = serviceNamed('web', { clusterIP: CLUSTER_IP, ports });
const ONE_PORT = serviceNamed('web', { clusterIP: CLUSTER_IP, ports: ports.slice(0, 1) });

/** The proxy of a pod of `web` as it is registered, and the pod's notices. `entries` are keyed by Consul's kinds. */
function registered({
  entries = {} as any,
  annotations = {},
  services = [TWO_PORTS],
  podIP = POD_IP,
  args = [],
  hasPortRouter = false,
}) {
  const injected = injectPod(podWith(annotations), { services, args: ['--proxy=dataplane', ...args] });
  const metadata = { ...injected.metadata, namespace: 'shop', uid: 'uid-1' };
  const { pod } = new MeshPodReader().read({ ...injected, metadata, status: { podIP } }) as any;
  const index = new MeshIndex();
  for (const service of services) index.setService({ ...serviceFacts(service), namespace: 'shop' }, undefined);
  const members = liveMembersOf(pod, false);
  const settings = nameSettingsOf('web', entries);
  const question = { name: 'web', members, services: index, settings, stored: undefined, now: 0 };
  const placement = routeName({ ...question, sharedNames: 'named' }).placements.get(members[0])!;
  const ownAddresses = placement.ownClusterIps ? [...placement.ownClusterIps, PEER_IP] : [];
  const central = { proxyDefaults: entries['proxy-defaults'], serviceDefaults: entries['service-defaults'] };
  const [, { service }] = catalogEntries(pod, [
    { name: 'web', placement, ownAddresses, settings, central, hasPortRouter },
  ]);
  return { proxy: service.Proxy as any, notices: placement.notices.map(({ message }) => message) };
}

type Given = Parameters<typeof registered>[0];

const publicListener = (given: Given) => JSON.parse(registered(given).proxy.Config.envoy_public_listener_json);
const listenerOf = (proxy, upstream: string) =>
  JSON.parse(proxy.Upstreams.find((each) => each.DestinationName === upstream).Config.envoy_listener_json);
const clustersOf = ({ filter_chains }) =>
  filter_chains.map(({ filter_chain_match: match, filters }) => [
    match.destination_port ?? match.prefix_ranges[0].address_prefix,
    filters.at(-1).typed_config.cluster,
  ]);

it.for([{}, HTTP])('a pod with one port keeps what Consul sets up: %j', (entries) => {
  const { proxy } = registered({ entries, services: [ONE_PORT] });
  expect(proxy).toMatchObject({ LocalServiceAddress: '127.0.0.1', LocalServicePort: 8080 });
  expect([proxy.Config, proxy.Upstreams]).toEqual([undefined, undefined]);
});

describe("a tcp name's listener", () => {
  it("leads to the main port, closes the dataplane's metrics, and dials the rest at the pod's address", () => {
    const listener = publicListener({});
    expect(listener.name).toBe(`public_listener:${POD_IP}:20000`);
    expect(clustersOf(listener)).toEqual([
      [20101, 'consul_injector_closed_port'],
      [20000, 'local_app'],
      [8080, 'local_app'],
      [POD_IP, 'consul_injector_app'],
    ]);
    expect(listener.default_filter_chain).toBeUndefined();
  });

  it("gives a caller's proxy that already speaks HTTP the port that each request names", () => {
    const { filter_chains: chains } = publicListener({ hasPortRouter: true });
    const { filter_chain_match: match, filters } = chains.at(-2);
    expect(match).toEqual({ destination_port: 20000, application_protocols: ['http/1.1', 'h2'] });
    expect(filters[0].typed_config.route_config.virtual_hosts[0].routes.map(({ name }) => name)).toContain(
      `${POD_IP}:9090`,
    );
    expect(chains.toSpliced(-2, 1)).toEqual(publicListener({}).filter_chains);
  });

  it('stays the same when the Service gains a port', () => {
    const more = serviceNamed('web', { clusterIP: CLUSTER_IP, ports: [...ports, { port: 91, targetPort: 9091 }] });
    expect(publicListener({ services: [more] })).toEqual(publicListener({}));
  });

  it("has the pod's settings, then those of service-defaults, then those of proxy-defaults", () => {
    const Config = {
      bind_address: '0.0.0.0',
      bind_port: 21111,
      max_inbound_connections: 1,
      balance_inbound_connections: 'exact_balance',
    };
    const listener = publicListener({
      annotations: { 'proxy-config-map': '{"bind_port": "22000"}' },
      entries: { 'proxy-defaults': { Config }, 'service-defaults': { MaxInboundConnections: 50 } },
    });
    expect(listener).toMatchObject({
      address: { socket_address: { address: '0.0.0.0', port_value: 22000 } },
      connection_balance_config: { exact_balance: {} },
    });
    expect(clustersOf(listener)).toContainEqual([22000, 'local_app']);
    expect(listener.filter_chains.map(({ filters }) => filters[0].typed_config.max_connections)).toEqual(
      Array(5).fill(50),
    );
  });

  it.for([
    [{ Type: 'stderr', TextFormat: '%DURATION%' }, 'Stderr', { text_format_source: { inline_string: '%DURATION%\n' } }],
    [{ Type: 'file', Path: '/tmp/log', JSONFormat: '{"a": "b"}' }, 'File', { json_format: { a: 'b' } }],
    [{}, 'Stdout', { json_format: expect.objectContaining({ upstream_host: '%UPSTREAM_HOST%' }) }],
  ] as any[])('logs as proxy-defaults says: %j', ([logs, sink, log_format]) => {
    const listener = publicListener({ entries: { 'proxy-defaults': { AccessLogs: { Enabled: true, ...logs } } } });
    const logger = { '@type': expect.stringContaining(`${sink}AccessLog`), log_format, path: logs.Path };
    const holders = [listener, ...listener.filter_chains.map(({ filters }) => filters[0].typed_config)];
    for (const { access_log } of holders) expect(access_log.map((log) => log.typed_config)).toEqual([logger]);
  });

  it('has no log of its own with DisableListenerLogs', () => {
    const AccessLogs = { Enabled: true, DisableListenerLogs: true };
    expect(publicListener({ entries: { 'proxy-defaults': { AccessLogs } } }).access_log).toBeUndefined();
  });

  it('matches an IPv6 address whole', () => {
    const listener = publicListener({ podIP: 'fd00::7', args: ['--dual-stack'] });
    expect(listener.name).toBe('public_listener:[fd00::7]:20000');
    expect(listener.filter_chains.at(-1).filter_chain_match.prefix_ranges).toEqual([
      { address_prefix: 'fd00::7', prefix_len: 128 },
    ]);
  });

  it.for<[string, Given]>([
    ['permissive', { entries: { 'service-defaults': { MutualTLSMode: 'permissive' } } }],
    ['envoy_public_listener_json', { entries: { 'proxy-defaults': { Config: { envoy_public_listener_json: '{}' } } } }],
    ['envoy_local_cluster_json', { annotations: { 'proxy-config-map': '{"envoy_local_cluster_json": "{}"}' } }],
    ['--config-path', { annotations: { 'envoy-extra-args': '--config-path /own.json' } }],
  ])('gives way to %s, and a notice says so', ([cause, given]) => {
    const { proxy, notices } = registered(given);
    expect(proxy.Config?.envoy_public_listener_json).toBeUndefined();
    expect(notices).toEqual([expect.stringContaining(cause)]);
  });

  it('is never given to a pod that sets an HTTP protocol for itself', () => {
    const { proxy } = registered({ annotations: { 'proxy-config-map': '{"protocol": "http"}' } });
    expect(proxy.Config).toEqual({ protocol: 'http' });
  });
});

describe("an HTTP name's port router", () => {
  const routerOf = (given: Given) => listenerOf(registered(given).proxy, 'consul-injector-ports');

  /** The address that a request goes to, or the status with which it is refused. */
  function outcome(router, authority: string) {
    const [{ routes }] = router.default_filter_chain.filters[0].typed_config.route_config.virtual_hosts;
    const route = routes.find(({ match: { headers } }) => {
      const regex = headers?.[0].string_match.safe_regex.regex.replace('(?i)', '') ?? '.*';
      return new RegExp(`^${regex}$`, 'i').test(authority);
    });
    return route.name ?? route.direct_response.status;
  }

  const services = [
    TWO_PORTS,
    serviceNamed('web-admin', { clusterIP: '10.96.0.21', ports: [{ port: 80, targetPort: 9091 }] }),
    serviceNamed('webs', { clusterIP: 'None', ports: [{ port: 1, targetPort: 9092 }] }),
  ];

  it.for([
    ['web', '127.0.0.1:8080'],
    ['web:80', '127.0.0.1:8080'],
    ['web:90', `${POD_IP}:9090`],
    ['WEB.shop:90', `${POD_IP}:9090`],
    ['web.shop.svc.example.org.:90', `${POD_IP}:9090`],
    [`${CLUSTER_IP}:90`, `${POD_IP}:9090`],
    ['web-admin', `${POD_IP}:9091`],
    ['web-1.webs.shop:9092', `${POD_IP}:9092`],
    [`${POD_IP}:9092`, `${POD_IP}:9092`],
    ['web:9090', 502],
    ['web:19000', 502],
    [`${POD_IP}:19000`, 502],
    ['web.other:90', '127.0.0.1:8080'],
    ['10x96.0.20:90', '127.0.0.1:8080'],
    ['localhost:90', '127.0.0.1:8080'],
  ] as const)('sends %s to %s', ([authority, expected]) => {
    expect(outcome(routerOf({ entries: HTTP, services }), authority)).toBe(expected);
  });

  it("takes the app's port, and leaves Consul's listener alone", () => {
    const { proxy } = registered({ entries: HTTP });
    expect(proxy).toMatchObject({ LocalServiceAddress: '127.0.0.1', LocalServicePort: 20770 });
    expect(proxy.Config).toBeUndefined();
  });

  it('leaves nothing at its port if Consul ignores it', () => {
    const [upstream] = registered({ entries: HTTP }).proxy.Upstreams;
    expect(upstream.LocalBindPort).toBeUndefined();
  });

  it("is closed to other hosts where it must listen on the pod's address", () => {
    const router = routerOf({ entries: HTTP, annotations: { 'consul-injector/app-address': 'pod' } });
    expect(router.address.socket_address.address).toBe(POD_IP);
    expect(router.filter_chains).toEqual([{ filter_chain_match: { source_type: 'EXTERNAL' }, filters: [] }]);
    expect(outcome(router, 'web')).toBe(`${POD_IP}:8080`);
  });

  it("takes the app's address in permissive mode, and passes exposed ports on", () => {
    const Expose = { Paths: [8080, 9102, 9102].map((LocalPathPort) => ({ LocalPathPort })) };
    const entries = { 'service-defaults': { Protocol: 'http', MutualTLSMode: 'permissive', Expose } };
    expect(registered({ entries }).proxy).toMatchObject({ LocalServiceAddress: '127.0.0.77', LocalServicePort: 8080 });
    expect(clustersOf(routerOf({ entries }))).toEqual([[9102, 'consul_injector_app']]);
  });
});

describe('calls within a name', () => {
  const ownListener = (given: Given) => listenerOf(registered(given).proxy, 'consul-injector-passthrough');

  it("get mTLS at the name's addresses, and all else passes through", () => {
    const listener = ownListener({ entries: CALLS_ITSELF });
    expect(clustersOf(listener)).toEqual([
      [CLUSTER_IP, 'consul_injector_own_name'],
      [PEER_IP, 'consul_injector_own_name'],
    ]);
    expect(listener.default_filter_chain.filters[0].typed_config.cluster).toBe('consul_injector_outside');
  });

  it('get none at a port that leads to an excluded one', () => {
    const annotations = { 'transparent-proxy-exclude-inbound-ports': '9000:9999' };
    expect(clustersOf(ownListener({ entries: CALLS_ITSELF, annotations }))[0]).toEqual([90, 'consul_injector_outside']);
  });

  it("go through Consul's own upstream where the name has a resolver", () => {
    const given = { entries: { ...CALLS_ITSELF, ...HTTP, 'service-resolver': { RequestTimeout: '1m' } } };
    expect(clustersOf(ownListener(given))).toEqual([[CLUSTER_IP, 'consul_injector_own_upstream']]);
    expect(registered(given).proxy.Upstreams.find((to) => to.DestinationName === 'web').Config).toBeUndefined();
    expect(registered(given).notices).toEqual([]);
  });

  it('are warned of where such a name is dialled directly', () => {
    const { notices } = registered({ entries: { ...CALLS_ITSELF, 'service-resolver': { ConnectTimeout: '1s' } } });
    expect(notices).toEqual([expect.stringContaining('the name has a resolver')]);
  });

  it('are left to an upstream that the pod lists', () => {
    const { proxy } = registered({ entries: CALLS_ITSELF, annotations: { 'connect-service-upstreams': 'web:1234' } });
    expect(proxy.Upstreams).toEqual([{ DestinationType: 'service', DestinationName: 'web', LocalBindPort: 1234 }]);
  });
});

it.for(['consul-injector-ports', 'Consul-Injector-Passthrough'])('no pod or config entry may be named %s', (name) => {
  const { problems } = decideOn(podWith({ 'connect-service': name }));
  expect(problems).toContainEqual(expect.objectContaining({ message: expect.stringContaining('is kept for') }));
  expect(() => checkEntryName({ isAboutService: true } as any, name)).toThrow('is kept for');
});
