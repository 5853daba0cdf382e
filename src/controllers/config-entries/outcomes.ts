import type { EntryRefused } from '../../consul/config-entries.ts';
import { isConsulError } from '../../consul/errors.ts';
import type { ConsulFacts } from '../../mesh/config-entries/ownership.ts';
import {
  type ConfigResource,
  MIGRATE_ANNOTATION,
  type SyncedEntry,
  WAITING,
} from '../../mesh/config-entries/resource.ts';
import type { Problem } from '../../mesh/config-entries/problem.ts';
import { inShortNames } from '../../mesh/config-entries/translation.ts';
import { messageOf } from '../../runtime/errors.ts';

/** What the `Synced` condition says. Where consul-k8s has a reason for the same thing, it is used. */
export type Outcome = Problem | Synced;

export interface Synced {
  entry: SyncedEntry;
  message: string;
  /** What the `Degraded` condition says. */
  degraded?: Problem;
  /** What the `Unmatched` condition says. */
  unmatched?: Problem;
}

export function synced(entry: SyncedEntry, { storesMeta }: ConsulFacts): Outcome {
  const message = storesMeta
    ? 'Consul has this entry'
    : 'Consul has this entry, but is too old to mark it as ours (1.8.4 can): an entry of this name from anyone else is overwritten, and is deleted with this resource';
  return { entry, message };
}

/** The message repeats the problems, since it is the one that `kubectl get -o wide` shows. */
export function withProblems(outcome: Synced, problems: Pick<Synced, 'degraded' | 'unmatched'>): Synced {
  const said = [problems.degraded, problems.unmatched].flatMap((problem) => problem?.message ?? []).join('. Also, ');
  return said ? { ...outcome, ...problems, message: `${outcome.message}. But ${said}` } : outcome;
}

export function ownedByOther(owner: string, hasWritten: boolean): Problem {
  if (hasWritten) {
    return {
      reason: 'MigrationFailedError',
      message: `${owner} has taken this entry over, and a resource adopts only once; to take it back, delete this resource and apply it again`,
    };
  }
  return {
    reason: 'ExternallyManagedConfigError',
    message: `Consul already has this entry from ${owner}, so it is left alone; to replace it with this spec, annotate this resource with ${MIGRATE_ANNOTATION}=true`,
  };
}

export function refused(resource: ConfigResource, refusal: EntryRefused, hints: Problem[]): Problem {
  const { kind, isDeleting } = resource;
  const { needs } = refusal;
  const said = inShortNames([refusal, ...hints].map(({ message }) => message).join('; '), resource);
  if (refusal.kind === 'unknown-kind') {
    const message = `Consul's servers are too old for a ${kind.kind}; upgrade them to ${kind.since} or later`;
    return { reason: 'ConsulTooOld', message };
  }
  if (refusal.kind === 'invalid') return { reason: 'ConsulAgentError', message: `Consul refuses this entry: ${said}` };
  const message = isDeleting
    ? `another entry still needs this one, and must be deleted or changed first; without this one: ${said}`
    : `waiting for ${needs}, or for a change to the entry that Consul names: ${said}`;
  return { reason: WAITING, message };
}

/**
 * The problem for a failed call to Consul. Its message names no server, so that the status is not rewritten as retries
 * go round the servers.
 */
export function failed(error: unknown): Problem {
  const reason = 'ConsulAgentError';
  if (isConsulError(error, 'permission-denied', 'token-not-found')) {
    const message =
      "Consul refuses the injector's token for this entry; run acl-init, which brings its policy up to date";
    return { reason, message };
  }
  const cause = isConsulError(error) ? error.kind : messageOf(error);
  return {
    reason,
    message: `the call to Consul failed (${cause}), and will be tried again; the injector's log has more`,
    isUnconfirmed: true,
  };
}
