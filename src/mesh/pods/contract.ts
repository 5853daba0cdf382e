/** The names, files, variables and ports that the webhook, the programs inside a pod and the proxy must agree on. */

/** The program that runs inside pods, on the PATH of our image. Its commands are `idle`, `init` and `pre-stop`. */
export const POD_PROGRAM = 'consul-injector-pod';
/** Init runs the program with this command and a `RulesRequest` as JSON, for the node agent to find. */
export const REQUEST_COMMAND = 'request-rules';

export const LIFECYCLE_CONTAINER = 'consul-lifecycle';
export const INIT_CONTAINER = 'consul-connect-inject-init';

export type ProxyKind = 'dataplane' | 'builtin';
export const PROXY_CONTAINER: Record<ProxyKind, string> = { dataplane: 'consul-dataplane', builtin: 'consul-proxy' };

/** The memory volume, writable in all our containers, which run as different users. */
export const DATA_DIR = '/consul/connect-inject';
/** The volume's root has the sticky bit, so files that another user must replace are in this folder. */
const STATE_DIR = `${DATA_DIR}/state`;
/** The projected volume, in the lifecycle container. */
export const POD_INFO_DIR = '/consul/pod';

/** `index` is a service's position in the pod, from 0. */
export const POD_FILES = {
  caBundle: `${DATA_DIR}/consul-ca.pem`,
  proxyId: (index: number): string => `${DATA_DIR}/proxyid${index === 0 ? '' : `-${index}`}`,
  /** Empty with ACLs off. */
  token: (index: number): string => `${STATE_DIR}/acl-token-${index}`,
  /** The dataplane's `-config-file`: its server address, node name, proxy id and token. It is a named pipe. */
  dataplaneConfig: (index: number): string => `${STATE_DIR}/dataplane-${index}.json`,
  /** The dataplane's `-ca-certs`: the certificate of the pod's own relay to Consul. */
  relayCertificate: `${STATE_DIR}/relay.pem`,
  /** Envoy's `--config-path`: what we add to the dataplane's bootstrap configuration. */
  envoyConfig: (index: number): string => `${STATE_DIR}/envoy-${index}.json`,
  /** Envoy's listener for calls within the pod's name, which only Envoy dials. */
  ownNameSocket: `${DATA_DIR}/own-name.sock`,
  /** Where Envoy sends those calls if Consul routes them. */
  ownUpstreamSocket: `${DATA_DIR}/own-upstream.sock`,
  /** The builtin proxy's liveness probe removes this file and fails, which restarts it. */
  restartRequest: (index: number): string => `${STATE_DIR}/restart-proxy-${index}`,
  /** The builtin proxies wait for this file. Its folder is emptied when the lifecycle container starts. */
  builtinMayStart: `${DATA_DIR}/run/joined`,
  accountToken: `${POD_INFO_DIR}/token`,
  /** The value of the token-lost annotation. */
  tokenLostMark: `${POD_INFO_DIR}/token-lost`,
} as const;

export const POD_ENV = {
  /** Lifecycle and init: an `InitConfig` as JSON. */
  config: 'CONSUL_INJECTOR_INIT',
  /** Lifecycle: the PEM bundle that Consul's servers are checked against. */
  caBundle: 'CONSUL_CACERT_PEM',
  /** Lifecycle and init, from the downward API. `podIps` is comma-separated. */
  podName: 'POD_NAME',
  podNamespace: 'POD_NAMESPACE',
  podUid: 'POD_UID',
  podIps: 'POD_IPS',
  nodeName: 'NODE_NAME',
  /** Lifecycle: Go durations, except the retries. They are variables so that `kubectl describe` shows them. */
  preStopTimeout: 'CONSUL_INJECTOR_PRESTOP_TIMEOUT',
  preStopAttemptTimeout: 'CONSUL_INJECTOR_PRESTOP_ATTEMPT_TIMEOUT',
  preStopRetries: 'CONSUL_INJECTOR_PRESTOP_RETRIES',
  gracePeriod: 'CONSUL_INJECTOR_GRACE_PERIOD',
  /** Lifecycle, only where a probe needs it: a `ProbeRelayConfig` as JSON. */
  probeRelay: 'CONSUL_INJECTOR_PROBE_RELAY',
  /** Set by the launcher: the descriptor of the socket that it holds for the probe relay. Empty if the port was taken. */
  probeSocket: 'CONSUL_INJECTOR_PROBE_SOCKET',
  /** Lifecycle, only with Consul DNS: a `DnsForwarderConfig` as JSON. */
  dnsForwarder: 'CONSUL_INJECTOR_DNS_FORWARDER',
} as const;

/** `inbound`, `envoyAdmin` and `envoyReady` are for a pod's first service. Each further service takes the next port. */
export const PORTS = {
  inbound: 20000,
  envoyAdmin: 19000,
  envoyReady: 21000,
  outbound: 15001,
  dns: 8600,
  dataplaneMetrics: 20101,
  probeRelay: 20700,
  /** The dataplanes reach Consul's gRPC port through this one. */
  consulRelay: 20750,
  /** The DNS forwarder for the pod's first nameserver. Each further nameserver's takes the next port. */
  dnsForwarder: 20751,
  /** With the node agent, init dials the first of these on loopback, and the rules lead it to the second. */
  proofDialed: 20760,
  proofListener: 20761,
  /** In the pod of an HTTP name with several ports, the listener that picks the app's port. */
  portRouter: 20770,
} as const;

/** By address family. The rules lead the proxy's connections to this address, whatever their port, to the port router. */
export const PORT_ROUTER_ALIAS = { 4: '127.0.0.77', 6: '100::77' } as const;

/** Resolvers read no more than this from resolv.conf, and the kubelet writes no more. */
export const MAX_NAMESERVERS = 3;

/** Of addresses and of ports. It bounds the rules that a pod can ask the node agent for. */
export const MAX_CONSUL_SERVERS = 32;

export type Loopback = '127.0.0.1' | '::1';

export interface InitService {
  /** The service's name in Consul. */
  name: string;
  /** It has one instance, which is its own proxy. */
  isGateway?: true;
  /** The service account that logs in with ACLs, if its name is not `name`. */
  account?: string;
  /** The token file of that service account, if it is not the pod's own. Such a token is not bound to a pod. */
  accountTokenFile?: string;
  /** A request to this URL stops the dataplane, and the kubelet then restarts it. */
  shutdownUrl?: string;
  /** With the dataplane. If it `waitsAtShutdown`, it stays after its SIGTERM until the preStop hook stops Envoy. */
  envoy?: { adminUrl: string; waitsAtShutdown: boolean };
}

export interface Redirection {
  proxyUid: number;
  /** The lifecycle container's user and group. Init runs as root with that group. Neither is redirected. */
  lifecycleUid: number;
  lifecycleGid: number;
  /**
   * `forwarder` sends queries for the pod's nameservers to the DNS forwarder. `true` comes from pods that an earlier
   * release injected, whose first nameserver is the loopback address, and sends those queries to the dataplane.
   */
  dns: 'forwarder' | boolean;
  /** A port, or a range as `first:last`. */
  excludeInboundPorts: string[];
  excludeOutboundPorts: string[];
  /** Addresses or CIDRs of either family. */
  excludeOutboundCidrs: string[];
  /** A user id, or a range as `first-last`. */
  excludeUids: string[];
  /** The node agent sets the rules, and init only waits for them. */
  byNodeAgent?: true;
}

/** The proxy's ports, which Consul's configuration can move or add to. */
export interface ProxyPorts {
  inbound: number;
  outbound: number;
  /** Callers reach these directly: the listeners for stats and for exposed paths. */
  exposed: number[];
}

/** The servers to which the pod may have a connection before its rules are set, and their HTTP and gRPC ports. */
export interface ConsulServers {
  ips: string[];
  ports: number[];
}

/** What only init knows of a pod's rules. The node agent takes the rest from the pod's spec, which cannot be edited. */
export interface RulesRequest {
  v: 1;
  podUid: string;
  /** Those of the pod's resolv.conf that the DNS forwarder stands in for. */
  nameservers: string[];
  proxyPorts: ProxyPorts;
  consulServers?: ConsulServers | undefined;
}

export interface InitConfig {
  /** Empty in a manifest that was injected with no cluster and has not passed admission. */
  clusterId: string;
  /** URLs. A name may resolve to several servers. */
  consulAddresses: string[];
  tlsServerName?: string;
  /** Absent with ACLs off. */
  authMethod?: string;
  proxy: ProxyKind;
  loopback: Loopback;
  services: InitService[];
  /** How long init waits for the pod to log in and be registered. */
  timeoutMs: number;
  /** How long init then waits for the proxies. Absent in an earlier release's pod, whose init comes before them. */
  proxyTimeoutMs?: number;
  /** After that time init logs the cause and waits on, because its failure would fail the pod for good. */
  outwaitsProxy?: boolean;
  /** With the dataplane: the relay's own port, and how it reaches Consul. */
  consulRelay?: { port: number; grpcPort: number; skipServerWatch?: boolean };
  /** Given to init, with transparent proxy. */
  redirection?: Redirection;
}

/** A probe that the probe relay makes from inside the pod. It tells the kubelet only whether the probe passed. */
export type RelayedProbe = { port: number; timeoutSeconds: number } & (
  | { kind: 'tcp' }
  | { kind: 'grpc'; service?: string }
  | { kind: 'http' | 'https'; path: string; headers?: { name: string; value: string }[] }
);

/** The relay listens on `PORTS.probeRelay`; `GET /<n>` makes the probe at position n. */
export interface ProbeRelayConfig {
  loopback: Loopback;
  probes: RelayedProbe[];
}

export interface DnsForwarderConfig {
  /** Where the dataplane listens. */
  loopback: Loopback;
  /** Names in these domains go to Consul, and no others do. */
  domains: string[];
}
