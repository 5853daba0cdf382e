import type { ConsulClient } from '../consul/client.ts';
import type { TlsSettings } from '../consul/transport.ts';
import type { InjectionSettings } from '../inject/settings.ts';
import type { SyncSettings } from '../mesh/catalog-sync/settings.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Clock } from '../runtime/clock.ts';
import type { ClusterReads } from './cluster-reads.ts';
import type { ConsulForward } from './consul-forward.ts';
import type { Permission } from './doctor/access-review.ts';
import type { InjectorDeployment, MountedFile } from './injector-deployment.ts';

/** The installation being diagnosed. A method throws if it cannot get its answer, and the check then cannot run. */
export interface Installation {
  kube: KubeClient;
  /** The lists that several parts of a command need, each read once. */
  reads: ClusterReads;
  clusterId: string;
  /** The namespace that the injector runs in. */
  namespace: string;
  /** This process runs in a pod, which may be the injector's. */
  inPod: boolean;
  clock: Clock;
  /** The injection settings that `serve` runs with. */
  settings: InjectionSettings;
  /** Consul's address is the cluster's own name for it, and this process is outside the cluster. */
  consulIsOutOfReach: boolean;
  /** The caller gave a loopback address in place of the injector's, so Consul's other ports may not be there. */
  consulIsForwarded: boolean;
  /** A Consul client with the caller's token if there is one, else with the injector's. */
  consul(signal: AbortSignal): Promise<ConsulClient>;
  /** The CAs, server name and client certificate of that client. */
  consulTls(signal: AbortSignal): Promise<TlsSettings>;
  /** The port-forwards by which this process reaches Consul's pods. Undefined if it dials Consul itself. */
  consulForward(signal: AbortSignal): Promise<ConsulForward | undefined>;
  /** The injector's Deployment, or undefined if there is none. Throws if it could not be read. */
  deployment(): InjectorDeployment | undefined;
  /** The name of `serve`'s Lease. */
  lease: string;
  /** The features that are on, and what the injector's account needs for them. */
  features: { names: string[]; permissions: Permission[] };
  syncsConfigEntries: boolean;
  /** False where only catalog sync runs. */
  injects: boolean;
  /** Undefined with catalog sync turned off. */
  sync: SyncSettings | undefined;
  /** The Secret of self-managed certificates. */
  tlsSecret: string | undefined;
  servingCertificate(signal: AbortSignal): Promise<MountedFile>;
  injectorToken(signal: AbortSignal): Promise<MountedFile>;
  /** The CAs that new pods get; undefined if they get none. */
  consulCaBundle(signal: AbortSignal): Promise<string | undefined>;
  /** Those CAs in the very text that admission writes into a pod. */
  podCaBundle(signal: AbortSignal): Promise<string | undefined>;
}

export function requireDeployment(installation: Pick<Installation, 'deployment' | 'namespace'>): InjectorDeployment {
  const deployment = installation.deployment();
  if (!deployment) throw new Error(`namespace ${installation.namespace} has no Deployment of consul-injector`);
  return deployment;
}

/** Throws if the Deployment could not be read, as `settings` may then be mere defaults. */
export function requireSettings(installation: Installation): void {
  installation.deployment();
}
