import { refusedAccess } from '../../../consul/acl-admin.ts';
import { listEntries } from '../../../consul/config-entries.ts';
import { CRDS } from '../../../kube/cache/custom-resources.ts';
import { expiryOf, readConsulK8sLeases } from '../../../kube/consul-k8s-lease.ts';
import { nameOfEntry, type StoredEntry } from '../../../mesh/config-entries/entry.ts';
import { APPLY_CRDS, CONFIG_KINDS, type ConfigKind, crdNameOf, entryKey } from '../../../mesh/config-entries/kinds.ts';
import { UNPRINTABLE } from '../../../mesh/config-entries/name-rules.ts';
import { isInherited, isSameMarker, MARK, markerOf } from '../../../mesh/config-entries/ownership.ts';
import {
  type ConfigResource,
  DEGRADED,
  describeResource,
  isSynced,
  problemInCondition,
  UNMATCHED,
  unsyncedCause,
} from '../../../mesh/config-entries/resource.ts';
import { isLikelyMistake } from '../../../mesh/config-entries/unmatched.ts';
import { quote } from '../../../runtime/errors.ts';
import type { Installation } from '../../installation.ts';
import { type Check, error, type Finding, info, NotApplicable, warning } from '../check.ts';
import { hasAcls, reachConsul } from '../consul-access.ts';

/** Yields what is wrong with the CRDs, and returns the kinds that have one. */
async function* checkCrds({ kube }: Installation, signal: AbortSignal): AsyncGenerator<Finding, ConfigKind[]> {
  const installed: ConfigKind[] = [];
  const missing: string[] = [];
  const foreign: string[] = [];
  for (const kind of CONFIG_KINDS) {
    const crd = await kube.get(CRDS, { name: crdNameOf(kind) }, signal);
    const status = crd?.spec.versions[0]?.schema?.openAPIV3Schema?.properties?.status;
    if (crd) installed.push(kind);
    else missing.push(kind.kind);
    if (crd && !status?.properties?.entry) foreign.push(kind.kind);
  }
  if (missing.length > 0) yield info(`these kinds have no CRD: ${missing.join(', ')}`, `Add them: ${APPLY_CRDS}`);
  if (foreign.length > 0) {
    yield info(
      `the CRDs of these kinds are still those of consul-k8s: ${foreign.join(', ')}`,
      `Once consul-k8s has stopped, replace them in place, and never delete them: ${APPLY_CRDS}`,
    );
  }
  return installed;
}

function checkResource(resource: ConfigResource): Finding[] {
  const { kind, namespace, name } = resource;
  const remedy = `See kubectl --namespace ${namespace} describe ${kind.plural} ${name}`;
  if (!isSynced(resource) || resource.isDeleting)
    return [warning(`${describeResource(resource)} is not synced: ${unsyncedCause(resource)}`, remedy)];
  return [DEGRADED, UNMATCHED]
    .flatMap((type) => problemInCondition(resource, type) ?? [])
    .filter(isLikelyMistake)
    .map(({ message }) => warning(`${describeResource(resource)} is synced, but ${message}`, remedy));
}

/** One finding for all, as many resources may wait for their pods, and must not crowd out the faults. */
function checkEarlyResources(resources: ConfigResource[]): Finding[] {
  const early = resources.flatMap((resource) => {
    const problem = problemInCondition(resource, UNMATCHED);
    return problem && !isLikelyMistake(problem) ? `${describeResource(resource)}: ${problem.message}` : [];
  });
  if (early.length === 0) return [];
  const message = `${early.length} resource(s) are about what nothing has yet, such as ${early[0]}`;
  return [info(message, 'If their pods are not on the way, check their names. consul-injector status -A lists them.')];
}

function leftoverFinding({ consulKind }: ConfigKind, name: string): Finding {
  if (UNPRINTABLE.test(name)) {
    return info(
      `this cluster wrote the ${consulKind} entry ${quote(name)}, whose name Consul refuses in a URL`,
      'To remove it, give a Consul agent disable_http_unprintable_char_filter = true, and run consul config delete against that agent.',
    );
  }
  return info(
    `this cluster wrote the ${consulKind} entry ${name}, which has no resource now`,
    'It is still in force. Apply its resource again, which consul-injector export prints; deleting that resource deletes the entry.',
  );
}

function formerFinding({ consulKind }: ConfigKind, name: string): Finding {
  return info(
    `the ${consulKind} entry ${name}, from before global.enableConsulNamespaces was changed, is still in force`,
    "It goes once its resource is synced and nothing runs under a name from before. The resource's status says what it waits for.",
  );
}

async function* checkConsul(
  installation: Installation,
  resources: ConfigResource[],
  signal: AbortSignal,
): AsyncGenerator<Finding> {
  const consul = await reachConsul(installation, signal);
  if (await hasAcls(consul, signal)) {
    const { text } = await installation.injectorToken(signal);
    const injector = consul.with({ token: () => text || undefined });
    const refused = await refusedAccess(
      injector,
      [{ Resource: 'intention', Segment: 'any-service', Access: 'write' }],
      signal,
    );
    if (refused.length > 0) {
      yield error(
        "the injector's Consul token may not write intentions",
        'Run acl-init, which brings its policy up to date.',
      );
    }
  }
  const named = new Set(resources.map(({ kind, entryName }) => entryKey(kind, entryName)));
  const isFormerEntry = (kind: ConfigKind, entry: StoredEntry): boolean =>
    resources.some(
      (resource) =>
        resource.kind === kind &&
        resource.formerName === nameOfEntry(entry) &&
        isSameMarker(markerOf(entry, installation.clusterId), resource),
    );
  for (const kind of CONFIG_KINDS) {
    for (const entry of (await listEntries(consul, kind.consulKind, signal))?.body ?? []) {
      const name = nameOfEntry(entry);
      if (entry.Meta?.[MARK.clusterId] !== installation.clusterId || named.has(entryKey(kind, name))) continue;
      if (isInherited(entry)) continue;
      yield isFormerEntry(kind, entry) ? formerFinding(kind, name) : leftoverFinding(kind, name);
    }
  }
}

export const configEntries: Check = {
  id: 'config-entries',
  title: 'every config entry resource is synced to Consul',
  async *run(installation, signal) {
    const { kube, reads, clock, settings } = installation;
    if (!installation.syncsConfigEntries) throw new NotApplicable('config entries are turned off');
    const kinds = yield* checkCrds(installation, signal);
    if (kinds.length === 0) return;
    const lists = kinds.map((kind) => reads.configResources(kind, settings.consulNamespaces));
    const resources = (await Promise.all(lists)).flat();
    yield* resources.flatMap(checkResource);
    yield* checkEarlyResources(resources);
    const lease = (await readConsulK8sLeases(kube, signal)).find((each) => expiryOf(each) > clock.now());
    if (!lease) return yield* checkConsul(installation, resources, signal);
    yield info(
      `consul-k8s runs in the namespace ${lease.metadata?.namespace}, so config entries are left to it`,
      'To hand them over, follow docs/tasks/migrating.md.',
    );
  },
};
