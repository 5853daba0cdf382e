/** The ServiceIntentions that keep the needed calls going. They open nothing that is refused today. */
import { UNCERTAIN_DEFAULT } from '../../consul/default-intention.ts';
import { resourceOf } from '../../mesh/config-entries/export.ts';
import { CONFIG_API_VERSION, INTENTIONS_KIND } from '../../mesh/config-entries/kinds.ts';
import { isInherited, MARK } from '../../mesh/config-entries/ownership.ts';
import { describeResource, isSynced, unsyncedCause } from '../../mesh/config-entries/resource.ts';
import { readStoredName } from '../../mesh/config-entries/translation.ts';
import { nameOfSource, sourcesIn, writtenSourcesIn } from '../../mesh/config-entries/wildcards.ts';
import { groupBy } from '../../runtime/group-by.ts';
import type { NameSpelling } from '../name-spelling.ts';
import type { Pair } from './needed-pairs.ts';
import { hasPermissions, intentionFinder, isDenial, isLocal, type PresentIntentions } from './present-intentions.ts';

/** `kubectl apply` writes it anew. */
const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

export interface IntentionsManifest {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace: string; labels?: object; annotations?: object };
  spec: { sources?: object[] };
}

export interface IntentionsContext {
  present: PresentIntentions;
  names: NameSpelling;
  /** Where a new resource about a flat name belongs. */
  namespaceOf: (name: string) => string;
}

/** As in `web => api`, with wildcards as users write them. */
export function describePair({ namespaces }: NameSpelling, from: string, to: string): string {
  const spelt = (stored: string): string => {
    if (!namespaces || stored === '*') return stored;
    const { name, namespace } = readStoredName(stored, namespaces);
    return `${name}.${namespace}`;
  };
  return `${spelt(from)} => ${spelt(to)}`;
}

/** The existing manifest of a destination, with the callers that it names, or why no manifest can be printed. */
type Basis = { manifest: IntentionsManifest; callers: string[]; caveat?: string } | { obstacle: string };

function basisFor(destination: string, { present, names, namespaceOf }: IntentionsContext): Basis {
  const { resource, metadata } = present.resources.get(destination) ?? {};
  if (resource) {
    // `kubectl apply` would remove the labels and annotations that the manifest left out.
    const annotations = Object.entries(metadata?.annotations ?? {}).filter(([key]) => key !== LAST_APPLIED);
    const manifest = {
      apiVersion: CONFIG_API_VERSION,
      kind: INTENTIONS_KIND.kind,
      metadata: {
        name: resource.name,
        namespace: resource.namespace,
        labels: (metadata as { labels?: object } | undefined)?.labels,
        annotations: annotations.length > 0 ? Object.fromEntries(annotations) : undefined,
      },
      spec: resource.writtenSpec,
    };
    const caveat = isSynced(resource)
      ? undefined
      : `${describeResource(resource)} is not synced: ${unsyncedCause(resource)}`;
    return { manifest, callers: sourcesIn(resource.spec).filter(isLocal).map(nameOfSource), caveat };
  }
  const found = present.entries.get(destination);
  // What a name has from its namespace's `*` stays in force beside a resource of its own.
  const stored = found && !isInherited(found) ? found : undefined;
  const { [MARK.clusterId]: cluster, [MARK.namespace]: namespace, [MARK.resourceName]: name } = stored?.Meta ?? {};
  if (cluster) return { obstacle: `its intentions are written by ${namespace}/${name} of the cluster ${cluster}` };
  const entry = stored ?? { Kind: INTENTIONS_KIND.consulKind, Name: destination, CreateIndex: 0, ModifyIndex: 0 };
  const manifest = resourceOf(INTENTIONS_KIND, entry, names.namespaces) as IntentionsManifest | undefined;
  if (!manifest) return { obstacle: 'no resource can name it' };
  manifest.metadata.namespace ??= namespaceOf(destination);
  // The annotation adopts an entry that exists.
  if (!stored) manifest.metadata.annotations = undefined;
  return { manifest, callers: writtenSourcesIn(entry).filter(isLocal).map(nameOfSource) };
}

/** Picks the pairs that need a source of their own in an intention, and collects the notes and problems about them. */
function pairsToAllow(
  pairs: Pair[],
  { present, names }: IntentionsContext,
): { allowed: Pair[]; notes: string[]; problems: string[] } {
  const deciding = intentionFinder(present.entries);
  const notes: string[] = [];
  const problems = new Set<string>();
  const allowed = pairs.filter(({ from, to, peer, behind }) => {
    const note = (text: string): false => {
      notes.push(`${peer ? `${names.of(from)} => ${to} (peer ${peer})` : describePair(names, from, to)} ${text}`);
      return false;
    };
    if (peer) return note("needs an intention in that peer's cluster, with this cluster as the source's peer");
    const intention = deciding(from, to);
    if (!intention && !present.byDefault.isCertain) problems.add(UNCERTAIN_DEFAULT);
    const by =
      intention && `the intention ${describePair(names, nameOfSource(intention.source), intention.destination)}`;
    if (intention ? isDenial(intention.source) : !present.byDefault.allows) {
      return note(
        `is left out, as ${by ?? 'the default'} denies it today; consul-injector trace prints what would allow it`,
      );
    }
    if (intention && hasPermissions(intention.source)) {
      return note(
        `is left to the permissions of ${by}; the default decides a request that matches none, whatever * => * says`,
      );
    }
    if (behind)
      note(`is allowed unseen, as Consul may split, redirect or fail over the calls to ${names.of(behind)} there`);
    return true;
  });
  return { allowed, notes, problems: [...problems] };
}

/** A destination has one resource for all its callers, so each manifest is the present one with sources added. */
export function intentionsAllowing(
  pairs: Pair[],
  context: IntentionsContext,
): { manifests: IntentionsManifest[]; notes: string[]; problems: string[] } {
  const { names } = context;
  const { allowed, notes, problems } = pairsToAllow(pairs, context);
  const byDestination = groupBy(allowed, ({ to }) => to);
  const manifests = [...byDestination.keys()].sort().flatMap((destination) => {
    const callers = (byDestination.get(destination) ?? []).map(({ from }) => from);
    const basis = basisFor(destination, context);
    if ('obstacle' in basis) {
      const sources = callers.map((caller) => names.of(caller)).join(', ');
      problems.push(`left out ${names.of(destination)}, as ${basis.obstacle}; it must allow ${sources}`);
      return [];
    }
    const { manifest, caveat } = basis;
    if (caveat) problems.push(caveat);
    const listed = new Set(basis.callers);
    const added = callers
      .filter((caller) => !listed.has(caller))
      .map((caller) => {
        const { name, namespace } = names.split(caller);
        return { name, ...(namespace && namespace !== manifest.metadata.namespace && { namespace }), action: 'allow' };
      });
    return { ...manifest, spec: { ...manifest.spec, sources: [...(manifest.spec.sources ?? []), ...added] } };
  });
  return { manifests, notes, problems };
}
