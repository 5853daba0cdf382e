import type { Watch } from '../../kube/controller/controller.ts';
import type { ConfigResource } from '../../mesh/config-entries/resource.ts';
import type { Problem } from '../../mesh/config-entries/problem.ts';

/** How another feature takes part in writing entries. It is asked about every resource. */
export interface EntryHook {
  /** Queues the keys of the entries for which `prepare` would now give a different result. */
  watch?: Watch;
  /** Why the entry is to stay as it is for now, although the resource is valid. */
  refusalOf?(resource: ConfigResource, signal: AbortSignal): Promise<Problem | undefined>;
  /** Awaited before the entry is written. Gives the resource as it is to be written. */
  prepare?(resource: ConfigResource, signal: AbortSignal): Promise<ConfigResource>;
  /** For the condition `Degraded` of a resource whose entry is written. */
  problemOf?(resource: ConfigResource, signal: AbortSignal): Promise<Problem | undefined>;
  /** What `apply` warns of. Admission waits for it. */
  warningsOf?(resource: ConfigResource): string[] | Promise<string[]>;
  /** Whether a flat name that has no owner counts as one of the injector's namespace. */
  keepsName?(name: string): boolean;
}
