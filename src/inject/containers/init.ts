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
import { loopbackUrl } from '../plan/metrics.ts';
import type { Plan } from '../plan/plan.ts';
import { envoyAccess } from './dataplane.ts';
import { fieldVariable, jsonVariable, escapeExpansion } from './env.ts';
import { iptablesContext, restrictedContext } from './security.ts';
import { accountMount, initAndLifecycleMounts } from './volumes.ts';

const POD_VARIABLES = [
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

export function initContainer(plan: Plan): V1Container {
  const { settings, transparent, users } = plan;
  const { addresses, tlsServerName, authMethod, caBundle } = settings.consul;
  const config: InitConfig = {
    clusterId: settings.clusterId,
    consulAddresses: addresses,
    tlsServerName,
    authMethod,
    proxy: settings.proxy,
    loopback: plan.loopback,
    services: plan.services.map(({ name }, index) => serviceOf(plan, name, index)),
    timeoutMs: plan.options.initTimeout,
    redirection: transparent ? redirectionOf(plan) : undefined,
  };
  return {
    name: INIT_CONTAINER,
    image: settings.image,
    imagePullPolicy: settings.imagePullPolicy,
    command: [POD_PROGRAM, 'init'],
    env: [
      ...POD_VARIABLES,
      jsonVariable(POD_ENV.config, config),
      ...(caBundle ? [{ name: POD_ENV.caBundle, value: escapeExpansion(caBundle) }] : []),
    ],
    resources: plan.resources.init,
    securityContext: transparent && !plan.byNodeAgent ? iptablesContext(users) : restrictedContext(users.lifecycle),
    terminationMessagePolicy: 'FallbackToLogsOnError',
    volumeMounts: initAndLifecycleMounts(plan),
  };
}
