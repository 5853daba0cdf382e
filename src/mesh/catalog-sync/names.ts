import { messageOf, quote } from '../../runtime/errors.ts';
import { isReservedName } from '../catalog/names.ts';
import { NAMESPACE_SEPARATOR } from '../namespaces/names.ts';
import { checkNameLength } from '../values/syntax.ts';
import { type Omission, problem } from './omissions.ts';
import type { SyncSettings } from './settings.ts';
import type { SyncedService } from './sources.ts';

/** With namespaces on, such a name is that of a namespace's pods, and only their logins may register it. */
export function isNamespacesName(name: string, { consulNamespaces }: SyncSettings): boolean {
  return consulNamespaces !== undefined && name.includes(NAMESPACE_SEPARATOR);
}

/**
 * The name in Consul that an annotation asks for. With Consul namespaces on, it gets the namespace as a suffix, as the
 * default name does.
 */
function annotatedName(name: string, namespace: string, settings: SyncSettings): string {
  const { consulNamespaces, namespaceSuffix, sharedNames, ownNamespace } = settings;
  const isShort = consulNamespaces && namespaceSuffix && sharedNames !== 'always' && namespace !== ownNamespace;
  return isShort && !name.endsWith(`-${namespace}`) ? `${name}-${namespace}` : name;
}

function askedName({ name, namespace, options }: SyncedService, settings: SyncSettings): string {
  if (options.name !== undefined) return annotatedName(options.name, namespace, settings);
  return settings.consulPrefix + name + (settings.namespaceSuffix ? `-${namespace}` : '');
}

function whyForbidden(name: string, settings: SyncSettings): string | undefined {
  if (isReservedName(name.toLowerCase()))
    return `${quote(name)} is kept for Consul's servers or proxies; give this Service a service-name annotation`;
  if (!isNamespacesName(name, settings)) return undefined;
  return `${quote(name)} holds "${NAMESPACE_SEPARATOR}", which is kept for the names of a namespace's pods; keep it out of the Service's name, its namespace and service-name`;
}

/**
 * The Service's name in Consul, or none if it is not synced. `currentName` is the one that it has there, which it keeps
 * while its own is bad.
 */
export function chooseName(
  service: SyncedService,
  settings: SyncSettings,
  currentName: string | undefined,
): { name?: string; omissions: Omission[] } {
  const { options, refusal } = service;
  if (!(options.sync ?? settings.byDefault)) return { omissions: [] };
  if (refusal) return { omissions: [refusal] };
  const omissions: Omission[] = [];
  let name = options.hasBadName ? currentName : askedName(service, settings);
  try {
    checkNameLength(name ?? '');
  } catch (error) {
    const remedy = options.name ? 'shorten service-name' : 'shorten syncCatalog.consulPrefix, or set service-name';
    omissions.push(problem('InvalidAnnotation', `${messageOf(error)}: ${remedy}`));
    name = currentName;
  }
  const forbidden = name && whyForbidden(name, settings);
  return forbidden ? { omissions: [...omissions, problem('InvalidAnnotation', forbidden)] } : { name, omissions };
}
