import { isObject } from '../values/json.ts';
import { CONFIG_KINDS, entryKey } from './kinds.ts';
import { referencesIn, textIn } from './references.ts';
import type { ConfigResource } from './resource.ts';
import { textAt, valuesAt } from './spec-fields.ts';
import { namespaceOfWildcard } from './translation.ts';

/** The names and subsets of this datacenter that a resource is about. Consul accepts any, so a typo shows nowhere else. */

/** Gives the resource that configures an entry, by the entry's key. */
export type ResourceLookup = (key: string) => ConfigResource | undefined;

/** What this cluster has, whether or not Consul knows of it just now. */
export interface ClusterNames {
  has: (name: string) => boolean;
  all: () => string[];
  resourceAt: ResourceLookup;
}

/** A place where a resource sends calls to a name. */
export interface Target {
  name: string;
  subset: string | undefined;
}

export interface Subset {
  name: string;
  filter: string;
}

const ROUTING_KINDS = ['ServiceResolver', 'ServiceSplitter', 'ServiceRouter'];
const ELSEWHERE = ['peer', 'datacenter', 'datacenters', 'samenessGroup'];

const isLocal = (fields: unknown): boolean => !ELSEWHERE.some((field) => valuesAt(fields, field).some(Boolean));
const isWildcard = (name: string): boolean => name === '*' || namespaceOfWildcard(name) !== undefined;

function resourcesNamed(name: string, kinds: string[], resourceAt: ResourceLookup): ConfigResource[] {
  return CONFIG_KINDS.filter(({ kind }) => kinds.includes(kind)).flatMap(
    (kind) => resourceAt(entryKey(kind, name)) ?? [],
  );
}

/**
 * Whether the resource's name works without any instance, because the resource sends its calls to another name or out
 * of the mesh.
 */
function givesName({ kind, spec, entryName }: ConfigResource): boolean {
  if (kind.kind === 'ServiceDefaults') return valuesAt(spec, 'destination').length > 0;
  if (!ROUTING_KINDS.includes(kind.kind)) return !kind.isAboutService;
  return referencesIn(kind, spec).some(({ name = entryName, fields }) => name !== entryName || !isLocal(fields));
}

export function isGivenByResource(name: string, resourceAt: ResourceLookup): boolean {
  const kinds = [...ROUTING_KINDS, 'ServiceDefaults', 'IngressGateway', 'TerminatingGateway'];
  return resourcesNamed(name, kinds, resourceAt).some(givesName);
}

/** The resource's own name comes first, if that needs something behind it. */
export function namesMentionedBy(resource: ConfigResource): string[] {
  const { kind, spec, entryName } = resource;
  const others = referencesIn(kind, spec).flatMap(({ name, fields }) => (name && isLocal(fields) ? name : []));
  return [...new Set([...(givesName(resource) ? [] : [entryName]), ...others])].filter((name) => !isWildcard(name));
}

/** Where a resolver, a splitter or a router sends calls. A split with no weight gets none. */
export function targetsOf({ kind, spec, entryName }: ConfigResource): Target[] {
  if (!ROUTING_KINDS.includes(kind.kind)) return [];
  const targets = referencesIn(kind, spec)
    .filter(
      ({ fields }) => isLocal(fields) && (kind.kind !== 'ServiceSplitter' || Number(textIn(fields, 'weight')) > 0),
    )
    .map(({ name = entryName, fields }) => ({ name, subset: textIn(fields, 'serviceSubset') }));
  const subset = textAt(spec, 'defaultSubset');
  return subset ? [{ name: entryName, subset }, ...targets] : targets;
}

/** The subsets that a resolver defines. */
export function subsetsOf({ kind, spec }: ConfigResource): Subset[] {
  const [subsets] = kind.kind === 'ServiceResolver' ? valuesAt(spec, 'subsets') : [];
  return Object.entries(isObject(subsets) ? subsets : {}).map(([name, subset]) => ({
    name,
    filter: textAt(subset, 'filter') ?? '',
  }));
}

/** The subsets of a name. Undefined if no resource is the name's resolver. */
export function subsetsOfName(name: string, resourceAt: ResourceLookup): Subset[] | undefined {
  const [resolver] = resourcesNamed(name, ['ServiceResolver'], resourceAt);
  return resolver && subsetsOf(resolver);
}

/** Whether the resolver itself, or its name's splitter or router, sends calls to this subset of it. */
export function getsCalls(resolver: ConfigResource, subset: string, resourceAt: ResourceLookup): boolean {
  const { entryName } = resolver;
  const senders = [resolver, ...resourcesNamed(entryName, ['ServiceSplitter', 'ServiceRouter'], resourceAt)];
  return senders.flatMap(targetsOf).some((target) => target.name === entryName && target.subset === subset);
}

/** The keys of an instance's meta that a filter reads, as `Service.Meta.KEY` or `Service.Meta["KEY"]`. */
export function metaKeysIn(filter: string): string[] {
  const uses = filter.matchAll(/Service\.Meta(?:\.([\w/-]+)|\[\s*"([^"]+)"\s*\])/g);
  return [...new Set(Array.from(uses, ([, dotted, quoted]) => dotted ?? quoted ?? ''))];
}
