import type { ConsulNamespaces } from '../namespaces/names.ts';
import type { SharedNames } from '../routing/shared-names.ts';

export const NODE_PORT_TYPES = ['ExternalFirst', 'ExternalOnly', 'InternalOnly'] as const;

/** How catalog sync is set up. The chart's `syncCatalog` values give these. */
export interface SyncSettings {
  toConsul: boolean;
  toKubernetes: boolean;
  /** Whether a Service with no `service-sync` annotation is synced. */
  byDefault: boolean;
  allowNamespaces: string[];
  denyNamespaces: string[];
  clusterIpServices: boolean;
  loadBalancerEndpoints: boolean;
  nodePortType: (typeof NODE_PORT_TYPES)[number];
  ingress: boolean;
  ingressLoadBalancerIps: boolean;
  consulPrefix: string;
  namespaceSuffix: boolean;
  tag: string;
  /** The Consul node that holds the instances. Several clusters may share it. */
  node: string;
  kubernetesPrefix: string;
  /** Where the ExternalName Services are made. */
  writeNamespace: string;
  consulDomain: string;
  /** The injector's namespace, whose Services may have any name. */
  ownNamespace: string;
  consulNamespaces: ConsulNamespaces | undefined;
  sharedNames: SharedNames;
}
