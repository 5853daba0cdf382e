import type { Registry } from 'prom-client';
import type { Flags, FlagValues } from '../cli/command.ts';
import { bool, toggle } from '../cli/flags/flag.ts';
import { INJECTION_FLAGS } from '../cli/flags/injection-flags.ts';
import type { ConsulClient } from '../consul/client.ts';
import type { TlsSettings } from '../consul/transport.ts';
import type { EntryHook } from '../controllers/config-entries/entry-hook.ts';
import type { ControllerContext } from '../controllers/context.ts';
import type { Permission } from '../diagnose/doctor/access-review.ts';
import type { Check } from '../diagnose/doctor/check.ts';
import type { InjectionSettings } from '../inject/settings.ts';
import type { ClusterView } from '../kube/cache/cluster-view.ts';
import type { ConfigResources } from '../kube/cache/config-resources.ts';
import type { MeshView } from '../kube/cache/mesh-view.ts';
import type { KubeContext } from '../kube/client.ts';
import type { ConsulK8sLease } from '../kube/consul-k8s-lease.ts';
import type { ControllerManager, SetUp } from '../kube/controller/manager.ts';
import type { EventRecorder } from '../kube/event-recorder.ts';
import type { GivenFlags } from '../kube/published-settings.ts';
import type { RoutingWarnings } from '../webhook/routing-warnings.ts';
import type { AdmissionHandler } from '../webhook/server.ts';

/** The flags of `serve` that every feature may read beside its own. */
export const SHARED_FLAGS = {
  injection: bool(true, 'With false, only catalog sync runs: no webhook, no pods in Consul, no config entries'),
  configEntries: bool(true, "Write the cluster's ServiceIntentions and other such resources to Consul"),
  pauseController: toggle('Write nothing to Consul, while admission goes on; new pods wait in init'),
  ...INJECTION_FLAGS,
};

export type FeatureFlags<F extends Flags> = FlagValues<F> & FlagValues<typeof SHARED_FLAGS>;

/** What `serve` has in any cluster. */
export interface ClusterParts extends KubeContext {
  /** The injector's own. */
  namespace: string;
  clusterId: string;
  /** The leader's. */
  lease: { namespace: string; name: string };
  /** Undefined with a kubeconfig: such a process is not the one that the Deployment runs. */
  givenFlags: GivenFlags | undefined;
  consul: ConsulClient;
  consulTls: TlsSettings;
  events: EventRecorder;
  manager: ControllerManager;
  registry: Registry;
}

/** How one feature takes part in another's work. Features fill these as they start, so read them only when it is time to call. */
export interface Hooks {
  /** Awaited before a pod is first registered under these names. */
  beforeRegistration: NonNullable<ControllerContext['awaitIntentions']>[];
  /** If it has any, only these namespaces may have the ExportedServices. */
  exportingNamespaces: string[];
  /** Take part in admitting and writing config entries. */
  entries: EntryHook[];
}

/** What `serve` has with injection on. */
export interface MeshParts extends ClusterParts {
  settings: InjectionSettings;
  view: ClusterView;
  mesh: MeshView;
  /** Undefined with config entries turned off. */
  resources: ConfigResources | undefined;
  routing: RoutingWarnings;
  /** A feature that reads it runs its `setUp`. */
  consulK8s: ConsulK8sLease;
  hooks: Hooks;
}

export interface StartedFeature {
  /** The webhook's routes, by path. */
  routes?: Record<string, AdmissionHandler>;
  /** Run while this replica holds the Lease. */
  leaderControllers?: SetUp[];
  /** Run on every replica. */
  replicaControllers?: SetUp[];
  /** Keeps what the routes read. It runs on every replica, until the last review is answered. */
  run?(signal: AbortSignal): Promise<void>;
}

/** All that `serve`, `acl-init` and `doctor` need to know of one feature. */
export interface Feature<F extends Flags = Flags> {
  name: string;
  /** More flags of `serve`. */
  flags: F;
  isOn(flags: FeatureFlags<F>): boolean;
  /** What the injector's account needs in Kubernetes. The chart grants it, and `doctor` asks whether it has. */
  permissions?(flags: FeatureFlags<F>, namespace: string): Permission[];
  /** More rules for the injector's policy in Consul. They are there with the feature off too, so turning it on needs no ACL Job. */
  aclRules?: string;
  /** `doctor` skips them while the feature is off. */
  checks?: Check[];
  /** Its controllers write nothing to Consul, so `--pause-controller` leaves them running. */
  onlyReads?: true;
  /** Called once on every replica, so that all serve the same metrics. */
  start?(flags: FeatureFlags<F>, parts: ClusterParts): StartedFeature;
  /** In place of `start`, for a feature that is off wherever injection is. */
  startInMesh?(flags: FeatureFlags<F>, parts: MeshParts): StartedFeature;
}

export function defineFeature<F extends Flags>(feature: Feature<F>): Feature<F> {
  return feature;
}
