import { InvalidValue, quote } from '../../runtime/errors.ts';
import { isObject } from '../values/json.ts';
import { DURATION_RULES } from './durations.ts';
import { sentSpecOf } from './entry.ts';
import { ENVOY_RULES } from './envoy-rules.ts';
import { deploymentProblem, type OwnGateways, whyNotForTenants } from './gateway-rules.ts';
import { type Check, mapFields } from './map-fields.ts';
import { checkEntryName, nameRules } from './name-rules.ts';
import {
  ADDED_SOURCE_RULE,
  checkNamespaces,
  checkShortName,
  destinationNamespaceOf,
  PARTITION_RULE,
} from './namespace-rules.ts';
import { referencesIn } from './references.ts';
import { type ConfigResource, describeResource, isMeshWide, nameInSpec } from './resource.ts';
import { valuesAt } from './spec-fields.ts';
import { inShortNames } from './translation.ts';
import { VALUE_RULES } from './value-rules.ts';
import type { Problem } from './problem.ts';

/** The rules that Consul does not judge. The webhook and the controller both apply them, as the webhook may be down. */

/**
 * Which namespace may configure which flat name. With Consul namespaces on, a name holds its namespace, and its owner
 * is not looked up.
 */
export interface NamespacePolicy {
  /** Set if each team is kept to its own names: the one namespace whose resources may affect the whole mesh. */
  meshWideNamespace: string | undefined;
  /** With peering on, the namespaces that may open the mesh to a peer. */
  exportingNamespaces?: string[];
  ownGateways?: OwnGateways;
  ownerOf: (name: string) => string | undefined;
  /** Whether a name that has no owner is reserved for `meshWideNamespace`, as the names that our gateways link are. */
  isInjectorsName?: (name: string) => boolean;
}

const invalid = (message: string): Problem => ({ reason: 'InvalidSpec', message });

const misplaced = (message: string): Problem => ({ reason: 'WrongNamespace', message });

function namePathOf({ kind, writtenSpec }: ConfigResource): string {
  return kind.nameField && nameInSpec(kind, writtenSpec) ? `spec.${kind.nameField.join('.')}` : 'metadata.name';
}

/** Runs a check, and puts the field's path before its complaint. */
function checkAt<T>(path: string, check: Check<T>, value: T): void {
  try {
    check(value);
  } catch (error) {
    throw error instanceof InvalidValue ? new InvalidValue(`${path}: ${error.message}`) : error;
  }
}

function checkFields(resource: ConfigResource, entryName: string, spec: Record<string, unknown>): void {
  const rules = [...nameRules(entryName), ...DURATION_RULES, ...VALUE_RULES, ...ENVOY_RULES, ADDED_SOURCE_RULE];
  if (resource.consulNamespaces) rules.push(PARTITION_RULE);
  checkAt(namePathOf(resource), (name) => checkEntryName(resource.kind, name), entryName);
  // This first pass refuses a spec that is too deep for any other.
  mapFields(spec, ({ value }) => value);
  mapFields(sentSpecOf({ ...resource, spec }), (field) => {
    for (const [isAbout, check] of rules) if (isAbout(field)) checkAt(field.path, check, field.value);
    return field.value;
  });
}

/** The first name or value that Consul would store, although it does harm or does nothing. */
function fieldProblem(resource: ConfigResource): Problem | undefined {
  const { kind, writtenName, consulNamespaces } = resource;
  try {
    checkFields(resource, writtenName, resource.writtenSpec);
    if (consulNamespaces && kind.isAboutService) checkAt(namePathOf(resource), checkShortName, writtenName);
    checkNamespaces(resource);
    // A name may be too long only with its namespace.
    if (consulNamespaces) checkFields(resource, resource.entryName, resource.spec);
    return undefined;
  } catch (error) {
    if (error instanceof InvalidValue) return invalid(error.message);
    throw error;
  }
}

export function specProblem(resource: ConfigResource): Problem | undefined {
  const { kind, name, writtenSpec: spec, wantedName, entryName } = resource;
  if (kind.onlyName && name !== kind.onlyName) {
    return invalid(`metadata.name: Consul has only one ${kind.kind}; name it ${quote(kind.onlyName)}`);
  }
  if (kind.kind === 'ServiceIntentions' && !nameInSpec(kind, spec)) {
    return invalid('spec.destination.name: give the name of the service that is called, or "*" for all');
  }
  // The destination is not sent, so Consul would not notice that it names another tenant's service.
  const destination = kind.kind === 'ServiceIntentions' && isObject(spec.destination) ? spec.destination : {};
  const extra = Object.keys(destination).find(
    (key) => !['name', 'namespace'].includes(key) && !['', 'default'].includes(String(destination[key])),
  );
  if (extra)
    return invalid(
      `spec.destination.${extra}: a destination has only a name and a namespace in Consul Community Edition`,
    );
  // Consul matches keys in any case, so these could override the entry's identity or our mark.
  const reserved = Object.keys(spec).find((key) => /^(kind|name|meta)$/i.test(key) && key !== 'meta');
  if (reserved) return invalid(`spec.${reserved}: the injector sets this field of the entry; remove it`);
  if (spec.meta != null && !isObject(spec.meta)) return invalid('spec.meta: write a map, such as {team: payments}');
  // Consul would store a number or a boolean as text, and the entry would never look like the one that we wrote.
  const notText = Object.entries(spec.meta ?? {}).find(([, value]) => typeof value !== 'string');
  if (notText) return invalid(`spec.meta: the value of ${quote(notText[0])} must be text; put it in quotes`);
  if (wantedName !== entryName) {
    return invalid(
      `${namePathOf(resource)}: this resource has written the entry ${quote(inShortNames(entryName, resource))}, and cannot move to another; make a new resource`,
    );
  }
  return fieldProblem(resource);
}

/**
 * Refuses intentions whose destination is in another namespace than the resource, unless they are about the whole mesh.
 */
function destinationProblem(resource: ConfigResource): Problem | undefined {
  const written = destinationNamespaceOf(resource);
  if (written === undefined || written === resource.namespace || isMeshWide(resource)) return undefined;
  const remedy = written === '*' ? '"*" goes only with the name "*"' : `apply it in the namespace ${quote(written)}`;
  return misplaced(`spec.destination.namespace: a resource governs only the names of its own namespace; ${remedy}`);
}

function mirroredProblem(resource: ConfigResource, flatNamespace: string): Problem | undefined {
  const { kind, namespace, writtenSpec } = resource;
  if (namespace === flatNamespace) return undefined;
  const remedy = `so it is allowed only in the injector's namespace, ${flatNamespace}`;
  if (resource.isForeignEntry)
    return misplaced(`metadata.namespace: this ${kind.kind} can affect the whole mesh, ${remedy}`);
  // With an intention of its own, a tenant could have any caller's proxy take over any address.
  return kind.kind === 'ServiceDefaults' && valuesAt(writtenSpec, 'destination').length > 0
    ? misplaced(`spec.destination: a destination takes over an address for callers in any namespace, ${remedy}`)
    : undefined;
}

/**
 * Refuses a source whose `namespace` is not that of the name's owner. A flat name is one identity in all namespaces, so
 * the intention would let the owner in instead.
 */
function callerProblem({ kind, writtenSpec }: ConfigResource, policy: NamespacePolicy): Problem | undefined {
  for (const { place, path, name = '', namespace } of referencesIn(kind, writtenSpec)) {
    const owner = place.isCaller && namespace ? policy.ownerOf(name) : undefined;
    if (owner === undefined || owner === namespace) continue;
    return invalid(
      `${path}.namespace: names are flat, and ${quote(name)} is the name of the namespace ${owner}; write that namespace, or turn on global.enableConsulNamespaces`,
    );
  }
  return undefined;
}

function flatProblem(resource: ConfigResource, policy: NamespacePolicy): Problem | undefined {
  const { meshWideNamespace, ownerOf, isInjectorsName } = policy;
  if (meshWideNamespace === undefined) return undefined;
  const { kind, namespace, entryName } = resource;
  const affectsAll = !kind.isAboutService || entryName === '*';
  const owner = affectsAll ? meshWideNamespace : ownerOf(entryName.toLowerCase());
  const allowed = owner ?? (isInjectorsName?.(entryName) ? meshWideNamespace : undefined);
  if (allowed === undefined || allowed === namespace) return undefined;
  const why = affectsAll ? `this ${kind.kind} can affect the whole mesh` : `${quote(entryName)} has another owner`;
  return misplaced(
    `metadata.namespace: ${why}, so configEntries.homeNamespaceOnly allows it only in the namespace ${allowed}`,
  );
}

function exportProblem({ kind, namespace }: ConfigResource, policy: NamespacePolicy): Problem | undefined {
  const allowed = policy.exportingNamespaces ?? [];
  if (kind.kind !== 'ExportedServices' || allowed.length === 0 || allowed.includes(namespace)) return undefined;
  return misplaced(
    `metadata.namespace: an ExportedServices can show any service to a peer, so it counts only in ${allowed.join(', ')}; apply it there, or add ${namespace} to the chart's peering.namespaces`,
  );
}

export function namespaceProblem(resource: ConfigResource, policy: NamespacePolicy): Problem | undefined {
  const { consulNamespaces } = resource;
  if (consulNamespaces) return mirroredProblem(resource, consulNamespaces.flatNamespace);
  const lent = whyNotForTenants(resource, policy.ownGateways, policy.isInjectorsName);
  return flatProblem(resource, policy) ?? exportProblem(resource, policy) ?? (lent ? misplaced(lent) : undefined);
}

/**
 * Whether an entry with this spec, written from the resource's namespace, opens the mesh or steers a gateway where the
 * policy now forbids that. Unlike other refused entries it must not stay in force.
 */
export function isForbiddenPower(
  resource: ConfigResource,
  spec: Record<string, unknown>,
  policy: NamespacePolicy,
): boolean {
  const asWritten = { ...resource, writtenSpec: spec };
  const isGuarded = resource.kind.kind === 'ExportedServices' || valuesAt(spec, 'destination.addresses').length > 0;
  return Boolean(
    (isGuarded && namespaceProblem(asWritten, policy)) ||
      whyNotForTenants(asWritten, policy.ownGateways, policy.isInjectorsName),
  );
}

/** Why the resource may not write its entry, as far as that can be said without Consul and other resources. */
export function problemOf(resource: ConfigResource, policy: NamespacePolicy): Problem | undefined {
  return (
    specProblem(resource) ??
    destinationProblem(resource) ??
    namespaceProblem(resource, policy) ??
    deploymentProblem(resource, policy.ownGateways) ??
    (resource.consulNamespaces ? undefined : callerProblem(resource, policy))
  );
}

export function duplicateProblem(resource: ConfigResource, owner: ConfigResource): Problem {
  const scope = resource.consulNamespaces ? '' : ' for all namespaces';
  return {
    reason: 'DuplicateResource',
    message: `${namePathOf(resource)}: ${describeResource(owner)} already configures ${quote(resource.writtenName)}, and Consul has one such entry${scope}; edit that resource instead`,
  };
}

/**
 * Of the resources for one entry, the one that gets it: one that the policy allows, then one that has written the
 * entry, then the oldest.
 */
export function chooseOwner(
  resources: ConfigResource[],
  policy: NamespacePolicy,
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
