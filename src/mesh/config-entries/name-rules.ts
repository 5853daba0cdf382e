import { InvalidValue, quote } from '../../runtime/errors.ts';
import { isOurUpstream } from '../catalog/names.ts';
import { isObject } from '../values/json.ts';
import { checkRe2 } from '../values/re2.ts';
import { checkNameLength } from '../values/syntax.ts';
import type { ConfigKind } from './kinds.ts';
import { asText, endsIn, type FieldRule } from './map-fields.ts';

/**
 * Consul stores any text as a name. It also makes each service that an entry is about an upstream of every transparent
 * proxy that may call it, so one name that breaks a proxy's configuration keeps all those proxies from starting.
 */

/** What Consul refuses in the path of a URL. */
export const UNPRINTABLE = /[^\p{L}\p{M}\p{N}\p{P}\p{S} ]/u;

const notAName = (name: string, cause: string): InvalidValue =>
  new InvalidValue(`${quote(name)} ${cause}, so it is not a service's name`);

/** Consul would store an entry under a name that fails this, but no URL could read or delete the entry. */
function checkName(name: string): void {
  const [unprintable] = UNPRINTABLE.exec(name) ?? [];
  if (unprintable === '\n')
    throw new InvalidValue(`${quote(name)} holds a line break; write the name on its key's line, with no | or >`);
  if (unprintable) {
    const code = unprintable.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0');
    throw new InvalidValue(`${quote(name)} holds the unprintable character U+${code}; remove it`);
  }
  if (name !== name.trim()) throw new InvalidValue(`${quote(name)} begins or ends with a space; remove it`);
  if (/^\.\.?$|\//.test(name)) throw notAName(name, 'is a path');
}

/** Consul joins a target's names with ":" and "?", and splits them there again. The proxy then waits for endpoints in vain. */
export function checkTargetName(name: string): void {
  checkName(name);
  const [separator] = /[:?]/.exec(name) ?? [];
  if (separator) throw notAName(name, `holds "${separator}", which Consul keeps for itself`);
  checkNameLength(name);
}

/** Consul puts a source's name into a regular expression unescaped. If that is invalid, the callee has no listener. */
function checkSourceName(name: string): void {
  checkTargetName(name);
  if (name !== '*') checkRe2(name);
}

export function checkEntryName(kind: ConfigKind, entryName: string): void {
  if (isOurUpstream(entryName))
    throw new InvalidValue(`${quote(entryName)} is kept for the proxies; choose another name`);
  (kind.isAboutService ? checkTargetName : checkName)(entryName);
}

/** The rules for the names inside the spec of the entry `entryName`. */
export function nameRules(entryName: string): FieldRule[] {
  const checkKeys = (subsets: unknown): void => {
    for (const subset of isObject(subsets) ? Object.keys(subsets) : []) {
      checkTargetName(subset);
      checkNameLength(`${subset}.${entryName}`);
    }
  };
  return [
    [endsIn('service', 'services.name', 'overrides.name'), asText(checkTargetName)],
    [endsIn('serviceSubset', 'defaultSubset'), asText(checkTargetName)],
    [endsIn('datacenter', 'datacenters', 'peer', 'peerName'), asText(checkTargetName)],
    [endsIn('namespace', 'partition', 'samenessGroup', 'providers.name'), asText(checkName)],
    [endsIn('sources.name'), asText(checkSourceName)],
    [endsIn('spec.subsets', 'spec.failover'), checkKeys],
  ];
}
