import { InvalidValue, quote } from '../../runtime/errors.ts';
import { isObject } from '../values/json.ts';
import { DURATION_RULES } from './durations.ts';
import { sentSpecOf } from './entry.ts';
import { ENVOY_RULES } from './envoy-rules.ts';
import { type Check, mapFields } from './map-fields.ts';
import { checkEntryName, nameRules } from './name-rules.ts';
import { type ConfigResource, describeResource, nameInSpec } from './resource.ts';
import { VALUE_RULES } from './value-rules.ts';

/** The rules that Consul does not judge. The webhook and the controller both apply them, as the webhook may be down. */

export interface Problem {
  /** The reason of the `Synced` condition. */
  reason: string;
  message: string;
}

/** Keeps each team to its own services. */
export interface NamespacePolicy {
  /** The one namespace whose resources may affect the whole mesh. */
  releaseNamespace: string;
  homeNamespaceOf: (name: string) => string | undefined;
  /** Resolves once `homeNamespaceOf` knows every home. Before that, a name may only seem to have none. */
  homesKnown: Promise<void>;
}

const invalid = (message: string): Problem => ({ reason: 'InvalidSpec', message });

function namePathOf({ kind, spec }: ConfigResource): string {
  return kind.nameField && nameInSpec(kind, spec) ? `spec.${kind.nameField.join('.')}` : 'metadata.name';
}

/** Runs a check, and puts the field's path before its complaint. */
function checkAt<T>(path: string, check: Check<T>, value: T): void {
  try {
    check(value);
  } catch (error) {
    throw error instanceof InvalidValue ? new InvalidValue(`${path}: ${error.message}`) : error;
  }
}

/** The first name or value that Consul would store, although it does harm or does nothing. */
function fieldProblem(resource: ConfigResource): Problem | undefined {
  const rules = [...nameRules(resource.entryName), ...DURATION_RULES, ...VALUE_RULES, ...ENVOY_RULES];
  try {
    checkAt(namePathOf(resource), checkEntryName, resource);
    // This first pass refuses a spec that is too deep for any other.
    mapFields(resource.spec, ({ value }) => value);
    mapFields(sentSpecOf(resource), (field) => {
      for (const [isAbout, check] of rules) if (isAbout(field)) checkAt(field.path, check, field.value);
      return field.value;
    });
    return undefined;
  } catch (error) {
    if (error instanceof InvalidValue) return invalid(error.message);
    throw error;
  }
}

export function specProblem(resource: ConfigResource): Problem | undefined {
  const { kind, name, spec, entryName } = resource;
  if (kind.onlyName && name !== kind.onlyName) {
    return invalid(`metadata.name: Consul has only one ${kind.kind}; name it ${quote(kind.onlyName)}`);
  }
  if (kind.kind === 'ServiceIntentions' && !nameInSpec(kind, spec)) {
    return invalid('spec.destination.name: give the name of the service that is called, or "*" for all');
  }
  // The destination is not sent, so Consul would not notice that it names another tenant's service.
  const destination = kind.kind === 'ServiceIntentions' && isObject(spec.destination) ? spec.destination : {};
  const extra = Object.keys(destination).find(
    (key) => key !== 'name' && !['', 'default'].includes(String(destination[key])),
  );
  if (extra) return invalid(`spec.destination.${extra}: a destination has only a name in Consul Community Edition`);
  // Consul matches keys in any case, so these could override the entry's identity or our mark.
  const reserved = Object.keys(spec).find((key) => /^(kind|name|meta)$/i.test(key) && key !== 'meta');
  if (reserved) return invalid(`spec.${reserved}: the injector sets this field of the entry; remove it`);
  if (spec.meta != null && !isObject(spec.meta)) return invalid('spec.meta: write a map, such as {team: payments}');
  // Consul would store a number or a boolean as text, and the entry would never look like the one that we wrote.
  const notText = Object.entries(spec.meta ?? {}).find(([, value]) => typeof value !== 'string');
  if (notText) return invalid(`spec.meta: the value of ${quote(notText[0])} must be text; put it in quotes`);
  if ((nameInSpec(kind, spec) ?? name) !== entryName) {
    return invalid(
      `${namePathOf(resource)}: this resource has written the entry ${quote(entryName)}, and cannot move to another; make a new resource`,
    );
  }
  return fieldProblem(resource);
}

export function namespaceProblem(resource: ConfigResource, policy: NamespacePolicy | undefined): Problem | undefined {
  if (!policy) return undefined;
  const { kind, namespace, entryName } = resource;
  const isMeshWide = !kind.isAboutService || entryName === '*';
  const allowed = isMeshWide ? policy.releaseNamespace : policy.homeNamespaceOf(entryName.toLowerCase());
  if (allowed === undefined || allowed === namespace) return undefined;
  const why = isMeshWide ? `this ${kind.kind} can affect the whole mesh` : `${quote(entryName)} has its home elsewhere`;
  return {
    reason: 'WrongNamespace',
    message: `metadata.namespace: ${why}, so configEntries.homeNamespaceOnly allows it only in the namespace ${allowed}`,
  };
}

export function duplicateProblem(resource: ConfigResource, owner: ConfigResource): Problem {
  return {
    reason: 'DuplicateResource',
    message: `${namePathOf(resource)}: ${describeResource(owner)} already configures ${quote(resource.entryName)}, and Consul has one such entry for all namespaces; edit that resource instead`,
  };
}

/**
 * Of the resources for one entry, the one that gets it: one that the policy allows, then one that has written the
 * entry, then the oldest.
 */
export function chooseOwner(
  resources: ConfigResource[],
  policy: NamespacePolicy | undefined,
  hasWritten: (resource: ConfigResource) => boolean,
): ConfigResource | undefined {
  const isForbidden = (resource: ConfigResource): boolean => namespaceProblem(resource, policy) !== undefined;
  return resources.toSorted(
    (a, b) =>
      Number(isForbidden(a)) - Number(isForbidden(b)) ||
      Number(hasWritten(b)) - Number(hasWritten(a)) ||
      a.createdAt.localeCompare(b.createdAt) ||
      a.uid.localeCompare(b.uid),
  )[0];
}
