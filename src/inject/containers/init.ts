import type { V1Container } from '@kubernetes/client-node';
import {
  INIT_CONTAINER,
  type InitConfig,
  type InitService,
  POD_ENV,
  POD_PROGRAM,
  PORTS,
  type Redirection,
} from '../../mesh/pods/contract.ts';
import type { NumberRange } from '../../mesh/values/syntax.ts';
import { merge } from '../merge.ts';
import { loopbackUrl } from '../plan/metrics.ts';
import type { Plan } from '../plan/plan.ts';
import { proxyStartSeconds } from '../plan/proxy-start.ts';
import { envoyAccess } from './dataplane.ts';
import { fieldVariable, jsonVariable } from './env.ts';
import { iptablesContext, restrictedContext } from './security.ts';
import { accountMount, DATA_MOUNT } from './volumes.ts';

export const POD_VARIABLES = [
  fieldVariable(POD_ENV.podName, 'metadata.name'),
  fieldVariable(POD_ENV.podNamespace, 'metadata.namespace'),
  fieldVariable(POD_ENV.podUid, 'metadata.uid'),
  fieldVariable(POD_ENV.podIps, 'status.podIPs'),
  fieldVariable(POD_ENV.nodeName, 'spec.nodeName'),
];

function formatRanges(ranges: NumberRange[] | undefined, separator: string): string[] {
  return (ranges ?? []).map(({ first, last }) => (first === last ? `${first}` : `${first}${separator}${last}`));
}

function redirectionOf({ options, readyPort, users, probes, metrics, consulDns, byNodeAgent }: Plan): Redirection {
  const calledFromOutside = [
    readyPort,
    ...(metrics ? [options.prometheusScrapePort] : []),
    ...(probes.length > 0 ? [PORTS.probeRelay] : []),
  ];
  return {
    proxyUid: users.proxy.uid,
    lifecycleUid: users.lifecycle.uid,
    lifecycleGid: users.lifecycle.gid,
    dns: consulDns && 'forwarder',
    excludeInboundPorts: [...calledFromOutside.map(String), ...formatRanges(options.excludeInboundPorts, ':')],
    excludeOutboundPorts: formatRanges(options.excludeOutboundPorts, ':'),
    excludeOutboundCidrs: options.excludeOutboundCidrs ?? [],
    excludeUids: formatRanges(options.excludeUids, '-'),
    byNodeAgent: byNodeAgent || undefined,
  };
}

function serviceOf(plan: Plan, name: string, index: number): InitService {
  const { settings, options, loopback } = plan;
  const account = plan.naming.names[index] ?? name;
  const mount = accountMount(plan, account, index);
  return {
    name,
    isGateway: plan.gateway && true,
    account: account === name ? undefined : account,
    accountTokenFile: mount && `${mount.mountPath}/token`,
    shutdownUrl:
      settings.proxy === 'dataplane'
        ? loopbackUrl(loopback, options.gracefulPort + index, options.gracefulShutdownPath)
        : undefined,
    envoy: envoyAccess(plan, index),
  };
}

/** The settings that the lifecycle container and init share. */
export function podConfig(plan: Plan): InitConfig {
  const { settings } = plan;
  const { addresses, tlsServerName, authMethod, grpcPort, skipServerWatch } = settings.consul;
  return {
    clusterId: settings.clusterId,
    consulAddresses: addresses,
    tlsServerName,
    authMethod,
    proxy: settings.proxy,
    loopback: plan.loopback,
    services: plan.services.map(({ name }, index) => serviceOf(plan, name, index)),
    timeoutMs: plan.options.initTimeout,
    proxyTimeoutMs: proxyStartSeconds(plan) * 1000,
    outwaitsProxy: plan.runsInitOnce || undefined,
    consulRelay:
      settings.proxy === 'dataplane'
        ? { port: PORTS.consulRelay, grpcPort, skipServerWatch: skipServerWatch || undefined }
        : undefined,
  };
}

export function initContainer(plan: Plan, config: InitConfig): V1Container {
  const { settings, transparent, users } = plan;
  return {
    name: INIT_CONTAINER,
    image: settings.image,
    imagePullPolicy: settings.imagePullPolicy,
    command: [POD_PROGRAM, 'init'],
    env: [
      ...POD_VARIABLES,
      jsonVariable(POD_ENV.config, transparent ? merge(config, { redirection: redirectionOf(plan) }) : config),
    ],
    resources: plan.resources.init,
    securityContext: transparent && !plan.byNodeAgent ? iptablesContext(users) : restrictedContext(users.lifecycle),
    terminationMessagePolicy: 'FallbackToLogsOnError',
    volumeMounts: [DATA_MOUNT],
  };
}
