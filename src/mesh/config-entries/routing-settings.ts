import { type NameSettings, nameSettingsOf, SETTINGS_KINDS } from '../routing/name-settings.ts';
import { CONFIG_KINDS, entryKey } from './kinds.ts';
import type { ConfigResource } from './resource.ts';

/** The kinds of resource that have a say in a name's route. */
export const ROUTING_KINDS = CONFIG_KINDS.filter(({ consulKind }) =>
  SETTINGS_KINDS.some((kind) => kind === consulKind),
);

/** Gives the resource that configures an entry. */
export type ResourceLookup = (key: string) => ConfigResource | undefined;

/** A name's settings once these resources are synced, for those who do not ask Consul. */
export function nameSettingsIn(name: string, resourceAt: ResourceLookup): NameSettings {
  const entries = ROUTING_KINDS.flatMap((kind) => {
    const resource = resourceAt(entryKey(kind, kind.onlyName ?? name));
    return resource ? [[kind.consulKind, { ...resource.spec, meta: { 'k8s-namespace': resource.namespace } }]] : [];
  });
  return nameSettingsOf(name, Object.fromEntries(entries));
}
