import type { PodOptions } from '../mesh/annotations/table.ts';
import type { Gateway } from '../mesh/gateways/gateway.ts';
import type { ConsulNamespaces } from '../mesh/namespaces/names.ts';
import type { SharedNames } from '../mesh/routing/shared-names.ts';
import type { ProxyKind } from '../mesh/pods/contract.ts';

/** How pods reach Consul. */
export interface ConsulSettings {
  /** URLs, all of one scheme. */
  addresses: string[];
  grpcPort: number;
  caBundle?: string;
  tlsServerName?: string;
  /** Absent with ACLs off. */
  authMethod?: string;
  skipServerWatch: boolean;
}

export interface InjectionSettings {
  /** Empty when the injector runs with no cluster. */
  clusterId: string;
  /** In both lists, `*` matches every namespace. */
  allowNamespaces: string[];
  denyNamespaces: string[];
  image: string;
  proxy: ProxyKind;
  proxyImage: string;
  proxyLogLevel: string;
  proxyLogJson: boolean;
  imagePullPolicy?: string;
  imagePullSecrets: string[];
  dualStack: boolean;
  /** Each node has an agent that redirects pods' traffic. */
  nodeAgent: boolean;
  consulNamespaces?: ConsulNamespaces;
  sharedNames: SharedNames;
  consul: ConsulSettings;
  /** The DNS domains that Consul answers for. */
  consulDomains: string[];
  gateways: Gateway[];
  defaults: PodOptions;
}
