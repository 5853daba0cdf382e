import { POD_ENV, POD_FILES } from '../../mesh/pods/contract.ts';
import type { PodContext } from '../context.ts';
import { type PodLogin, podLogins } from '../login/pod-login.ts';
import { writeProxyFiles } from '../login/proxy-files.ts';
import type { PodSettings } from '../settings.ts';
import { saveInitState } from '../volume/init-state.ts';
import type { JoinProgress } from './failure.ts';
import { requireListenerPorts } from './low-ports.ts';
import { proxyPortsOf } from './proxy-ports.ts';
import { awaitRegistration, type Registered } from './registration.ts';
import type { Joined } from './report.ts';

/** The callers repeat a failed call themselves, with pauses that suit its cause. */
export const JOINING_POLICY = { attemptTimeoutMs: 10_000, retries: 0 };

/** Saves what the hook and the proxy need even if the pod never joins, and gives a login for each service. */
export function beginJoining({ state }: PodSettings, context: PodContext): PodLogin[] {
  const { env, volume } = context;
  const caBundle = env[POD_ENV.caBundle];
  if (caBundle) volume.write(POD_FILES.caBundle, caBundle);
  saveInitState(volume, state);
  return podLogins(state, context, JOINING_POLICY);
}

/** Gets a token that Consul knows, waits for the registration, and writes the proxy's files. Safe to repeat. */
export async function prepareProxy(
  login: PodLogin,
  onProgress: (progress: JoinProgress) => void,
  signal: AbortSignal,
): Promise<Registered> {
  const registered = await awaitRegistration(login, onProgress, signal);
  writeProxyFiles(login, registered);
  return registered;
}

/** Prepares each service's proxy in turn. Throws a `PermanentError` when waiting cannot help. */
export async function join(
  logins: PodLogin[],
  { config, state }: PodSettings,
  onProgress: (progress: JoinProgress) => void,
  signal: AbortSignal,
): Promise<Joined> {
  const joined: Joined = { kind: 'joined', proxyPorts: proxyPortsOf(undefined), serverIps: [] };
  for (const login of logins) {
    const { service, consul, context } = login;
    const { proxy, server } = await prepareProxy(login, onProgress, signal);
    requireListenerPorts(proxy.Proxy ?? {}, context.volume);
    if (state.proxy === 'builtin') service.proxyPort = proxy.Port;
    if (proxy.Proxy?.Mode === 'transparent') joined.proxyPorts = proxyPortsOf(proxy.Proxy);
    if (config.consulRelay) {
      // A failed look-up must not hold up a pod that has joined.
      const servers = await consul.servers(signal).catch(() => []);
      joined.serverIps = [...new Set([server, ...servers].map(({ ip }) => ip))].toSorted();
    }
    saveInitState(context.volume, { ...state, joined: login === logins.at(-1) });
  }
  return joined;
}
