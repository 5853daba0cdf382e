import { stringify } from 'yaml';
import { resourceOf, specOf } from '../../../mesh/config-entries/export.ts';
import { CONFIG_API_VERSION, CONFIG_KINDS } from '../../../mesh/config-entries/kinds.ts';
import { isInherited } from '../../../mesh/config-entries/ownership.ts';
import { isSynced } from '../../../mesh/config-entries/resource.ts';
import { splitName } from '../../../mesh/namespaces/names.ts';
import type { NameSpelling, WrittenName } from '../../name-spelling.ts';
import type { HttpRequest } from '../destination/dialed.ts';
import { describeRequest } from './http-match.ts';
import { whyNotSynced } from './route.ts';
import type { Sources } from '../sources.ts';
import { couldNotCheck, fail, type Verdict } from '../step.ts';

export interface IntentionPair {
  source: string;
  /** Set for a caller in another cluster: this one's name for that. */
  peer?: string;
  destination: string;
  /** Where a new resource belongs, if the destination's name does not say. */
  namespace: string;
}

interface IntentionSource {
  name?: string;
  namespace?: string;
  peer?: string;
  action?: string;
  permissions?: object[];
}

interface IntentionsManifest {
  metadata: { name: string; namespace: string; annotations?: Record<string, string> };
  spec: { sources?: IntentionSource[] };
}

const KIND = 'ServiceIntentions';

export function describeSource(names: NameSpelling, name: string, peer: string | undefined): string {
  return peer ? `${name} of the peer ${peer}` : names.of(name);
}

/** A peer's flat name has no namespace, even where this cluster's names all have one. */
function writtenSource(names: NameSpelling, { source, peer }: IntentionPair): WrittenName & { peer?: string } {
  if (!peer) return names.split(source);
  return { ...((names.namespaces && splitName(source)) || { name: source }), peer };
}

/** A request that the permissions of an intention do not let through. */
export interface DeniedRequest {
  request: HttpRequest;
  /**
   * The permissions as Consul has them. They may come from a wildcard source, which a source for the caller itself
   * would replace.
   */
  permissions: object[];
}

function permissionsAllowing({ request, permissions }: DeniedRequest): object[] {
  const earlier = specOf({ Kind: '', Permissions: permissions, CreateIndex: 0, ModifyIndex: 0 })
    .permissions as object[];
  return [{ action: 'allow', http: { pathExact: request.path, methods: [request.method] } }, ...earlier];
}

/** The sources of a resource in `namespace`, changed as little as it takes for `caller` to be let through. */
export function allowing(
  sources: IntentionSource[],
  caller: WrittenName & { peer?: string },
  namespace: string,
  denied?: DeniedRequest,
): IntentionSource[] {
  const isInCallersNamespace = (source: IntentionSource): boolean =>
    caller.namespace === undefined || caller.namespace === (source.namespace || (caller.peer ? '' : namespace));
  const own = sources.find(
    (each) => each.name === caller.name && (each.peer || undefined) === caller.peer && isInCallersNamespace(each),
  );
  const rule = denied
    ? { action: undefined, permissions: permissionsAllowing(denied) }
    : { action: 'allow', permissions: undefined };
  if (own) return sources.map((each) => (each === own ? { ...own, ...rule } : each));
  return [
    ...sources,
    { ...(caller.namespace === namespace && !caller.peer ? { name: caller.name } : caller), ...rule },
  ];
}

/**
 * A destination has one resource for all its callers, so the manifest is that of the resource or the entry that exists.
 * A resource that is not synced is given as the cause instead, since applying it again would change nothing.
 * Undefined if nothing would sync a resource.
 */
async function presentIntentions(
  sources: Sources,
  pair: IntentionPair,
): Promise<IntentionsManifest | Verdict | undefined> {
  const { destination, namespace } = pair;
  const kind = CONFIG_KINDS.find((known) => known.kind === KIND);
  if (!kind) throw new Error(`${KIND} is not a known kind`);
  const resources = (await sources.resources(kind)).filter(
    ({ entryName, isForeignEntry }) => entryName === destination && !isForeignEntry,
  );
  const resource = resources.find(isSynced) ?? resources[0];
  // With ours turned off, a synced resource shows that another controller is at work, such as that of consul-k8s.
  if (!resources.some(isSynced) && !(await sources.installation()).syncsConfigEntries) return undefined;
  if (resource && !isSynced(resource)) return whyNotSynced(resource);
  if (resource) return { metadata: { name: resource.name, namespace: resource.namespace }, spec: resource.writtenSpec };
  const found = await sources.entry(kind.consulKind, destination);
  // What the name has from its namespace's `*` stays in force beside a resource of its own.
  const stored = found && !isInherited(found) ? found : undefined;
  const entry = stored ?? { Kind: kind.consulKind, Name: destination, CreateIndex: 0, ModifyIndex: 0 };
  const { metadata, spec } = resourceOf(kind, entry, sources.names.namespaces) as IntentionsManifest;
  // The annotation adopts an entry that exists.
  const annotations = stored && metadata.annotations;
  return {
    metadata: { name: metadata.name, namespace: metadata.namespace ?? namespace, annotations },
    spec,
  };
}

/** The failure of a denied call. Its remedy is a manifest that `kubectl apply` takes as it is. */
export async function denial(
  sources: Sources,
  pair: IntentionPair,
  message: string,
  denied?: DeniedRequest,
): Promise<Verdict> {
  const { names } = sources;
  const [source, destination] = [describeSource(names, pair.source, pair.peer), names.of(pair.destination)];
  try {
    const present = await presentIntentions(sources, pair);
    if (!present) {
      // Consul itself knows only its own names.
      const what = denied ? `${describeRequest(denied.request)} from ${pair.source}` : `the source ${pair.source}`;
      return fail(
        message,
        `Allow ${what} in the intentions of ${pair.destination}, in Consul itself: config entries are turned off, so a ${KIND} would not be synced.`,
      );
    }
    if ('status' in present) return fail(`${message}; ${present.message}`, present.remedy);
    const { metadata, spec } = present;
    const allowed = {
      ...spec,
      sources: allowing(spec.sources ?? [], writtenSource(names, pair), metadata.namespace, denied),
    };
    const manifest = stringify(
      { apiVersion: CONFIG_API_VERSION, kind: KIND, metadata, spec: allowed },
      { version: '1.1' },
    );
    return fail(message, `# Give this to kubectl apply -f -\n${manifest}`);
  } catch (error) {
    // A manifest that left out the present sources would lock those callers out.
    const { message: cause } = couldNotCheck('its present sources', error);
    return fail(message, `Allow the source ${source} in the ${KIND} of ${destination}; ${cause}.`);
  }
}
