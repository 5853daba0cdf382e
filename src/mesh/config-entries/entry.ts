import { createHash } from 'node:crypto';
import { isObject } from '../values/json.ts';
import { endsIn, type Field, FREE_FORM_FIELDS, mapFields } from './map-fields.ts';
import type { ConfigResource } from './resource.ts';
import { withWholePaths } from './route-paths.ts';

/** What is sent to Consul, which matches keys in any case. */
export interface EntryBody {
  Kind: string;
  Name?: string;
  Meta?: Record<string, unknown>;
  [field: string]: unknown;
}

/** An entry as Consul returns it: normalised, and with keys in its own spelling. */
export interface StoredEntry extends EntryBody {
  Meta?: Record<string, string>;
  CreateIndex: number;
  ModifyIndex: number;
}

/** Community Edition refuses these keys even when they are empty, as templates for consul-k8s often leave them. */
const ENTERPRISE_FIELDS = ['namespace', 'partition', 'samenessGroup'];

export const nameOfEntry = ({ Kind, Name }: EntryBody): string => Name ?? Kind;

function sentFields(fields: Record<string, unknown>, unsent: string[], parentPath: string): Record<string, unknown> {
  const sentValue = (value: unknown, path: string): unknown => {
    if (Array.isArray(value)) return value.map((item) => sentValue(item, path));
    return isObject(value) ? sentFields(value, unsent, `${path}.`) : value;
  };
  return Object.fromEntries(
    Object.entries(fields)
      .filter(
        ([key, value]) => !unsent.includes(parentPath + key) && !(value === '' && ENTERPRISE_FIELDS.includes(key)),
      )
      .map(([key, value]) => [key, FREE_FORM_FIELDS.includes(key) ? value : sentValue(value, parentPath + key)]),
  );
}

/** The part of the spec that is meant for Consul. */
export function sentSpecOf({ kind, spec }: ConfigResource): Record<string, unknown> {
  return sentFields(spec, kind.unsent ?? [], '');
}

const isBytes = endsIn('trustedCA.inlineBytes');

/**
 * Kubernetes writes bytes in base64, and so do Consul's answers. But in a write Consul takes text for the bytes
 * themselves, so they go as a list of numbers. A certificate in PEM is never base64, and goes as it is.
 */
function withDecodedBytes(field: Field): unknown {
  const { value } = field;
  const isEncoded = isBytes(field) && typeof value === 'string' && /^[A-Za-z0-9+/=\s]+$/.test(value);
  return isEncoded ? [...Buffer.from(value, 'base64')] : value;
}

/** The spec in the form that makes Consul do what it says, with a kind, a name and our `mark` among its meta. */
export function entryOf(resource: ConfigResource, mark: Record<string, string>): EntryBody {
  const { kind, entryName } = resource;
  const { meta, ...fields } = mapFields(withWholePaths(sentSpecOf(resource)), withDecodedBytes);
  const Meta = { ...(isObject(meta) && meta), ...mark };
  return {
    ...fields,
    Kind: kind.consulKind,
    // The mesh entry has no name, and Consul refuses one.
    ...(kind.consulKind !== 'mesh' && { Name: entryName }),
    ...(Object.keys(Meta).length > 0 && { Meta }),
  };
}

/** The API server sorts a spec's keys, so equal specs have equal hashes. */
export function hashOf(body: EntryBody): string {
  return createHash('sha256').update(JSON.stringify(body)).digest('hex').slice(0, 16);
}
