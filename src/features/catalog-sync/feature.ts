import { bool, defaulted, duration, optional, toggle } from '../../cli/flags/flag.ts';
import { consulNamespacesOf } from '../../cli/flags/namespace-flags.ts';
import { ConsulNames } from '../../controllers/catalog-sync/consul-names.ts';
import type { SyncContext } from '../../controllers/catalog-sync/context.ts';
import { SyncMetrics } from '../../controllers/catalog-sync/metrics.ts';
import { addSyncToConsul } from '../../controllers/catalog-sync/to-consul.ts';
import { addSyncToKubernetes } from '../../controllers/catalog-sync/to-kubernetes.ts';
import { catalogSync as check } from '../../diagnose/doctor/checks/catalog-sync.ts';
import type { SetUp } from '../../kube/controller/manager.ts';
import { NODE_PORT_TYPES, type SyncSettings } from '../../mesh/catalog-sync/settings.ts';
import { listOf, oneOf, parseObjectName, parseText } from '../../mesh/values/scalars.ts';
import { parseConsulName } from '../../mesh/values/syntax.ts';
import { InvalidValue, quote } from '../../runtime/errors.ts';
import { defineFeature, type FeatureFlags } from '../feature.ts';

const parseNamespaces = listOf((text) => (text === '*' ? text : parseObjectName(text)));

function parseServicePrefix(text: string): string {
  if (/^[a-z][a-z0-9-]{0,61}$/i.test(text)) return text.toLowerCase();
  throw new InvalidValue(`${quote(text)} cannot start a Service's name; use a letter, then letters, digits and "-"`);
}

export const SYNC_FLAGS = {
  syncCatalog: toggle("Sync Services to Consul's catalog, and Consul's services to Kubernetes"),
  syncToConsul: bool(true, 'Catalog sync registers Services in Consul'),
  syncToKubernetes: bool(true, "Catalog sync makes an ExternalName Service for each of Consul's services"),
  syncDefault: bool(true, 'Sync the Services that have no service-sync annotation'),
  syncAllowNamespaces: defaulted('NAMES', parseNamespaces, '*', 'The namespaces whose Services may be synced'),
  syncDenyNamespaces: defaulted('NAMES', parseNamespaces, 'kube-system,kube-public', 'Namespaces never to sync'),
  syncClusterIpServices: bool(true, 'Sync ClusterIP and headless Services too'),
  syncLoadBalancerEndpoints: bool(false, "Register a LoadBalancer's endpoints in place of its addresses"),
  syncNodePortType: defaulted(
    'TYPE',
    oneOf(...NODE_PORT_TYPES),
    'ExternalFirst',
    `Which of a Node's addresses a NodePort gets: ${NODE_PORT_TYPES.join(', ')}`,
  ),
  syncIngress: bool(false, "Register a ClusterIP Service at its Ingress's host"),
  syncIngressLoadBalancerIps: bool(false, "Register the Ingress's address in place of its host"),
  syncConsulPrefix: optional('TEXT', parseConsulName, "Goes before a Service's name in Consul"),
  syncNamespaceSuffix: bool(true, "End a Service's name in Consul with its namespace"),
  syncTag: defaulted('TAG', parseText, 'k8s', 'The tag of synced instances. A name that has it is not synced back'),
  syncNode: defaulted('NAME', parseConsulName, 'k8s-sync', 'The Consul node of synced instances'),
  syncKubernetesPrefix: optional('TEXT', parseServicePrefix, "Goes before an ExternalName Service's name"),
  syncWriteNamespace: optional('NAME', parseObjectName, 'The namespace of the ExternalName Services', {
    shownDefault: 'our own',
  }),
  syncInterval: duration('30s', 'How often catalog sync looks for drift in Consul'),
};

/** Undefined with catalog sync turned off. `namespace` is the injector's. */
export function syncSettings(flags: FeatureFlags<typeof SYNC_FLAGS>, namespace: string): SyncSettings | undefined {
  if (!flags.syncCatalog) return undefined;
  return {
    toConsul: flags.syncToConsul,
    toKubernetes: flags.syncToKubernetes,
    byDefault: flags.syncDefault,
    allowNamespaces: flags.syncAllowNamespaces,
    denyNamespaces: flags.syncDenyNamespaces,
    clusterIpServices: flags.syncClusterIpServices,
    loadBalancerEndpoints: flags.syncLoadBalancerEndpoints,
    nodePortType: flags.syncNodePortType,
    ingress: flags.syncIngress,
    ingressLoadBalancerIps: flags.syncIngressLoadBalancerIps,
    consulPrefix: flags.syncConsulPrefix ?? '',
    namespaceSuffix: flags.syncNamespaceSuffix,
    tag: flags.syncTag,
    node: flags.syncNode,
    kubernetesPrefix: flags.syncKubernetesPrefix ?? '',
    writeNamespace: flags.syncWriteNamespace ?? namespace,
    consulDomain: flags.consulDomain[0] ?? 'consul',
    ownNamespace: namespace,
    consulNamespaces: consulNamespacesOf(flags),
    sharedNames: flags.sharedNames,
  };
}

export const catalogSync = defineFeature({
  name: 'catalog sync',
  flags: SYNC_FLAGS,
  isOn: (flags) => flags.syncCatalog,
  checks: [check],
  start(flags, parts) {
    const settings = syncSettings(flags, parts.namespace);
    if (!settings) return {};
    parts.manager.declare('sync-service', 'sync-read', 'sync-names', 'sync-external-name');
    const context: SyncContext = {
      ...parts,
      // The queue tries again from the Service's latest state. A call that kept retrying would write a stale one.
      consul: parts.consul.with({ retries: 1 }),
      settings,
      intervalMs: flags.syncInterval,
      metrics: new SyncMetrics(parts.registry),
    };
    const setUp: SetUp = (builder) => {
      const names = new ConsulNames(builder, context.consul);
      if (settings.toConsul) addSyncToConsul(builder, context, names);
      if (settings.toKubernetes) addSyncToKubernetes(builder, context, names);
    };
    return { leaderControllers: [setUp] };
  },
});
