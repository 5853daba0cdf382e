import type { V1ResourceRequirements } from '@kubernetes/client-node';
import type { AnnotationValues, PodOptions } from '../../mesh/annotations/table.ts';
import type { Gateway } from '../../mesh/gateways/gateway.ts';
import type { NamespaceFacts, ServiceFacts } from '../../mesh/routing/cluster-facts.ts';
import type { PodPorts } from '../../mesh/routing/member.ts';
import type { Loopback, RelayedProbe } from '../../mesh/pods/contract.ts';
import type { NamedBy, RecordedService } from '../../mesh/pods/record.ts';
import type { Findings } from '../../mesh/annotations/read.ts';
import type { ResourceBound } from '../../mesh/values/limit-range.ts';
import type { Pod } from '../pod-schema.ts';
import type { InjectionSettings } from '../settings.ts';
import type { Workload } from '../../mesh/pods/workload.ts';

/** The inputs of every planning step, and the lists to which the steps add problems and warnings. */
export interface Planning extends Findings {
  /** The pod as its user wrote it, with any earlier injection undone. */
  pod: Pod;
  namespace: NamespaceFacts;
  workload?: Workload;
  account: string;
  ports: PodPorts;
  /** Every Service that selects the pod, including ignored ones. */
  selecting: readonly ServiceFacts[];
  resourceBounds: readonly ResourceBound[];
  settings: InjectionSettings;
  /** The gateway that the pod is. */
  gateway?: Gateway;
  /** The values of the pod's own annotations. */
  own: AnnotationValues;
  /** The values in effect: the pod's annotations, else its namespace's labels, else the `--default-*` flags. */
  options: PodOptions;
}

export interface Naming {
  /** As users write them. With ACLs, these are the service accounts that log in. */
  names: string[];
  namedBy: NamedBy;
  /** The Services that select the pod and are not ignored, in order of preference. */
  kubernetesServices: ServiceFacts[];
}

export interface User {
  uid: number;
  gid: number;
}

export interface Users {
  proxy: User;
  /** The init container also runs as this user, unless it needs root for iptables. */
  lifecycle: User;
  onOpenShift: boolean;
}

export interface Metrics {
  /** Where the app's own metrics are, if they are merged in. */
  appUrl?: string;
  tls?: { ca: string; cert: string; key: string };
}

export const PROBE_KINDS = ['livenessProbe', 'readinessProbe', 'startupProbe'] as const;
export type ProbeKind = (typeof PROBE_KINDS)[number];

/** One of the app's probes, which the probe relay makes in the kubelet's place. */
export interface ProbeRewrite {
  container: string;
  kind: ProbeKind;
  target: RelayedProbe;
}

export interface Shutdown {
  /** The app containers that get a `sleep` hook. */
  drained: string[];
  drainSeconds: number;
  /** The pod's terminationGracePeriodSeconds, with `drainSeconds` added. */
  graceSeconds: number;
}

export type ContainerRole = 'sidecarProxy' | 'init' | 'lifecycle';

/** All that is decided for a pod. Building the patch from it cannot fail. */
export interface Plan {
  settings: InjectionSettings;
  options: PodOptions;
  namespace: string;
  account: string;
  gateway?: Gateway;
  naming: Naming;
  /** One for each of `naming.names`, under its name in Consul. */
  services: RecordedService[];
  transparent: boolean;
  /** The node agent sets the rules, so init needs no privilege. */
  byNodeAgent: boolean;
  consulDns: boolean;
  loopback: Loopback;
  /** The port of the first proxy's readiness listener. Each further proxy takes the next port. */
  readyPort: number;
  /** The proxy listens below port 1024, and the pod does not set the sysctl for that itself. */
  opensLowPorts: boolean;
  /** With `restartPolicy: Never`, an init container that fails takes the pod with it. */
  runsInitOnce: boolean;
  users: Users;
  metrics?: Metrics;
  /** A probe's position here is its path on the relay. */
  probes: ProbeRewrite[];
  shutdown: Shutdown;
  resources: Record<ContainerRole, V1ResourceRequirements>;
  /** The pod's init containers that run before ours. */
  ahead: ReadonlySet<string>;
}
