import { consulNodeName } from '../mesh/catalog/names.ts';
import { type InitConfig, type InitService, POD_ENV, PORTS } from '../mesh/pods/contract.ts';
import type { InitState } from './volume/init-state.ts';
import { PermanentError } from '../runtime/errors.ts';

export interface PodSettings {
  config: InitConfig;
  state: InitState;
  podIps: string[];
}

const REINJECT =
  'Do not edit the injected containers: remove them with `consul-injector uninject` and apply the manifest again.';

function requiredVariable(env: NodeJS.ProcessEnv, name: string): string {
  const value = env[name];
  if (!value) throw new PermanentError(`The variable ${name} is not set.`, REINJECT);
  return value;
}

function parseConfig(text: string): InitConfig {
  try {
    const config = JSON.parse(text) as InitConfig;
    const { consulAddresses: urls, services, timeoutMs } = config;
    const addressed = urls.length > 0 && urls.every((url) => URL.canParse(url));
    if (addressed && services.length > 0 && services.every(({ name }) => name) && timeoutMs > 0) return config;
  } catch {
    // Reported below, like any other shape that admission does not write.
  }
  throw new PermanentError(`The variable ${POD_ENV.config} is not as the injector writes it.`, REINJECT);
}

/**
 * A port that is open while the proxy runs. The dataplane's public port will not do: it closes when Envoy starts to
 * drain, while outbound calls still go on.
 */
function proxyPort({ proxy }: InitConfig, { shutdownUrl }: InitService, index: number): number {
  if (proxy === 'builtin') return PORTS.inbound + index;
  return shutdownUrl ? Number(new URL(shutdownUrl).port) : PORTS.envoyAdmin + index;
}

export function readSettings(env: NodeJS.ProcessEnv): PodSettings {
  const config = parseConfig(requiredVariable(env, POD_ENV.config));
  const { clusterId } = config;
  if (!clusterId) {
    throw new PermanentError(
      "This pod was injected with no cluster and did not pass the injector's webhook, which fills in the cluster id.",
      'Install consul-injector in this cluster, check that it covers this namespace, and delete the pod.',
    );
  }
  const state: InitState = {
    version: 1,
    pod: {
      clusterId,
      namespace: requiredVariable(env, POD_ENV.podNamespace),
      name: requiredVariable(env, POD_ENV.podName),
      uid: requiredVariable(env, POD_ENV.podUid),
    },
    consulNode: consulNodeName(requiredVariable(env, POD_ENV.nodeName), clusterId),
    consulAddresses: config.consulAddresses,
    tlsServerName: config.tlsServerName,
    authMethod: config.authMethod,
    proxy: config.proxy,
    relayHost: config.consulRelay && config.loopback,
    services: config.services.map((service, index) => ({
      ...service,
      index,
      proxyPort: proxyPort(config, service, index),
    })),
    joined: false,
  };
  return { config, state, podIps: config.redirection ? requiredVariable(env, POD_ENV.podIps).split(',') : [] };
}
