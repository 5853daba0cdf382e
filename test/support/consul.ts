import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { createAuthority } from './authority.ts';
import type { ControlPlane } from './control-plane.ts';
import { type Daemon, freePort, retryOnTakenPort, startDaemon } from './daemon.ts';
import { programPath } from './programs.ts';
import { bodyOf, rawRequest } from './raw-request.ts';

interface ConsulOptions {
  /** They listen on 127.0.0.1, 127.0.0.2 and so on, all on the same ports. */
  servers?: number;
  /** Default deny. `true` also sets up the management token `token`; `unbootstrapped` leaves that to the test. */
  acls?: boolean | 'unbootstrapped';
  /** HTTPS only, with a certificate for the addresses, `localhost` and `server.dc1.consul`. */
  tls?: boolean;
  /** How many servers start at once. With fewer than all, nothing waits for a leader. */
  started?: number;
  /** More agent configuration, which wins over ours. */
  config?: object;
}

export type Consul = Awaited<ReturnType<typeof startConsul>>;
export type ConsulAgent = Consul['servers'][number];

export async function consulVersion(program = programPath('consul')) {
  const { stdout } = await promisify(execFile)(program, ['version']);
  const [version, major, minor] = /(\d+)\.(\d+)\.\d+/.exec(stdout) ?? [];
  const atLeast = (wantedMajor: number, wantedMinor: number) =>
    Number(major) > wantedMajor || (Number(major) === wantedMajor && Number(minor) >= wantedMinor);
  return { version, atLeast };
}

/** Real Consul servers on loopback, with Connect on. */
export function startConsul(options: ConsulOptions = {}) {
  return retryOnTakenPort(async () => {
    const consul = await prepare(options);
    const started = consul.servers.slice(0, options.started);
    try {
      await Promise.all(started.map((server) => server.start()));
      if (started.length === consul.servers.length) await consul.ready();
      return consul;
    } catch (error) {
      await consul.stop();
      throw error;
    }
  });
}

async function prepare({ servers: count = 1, acls = false, tls = false, config = {} }: ConsulOptions) {
  const dir = await mkdtemp(join(tmpdir(), 'consul-'));
  const save = async (name: string, content: string) => {
    await writeFile(join(dir, name), content, { mode: 0o600 });
    return join(dir, name);
  };
  const { version, atLeast } = await consulVersion();
  const hosts = Array.from({ length: count }, (_, index) => `127.0.0.${index + 1}`);
  const [port, raftPort, gossipPort] = [await freePort(), await freePort(), await freePort()];
  const token = acls === true ? randomUUID() : '';
  const authority = tls ? await createAuthority() : undefined;
  const pair = await authority?.issue([...hosts, 'localhost', 'server.dc1.consul']);
  const caFile = authority && (await save('ca.crt', authority.caPem));
  const tlsFiles = pair && { cert_file: await save('tls.crt', pair.cert), key_file: await save('tls.key', pair.key) };
  const shared = {
    datacenter: 'dc1',
    primary_datacenter: 'dc1',
    disable_update_check: true,
    disable_host_node_id: true,
    retry_join: hosts.map((host) => `${host}:${gossipPort}`),
    retry_interval: '1s',
    performance: { raft_multiplier: 1 },
    connect: { enabled: true },
    // On a busy machine a handshake can take longer than the default 5 s.
    limits: { http_max_conns_per_client: 10_000, https_handshake_timeout: '2m', rpc_handshake_timeout: '2m' },
    ports: {
      http: tls ? -1 : port,
      https: tls ? port : -1,
      server: raftPort,
      serf_lan: gossipPort,
      serf_wan: -1,
      dns: -1,
      grpc: -1,
      ...(atLeast(1, 14) && { grpc_tls: -1 }),
    },
    ...(tlsFiles && (atLeast(1, 12) ? { tls: { https: tlsFiles } } : tlsFiles)),
    ...(acls && { acl: { enabled: true, default_policy: 'deny', enable_token_persistence: true } }),
  };
  const tokens = token && { [atLeast(1, 11) ? 'initial_management' : 'master']: token, agent: token };
  const serverConfig = { server: true, bootstrap_expect: count, ...(tokens && { acl: { tokens } }) };

  function agent(name: string, host: string, own: object) {
    const url = `${tls ? 'https' : 'http'}://${host}:${port}`;
    // Not `client_addr`, which some builds widen from 127.0.0.1 to all interfaces on a server.
    const addresses = { http: host, https: host, dns: host, grpc: host };
    const place = { node_name: name, bind_addr: host, addresses, data_dir: join(dir, name) };
    const runs: Daemon[] = [];
    const request = (method: string, path: string, body?: unknown, as: { token?: string } = {}) =>
      rawRequest(method, url + path, { body, ca: authority?.caPem, headers: { 'x-consul-token': as.token ?? token } });
    const stop = async (signal?: NodeJS.Signals) => runs.at(-1)?.stop(signal);
    const until = (check: () => unknown) => (runs.at(-1) as Daemon).until(check);
    /** Resolves once the agent listens, which may be before there is a leader. */
    async function start(extra: object = {}) {
      const layers = [shared, place, own, config, extra];
      const files = await Promise.all(layers.map((layer, n) => save(`${name}-${n}.json`, JSON.stringify(layer))));
      const daemon = startDaemon(programPath('consul'), ['agent', ...files.map((file) => `-config-file=${file}`)]);
      runs.push(daemon);
      await until(() => {
        if (!/Consul agent running/.test(daemon.logs())) throw new Error(`${name} is not running`);
      });
    }
    return {
      name,
      host,
      url,
      dataDir: place.data_dir,
      request,
      ok: (...args: Parameters<typeof request>) => bodyOf(`${args[0]} ${args[1]}`, request(...args)),
      start,
      stop,
      until,
      restart: () => stop().then(() => start()),
      /** SIGSTOP makes a server that accepts connections and never answers; SIGCONT brings it back. */
      signal: (signal: NodeJS.Signals) => runs.at(-1)?.child.kill(signal),
      pid: () => runs.at(-1)!.child.pid!,
      logs: () => runs.map((run) => run.logs()).join(''),
    };
  }

  const servers = hosts.map((host, index) => agent(`server-${index}`, host, serverConfig));
  const agents = [...servers];
  const [first] = servers;
  return {
    servers,
    version,
    atLeast,
    dir,
    port,
    token,
    caFile,
    caPem: authority?.caPem,
    url: first.url,
    request: first.request,
    ok: first.ok,
    logs: () => agents.map((each) => each.logs()).join(''),
    /** Waits until every server knows the leader and, where it can be asked, is in the catalog and serves ACLs. */
    async ready() {
      for (const server of servers) {
        await server.until(async () => {
          if (!(await server.ok('GET', '/v1/status/leader'))) throw new Error('no leader');
          if (acls === 'unbootstrapped') return;
          if (acls) await server.ok('GET', '/v1/acl/token/self');
          const listed = await server.ok('GET', '/v1/catalog/service/consul');
          if (listed.length < count) throw new Error('not every server is in the catalog');
        });
      }
    },
    /** Starts a client agent, which has no agent token. */
    async addClient(name: string) {
      const client = agent(name, `127.0.0.${agents.length + 1}`, {});
      agents.push(client);
      await client.start();
      return client;
    },
    /** Lets each service account of that cluster but `default` log in as the service of its name. Gives the name. */
    async addAuthMethod(cluster: ControlPlane, name = `consul-injector-${cluster.clusterId.slice(0, 8)}`) {
      const reviewer = await cluster.accountToken('default', 'token-reviewer');
      await cluster.grant('default', 'token-reviewer', [
        { apiGroups: ['authentication.k8s.io'], resources: ['tokenreviews'], verbs: ['create'] },
        { apiGroups: [''], resources: ['serviceaccounts'], verbs: ['get'] },
      ]);
      await first.ok('PUT', '/v1/acl/auth-method', {
        Name: name,
        Type: 'kubernetes',
        Config: { Host: cluster.url, CACert: cluster.caPem, ServiceAccountJWT: reviewer },
      });
      await first.ok('PUT', '/v1/acl/binding-rule', {
        AuthMethod: name,
        BindType: 'service',
        BindName: '${serviceaccount.name}',
        Selector: 'serviceaccount.name!=default',
      });
      return name;
    },
    async stop() {
      await Promise.all(agents.map((each) => each.stop()));
      await rm(dir, { recursive: true, force: true });
    },
  };
}
