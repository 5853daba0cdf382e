import { isObject } from '../values/json.ts';
import type { ConfigKind } from './kinds.ts';
import { foldKey, keyIn } from './map-fields.ts';

type Fields = Record<string, unknown>;

/** Where a spec has objects that name a service, each with an optional `namespace` beside the name. */
export interface Place {
  /** It passes through lists, and `*` stands for each key of a map. */
  path: string;
  /** A `service` that is left out is the entry's own. */
  nameKey: 'name' | 'service';
  /** These are an intention's callers, where `*` may stand for the names of one namespace. */
  isCaller?: true;
}

const named = (path: string): Place => ({ path, nameKey: 'name' });
const target = (path: string): Place => ({ path, nameKey: 'service' });

/** The services that Consul's builtin Envoy extensions call or patch. */
const EXTENSION_PLACES = [
  'config.grpcService.target.service',
  'config.httpService.target.service',
  'pluginConfig.vmConfig.code.remote.httpURI.service',
  'patches.resourceFilter.services',
].map((path) => named(`envoyExtensions.arguments.${path}`));

const PLACES: Record<string, Place[]> = {
  ProxyDefaults: EXTENSION_PLACES,
  ServiceDefaults: [named('upstreamConfig.overrides'), ...EXTENSION_PLACES],
  ServiceResolver: [target('redirect'), target('failover.*'), target('failover.*.targets')],
  ServiceSplitter: [target('splits')],
  ServiceRouter: [target('routes.destination')],
  ServiceIntentions: [{ ...named('sources'), isCaller: true }],
  IngressGateway: [named('listeners.services')],
  TerminatingGateway: [named('services')],
  ExportedServices: [named('services')],
};

/** One object of a spec that names a service. */
export interface Reference {
  place: Place;
  /** As the user wrote it, such as `spec.routes[0].destination`. */
  path: string;
  fields: Fields;
  name: string | undefined;
  namespace: string | undefined;
  peer: string | undefined;
}

/** A field as Consul reads it: its key in any spelling, a number as text, and empty text as none. */
export function textIn(fields: Fields, name: string): string | undefined {
  const value = fields[keyIn(fields, name)];
  return ['string', 'number', 'boolean'].includes(typeof value) && value !== '' ? String(value) : undefined;
}

/** A copy with these fields replaced, in whichever spelling they have. Those set to undefined are removed. */
export function withFields(fields: Fields, changes: Fields): Fields {
  const changed = Object.entries(changes).map(([name, value]) => [keyIn(fields, name), value]);
  return Object.fromEntries(
    Object.entries({ ...fields, ...Object.fromEntries(changed) }).filter(([, value]) => value !== undefined),
  );
}

function mapObjectsAt(
  fields: Fields,
  [wanted, ...rest]: string[],
  path: string,
  change: (fields: Fields, path: string) => Fields,
): Fields {
  if (wanted === undefined) return change(fields, path);
  const mapItem = (item: unknown, itemPath: string): unknown =>
    isObject(item) ? mapObjectsAt(item, rest, itemPath, change) : item;
  return Object.fromEntries(
    Object.entries(fields).map(([key, value]) => {
      if (wanted !== '*' && foldKey(key) !== foldKey(wanted)) return [key, value];
      if (!Array.isArray(value)) return [key, mapItem(value, `${path}.${key}`)];
      return [key, value.map((item, n) => mapItem(item, `${path}.${key}[${n}]`))];
    }),
  );
}

/** A copy of the spec in which `change` has replaced each object that names a service. */
export function mapReferences({ kind }: ConfigKind, spec: Fields, change: (reference: Reference) => Fields): Fields {
  return (PLACES[kind] ?? []).reduce(
    (mapped, place) =>
      mapObjectsAt(mapped, place.path.split('.'), 'spec', (fields, path) => {
        const [name, namespace, peer] = [place.nameKey, 'namespace', 'peer'].map((key) => textIn(fields, key));
        return change({ place, path, fields, name, namespace, peer });
      }),
    spec,
  );
}

export function referencesIn(kind: ConfigKind, spec: Fields): Reference[] {
  const references: Reference[] = [];
  mapReferences(kind, spec, (reference) => {
    references.push(reference);
    return reference.fields;
  });
  return references;
}
