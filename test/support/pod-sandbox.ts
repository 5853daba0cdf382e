import { execFile, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, existsSync, mkdirSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import {
  CHECK_NAME,
  CHECK_TYPE,
  checkId,
  consulNodeName,
  PROXY_SUFFIX,
  proxyId,
  serviceId,
} from '../../src/mesh/catalog/names.ts';
import { DATA_DIR, type InitConfig, POD_ENV, POD_FILES, POD_INFO_DIR } from '../../src/mesh/pods/contract.ts';
import { OWN_FILES, ROOT_ENV } from '../../src/pod/volume/pod-volume.ts';
import type { Consul } from './consul.ts';
import type { ControlPlane } from './control-plane.ts';
import { freePort } from './daemon.ts';
import { eventually } from './eventually.ts';

export const LAUNCHER = fileURLToPath(new URL('../../dist/consul-injector-pod', import.meta.url));

const waiterFor = (who: string, logs: () => string) => (text: string) =>
  eventually(() => {
    if (!logs().includes(text)) throw new Error(`${who} has not logged "${text}": ${logs()}`);
  });

/** A folder that stands for a pod's volumes, and the built launcher run inside it. */
export function podFolder(parent = tmpdir(), env: Record<string, string> = {}) {
  const root = mkdtempSync(join(parent, 'pod-'));
  for (const dir of [DATA_DIR, POD_INFO_DIR, '/dev']) mkdirSync(root + dir, { recursive: true });
  const read = (file: string) => (existsSync(root + file) ? readFileSync(root + file, 'utf8') : undefined);
  const running = new Set<() => Promise<unknown>>();
  /** `command` is the launcher's arguments, and `wrapper` runs the launcher. */
  function start(command: string, more: Record<string, string> = {}, wrapper: string[] = []) {
    const log = `/${randomUUID()}.log`;
    const output = openSync(root + log, 'a');
    const [program, ...args] = [...wrapper, LAUNCHER, ...command.split(' ')];
    const child = spawn(program, args, {
      env: { PATH: process.env.PATH, [ROOT_ENV]: root, ...env, ...more },
      stdio: ['ignore', output, output],
    });
    closeSync(output);
    const logs = () => read(log) ?? '';
    const done = once(child, 'exit').then(([status]) => ({ status: status as number | null, logs: logs() }));
    const stop = (signal: NodeJS.Signals = 'SIGTERM') => {
      child.kill(signal);
      return done;
    };
    running.add(stop);
    return { child, done, logs, logged: waiterFor(command, logs), stop };
  }
  let lifecycle: ReturnType<typeof start> | undefined;
  const residentPid = () => Number(read(OWN_FILES.pid) ?? Number.NaN);
  /** Starts the lifecycle container, in place of one that runs, and waits for its process. */
  async function startLifecycle(more: Record<string, string> = {}, wrapper: string[] = [], dataplanes = 0) {
    await lifecycle?.stop();
    rmSync(root + OWN_FILES.pid, { force: true });
    const started = (lifecycle = start(dataplanes ? `idle ${dataplanes}` : 'idle', more, wrapper));
    await eventually(
      () => {
        if (!residentPid()) throw new Error(`the resident process is not up: ${started.logs()}`);
      },
      { interval: 10 },
    );
    return started;
  }
  /** Its `logs` are what the lifecycle container logs from now on. */
  function startHook() {
    const before = lifecycle?.logs().length;
    const logs = () => lifecycle?.logs().slice(before) ?? '';
    const hook = start('pre-stop');
    return {
      ...hook,
      done: hook.done.then(({ status }) => ({ status, logs: logs() })),
      logged: waiterFor('the hook', logs),
    };
  }
  return {
    root,
    read,
    write: (file: string, text: string) => writeFileSync(root + file, text),
    start,
    startLifecycle,
    residentPid,
    lifecycle: () => lifecycle,
    startHook,
    runHook: () => startHook().done,
    run: (command: string, more?: Record<string, string>) => start(command, more).done,
    terminationMessage: () => read(OWN_FILES.terminationLog),
    stop: () => Promise.all([...running].map((stop) => stop())),
  };
}

export interface SandboxOptions {
  consul: Consul;
  /** With ACLs, where the pod and its accounts are made. */
  cluster?: ControlPlane;
  /** The first is also the pod's service account. */
  services?: string[];
  node?: string;
  config?: Partial<InitConfig>;
  env?: Record<string, string>;
  /** Runs the relay to Consul, which a dataplane needs to get its config. Its own calls would confuse most tests. */
  withRelay?: boolean;
}

export type PodSandbox = Awaited<ReturnType<typeof podSandbox>>;

async function createPod(cluster: ControlPlane, name: string, account: string): Promise<string> {
  await cluster.createAccount('default', account);
  const spec = { serviceAccountName: account, containers: [{ name: 'app', image: 'app' }] };
  return (await cluster.ok('POST', '/api/v1/namespaces/default/pods', { metadata: { name }, spec })).metadata.uid;
}

/** A pod with no kubelet and no controller: the test plays both. */
export async function podSandbox({
  consul,
  cluster,
  services: names = ['web'],
  node,
  config,
  env,
  withRelay,
}: SandboxOptions) {
  const name = `pod-${randomUUID().slice(0, 8)}`;
  const uid = cluster ? await createPod(cluster, name, names[0]) : randomUUID();
  const identity = { clusterId: cluster?.clusterId ?? randomUUID(), namespace: 'default', name, uid };
  const nodeName = node ?? `node-${name}`;
  const consulNode = consulNodeName(nodeName, identity.clusterId);
  const proxyPorts = await Promise.all(names.map(() => freePort()));
  const services = names.map((service, index) => ({
    name: service,
    ...(index > 0 && { accountTokenFile: `${POD_INFO_DIR}/token-${service}` }),
    ...(config?.proxy !== 'builtin' && { shutdownUrl: `http://127.0.0.1:${proxyPorts[index]}/graceful_shutdown` }),
  }));
  const initConfig: InitConfig = {
    clusterId: identity.clusterId,
    consulAddresses: [consul.url],
    proxy: 'dataplane',
    loopback: '127.0.0.1',
    services,
    timeoutMs: 150_000,
    proxyTimeoutMs: 150_000,
    ...(withRelay && { consulRelay: { port: await freePort(), grpcPort: await freePort() } }),
    ...config,
  };
  const configured = (changes: Partial<InitConfig>) => ({
    [POD_ENV.config]: JSON.stringify({ ...initConfig, ...changes }),
  });
  const initEnv = {
    ...configured({}),
    ...(consul.caPem && { [POD_ENV.caBundle]: consul.caPem }),
    [POD_ENV.podName]: name,
    [POD_ENV.podNamespace]: identity.namespace,
    [POD_ENV.podUid]: uid,
    [POD_ENV.podIps]: '127.0.0.1',
    [POD_ENV.nodeName]: nodeName,
  };
  const folder = podFolder(consul.dir, {
    [POD_ENV.gracePeriod]: '170s',
    [POD_ENV.preStopTimeout]: '60s',
    [POD_ENV.preStopAttemptTimeout]: '20s',
    ...env,
  });
  for (const [index, { name: account, accountTokenFile }] of cluster ? services.entries() : []) {
    const jwt = await cluster.accountToken('default', account, index === 0 ? identity : undefined);
    folder.write(accountTokenFile ?? POD_FILES.accountToken, jwt);
  }
  const entries = names.flatMap((service, index) => [
    { ID: serviceId(identity, service), Service: service, Port: 8080 },
    {
      ID: proxyId(identity, service),
      Service: service + PROXY_SUFFIX,
      Kind: 'connect-proxy',
      Port: proxyPorts[index],
      Proxy: { DestinationServiceName: service },
    },
  ]);
  async function register(which = entries) {
    for (const Service of which) {
      const Check = {
        CheckID: checkId(identity, Service.ID),
        Name: CHECK_NAME,
        Type: CHECK_TYPE,
        ServiceID: Service.ID,
        Status: 'passing',
      };
      await consul.ok('PUT', '/v1/catalog/register', { Node: consulNode, Address: '127.0.0.1', Service, Check });
    }
  }
  /** Opens the port by which a running proxy is known, and gives what closes it. */
  async function openProxyPort(index = 0) {
    const server = createServer().listen(proxyPorts[index], '127.0.0.1').unref();
    await once(server, 'listening');
    return () => void server.close();
  }
  const startLifecycle = (more: Record<string, string> = {}, wrapper: string[] = []) =>
    folder.startLifecycle({ ...initEnv, ...more }, wrapper, initConfig.proxy === 'dataplane' ? names.length : 0);
  /** Starts the lifecycle container anew and then init, while the proxies' ports are open. The logs are those of both. */
  function startInit(changes: Partial<InitConfig> = {}, more: Record<string, string> = {}) {
    const given = { ...initEnv, ...configured(changes), ...more };
    let logs = () => '';
    const starting = (async () => {
      const lifecycle = await startLifecycle(given);
      const closers = await Promise.all(names.map((_, index) => openProxyPort(index)));
      const init = folder.start('init', given);
      logs = () => lifecycle.logs() + init.logs();
      const done = init.done.then(({ status }) => {
        for (const close of closers) close();
        return { status, logs: logs() };
      });
      return { init, done };
    })();
    const done = starting.then((run) => run.done);
    return {
      done,
      logged: waiterFor('the pod', () => logs()),
      async stop(signal?: NodeJS.Signals) {
        const { init } = await starting;
        await init.logged('waiting for the pod');
        await init.stop(signal);
        return done;
      },
    };
  }
  return {
    ...folder,
    identity,
    consulNode,
    proxyPorts,
    entries,
    initEnv,
    register,
    startLifecycle,
    startInit,
    /** An earlier release gave the lifecycle container no settings. */
    startEarlierLifecycle: () => folder.startLifecycle(),
    configured,
    /** Registers the pod and runs init to its end. */
    async join() {
      await register();
      const { status, logs } = await startInit().done;
      if (status !== 0) throw new Error(`init failed: ${logs}`);
      return logs;
    },
    openProxyPort,
    /** Reads the dataplane's config file as a starting dataplane does, which waits for it. */
    async dataplaneConfig(index = 0) {
      const file = folder.root + POD_FILES.dataplaneConfig(index);
      return JSON.parse((await promisify(execFile)('cat', [file], { timeout: 100_000 })).stdout);
    },
    token: (index = 0) => folder.read(POD_FILES.token(index)),
    instances: async () => (await consul.ok('GET', `/v1/catalog/node-services/${consulNode}`))?.Services ?? [],
    checks: () => consul.ok('GET', `/v1/health/node/${consulNode}`),
    tokens: async () =>
      (await consul.ok('GET', '/v1/acl/tokens')).filter(({ Description }) => Description.includes(uid)),
  };
}
