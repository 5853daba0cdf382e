import { randomUUID } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { MANAGED_BY, META } from '../../src/mesh/keys.ts';
import { RELAY_SERVER_NAME } from '../../src/mesh/pods/consul-relay.ts';
import { makeRelayCertificate } from '../../src/pod/consul-relay/certificate.ts';
import { startConsulRelay } from '../../src/pod/consul-relay/relay.ts';
import type { ConsulRelaySettings } from '../../src/pod/consul-relay/settings.ts';
import { systemClock } from '../../src/runtime/clock.ts';
import { type Consul, type ConsulAgent, startConsul } from './consul.ts';
import { freePort, startDaemon } from './daemon.ts';
import { eventually } from './eventually.ts';
import { rawRequest } from './raw-request.ts';

const { CONSUL_BIN, DATAPLANE_BIN = '', ENVOY_BIN = '' } = process.env;
export const hasDefaultPath = Boolean(CONSUL_BIN && DATAPLANE_BIN && ENVOY_BIN);

const NODE = { Node: 'node-0', Address: '127.0.0.1', NodeMeta: { [META.managedBy]: MANAGED_BY } };
const SERVER_NAME = 'server.dc1.consul';

/** Servers with ACLs, TLS and gRPC, and with Consul's default Raft timing, which is the slowest that users run. */
export async function startGrpcServers(servers: number, config: object = {}) {
  const grpcPort = await freePort();
  const consul = await startConsul({ servers, acls: true, tls: true, started: 0 });
  const files = { cert_file: join(consul.dir, 'tls.crt'), key_file: join(consul.dir, 'tls.key') };
  const start = (server: ConsulAgent) =>
    server.start({
      ports: { grpc_tls: grpcPort },
      addresses: { grpc_tls: server.host },
      tls: { grpc: files },
      performance: { raft_multiplier: 5 },
      ...config,
    });
  await Promise.all(consul.servers.map(start));
  await consul.ready();
  const { Member } = await consul.ok('GET', '/v1/agent/self');
  const relaySettings = async (more: Partial<ConsulRelaySettings> = {}): Promise<ConsulRelaySettings> => ({
    listen: { host: '127.0.0.1', port: await freePort() },
    certificate: makeRelayCertificate(),
    addresses: consul.servers.map(({ url }) => url),
    grpcPort,
    tls: { caBundle: () => consul.caPem, tlsServerName: SERVER_NAME },
    skipServerWatch: false,
    consulNode: NODE.Node,
    ...more,
  });
  return { ...consul, grpcPort, raftPort: Member.Tags.port, gossipPort: Member.Port, start, relaySettings };
}

export type GrpcServers = Awaited<ReturnType<typeof startGrpcServers>>;

export async function leaderOf(consul: Consul, asked = consul.servers[0]) {
  const address: string = await asked.ok('GET', '/v1/status/leader');
  return consul.servers.find(({ host }) => address.startsWith(`${host}:`));
}

/** Moves the one instance of `backend`, which every proxy has as an upstream. Gives the port to look for. */
export async function moveBackend(through: Pick<ConsulAgent, 'ok'>) {
  const Port = await freePort();
  const Proxy = { DestinationServiceName: 'backend' };
  const Service = { Kind: 'connect-proxy', Service: 'backend-sidecar-proxy', Port, Proxy };
  const Check = { Name: 'ready', Status: 'passing', ServiceID: Service.Service, Output: randomUUID() };
  await through.ok('PUT', '/v1/catalog/register', { ...NODE, Service, Check });
  return Port;
}

/** Registers a proxy, and gives its token. */
async function register(consul: Consul, name: string) {
  const Upstreams = [{ DestinationName: 'backend', LocalBindPort: await freePort() }];
  const Proxy = { DestinationServiceName: name, Upstreams };
  const Service = { Kind: 'connect-proxy', Service: `${name}-sidecar-proxy`, Port: await freePort(), Proxy };
  await consul.ok('PUT', '/v1/catalog/register', { ...NODE, Service: { ...Service, Address: NODE.Address } });
  const token = await consul.ok('PUT', '/v1/acl/token', { ServiceIdentities: [{ ServiceName: name }] });
  return token.SecretID as string;
}

/** A real dataplane and Envoy. With no `relay` the dataplane dials the servers itself. */
export async function startProxy(consul: GrpcServers, name: string, relay?: ConsulRelaySettings) {
  const [adminPort, dnsPort, folder] = [await freePort(), await freePort(), await mkdtemp(join(tmpdir(), 'proxy-'))];
  const log: Record<string, any>[] = [];
  const note = (fields: object, msg: string) => void log.push({ ...fields, msg, at: Date.now() });
  const stop = new AbortController();
  const logger = { debug: note, info: note, warn: note, error: note };
  if (relay) await startConsulRelay(relay, { clock: systemClock, logger }, stop.signal);
  const relayCertificate = join(folder, 'relay.pem');
  if (relay) await writeFile(relayCertificate, relay.certificate.cert);
  const connection = relay
    ? [
        '-addresses=127.0.0.1',
        `-grpc-port=${relay.listen.port}`,
        `-ca-certs=${relayCertificate}`,
        `-tls-server-name=${RELAY_SERVER_NAME}`,
        '-server-watch-disabled=true',
      ]
    : [
        `-addresses=exec=echo ${consul.servers.map(({ host }) => host).join(' ')}`,
        `-grpc-port=${consul.grpcPort}`,
        `-ca-certs=${consul.caFile}`,
        `-tls-server-name=${SERVER_NAME}`,
      ];
  const dataplane = startDaemon(
    DATAPLANE_BIN,
    [
      ...connection,
      '-credential-type=static',
      `-static-token=${await register(consul, name)}`,
      `-proxy-id=${name}-sidecar-proxy`,
      `-proxy-node-name=${NODE.Node}`,
      `-envoy-executable-path=${ENVOY_BIN}`,
      `-envoy-admin-bind-port=${adminPort}`,
      `-consul-dns-bind-port=${dnsPort}`,
      `-graceful-port=${await freePort()}`,
      '-envoy-concurrency=1',
      '-telemetry-use-central-config=false',
    ],
    { TMPDIR: folder },
  );
  const admin = async (path: string) => (await rawRequest('GET', `http://127.0.0.1:${adminPort}${path}`)).body;
  const knows = async (port: number) => String(await admin('/clusters')).includes(`:${port}::`);
  return {
    log,
    dnsPort,
    dataplane,
    admin,
    knows,
    untilKnows: (port: number) =>
      eventually(
        async () => {
          if (await knows(port).catch(() => false)) return;
          throw new Error(`${name} has not heard\n${JSON.stringify(log, null, 1)}\n${dataplane.logs().slice(-3000)}`);
        },
        { timeout: 90_000 },
      ),
    /** The server that the relay last connected to. */
    server: () => {
      const connected = log.findLast(({ msg }) => msg === 'connected to Consul');
      return consul.servers.find(({ host }) => new RegExp(`${host}(:\\d+|\\))$`).test(connected?.server));
    },
    async stop() {
      // SIGKILL would leave Envoy behind.
      await dataplane.stop('SIGTERM');
      stop.abort();
      await rm(folder, { recursive: true, force: true });
    },
  };
}

export type Proxy = Awaited<ReturnType<typeof startProxy>>;
