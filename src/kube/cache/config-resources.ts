import {
  APPLY_CRDS,
  CONFIG_API_VERSION,
  CONFIG_KINDS,
  type ConfigKind,
  crdNameOf,
} from '../../mesh/config-entries/kinds.ts';
import { type ConfigObject, type ConfigResource, readResource } from '../../mesh/config-entries/resource.ts';
import type { ConsulNamespaces } from '../../mesh/namespaces/names.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { Logger } from '../../runtime/logger.ts';
import type { KubeClient } from '../client.ts';
import type { Resource } from '../resources.ts';
import { CustomResources } from './custom-resources.ts';
import type { ChangeListener } from './watch-cache.ts';

export const apiOf = ({ plural }: ConfigKind): Resource<ConfigObject> => ({
  apiVersion: CONFIG_API_VERSION,
  plural,
  pageSize: 500,
});

interface Options {
  /** Undefined with flat names. */
  consulNamespaces?: ConsulNamespaces;
  kube: KubeClient;
  clock: Clock;
  logger: Logger;
}

/** The cluster's config entry resources, by the entry that they name. Each kind is watched while its CRD exists. */
export class ConfigResources {
  /** Resolves once each kind whose CRD was there at the start has been listed. */
  readonly synced: Promise<void>;
  readonly #kinds = new Map<ConfigKind, CustomResources<ConfigObject, ConfigResource>>();
  /** By the entry's key, and then by UID. */
  readonly #byKey = new Map<string, Map<string, ConfigResource>>();
  readonly #listeners = new Set<ChangeListener<ConfigResource>>();

  constructor(options: Options) {
    for (const kind of CONFIG_KINDS) {
      const project = (object: ConfigObject): ConfigResource => readResource(kind, object, options.consulNamespaces);
      const resources = new CustomResources({ ...options, crd: crdNameOf(kind), resource: apiOf(kind), project });
      resources.onChange((now, before) => this.#apply(now, before));
      this.#kinds.set(kind, resources);
    }
    const listed = Promise.all([...this.#kinds.values()].map(({ synced }) => synced));
    this.synced = listed.then(() => this.#reportMissingCrds(options.logger));
  }

  /** The resources that name this entry. There is one, unless duplicates got past the webhook. */
  naming(key: string): ConfigResource[] {
    return [...(this.#byKey.get(key)?.values() ?? [])];
  }

  *all(): Generator<ConfigResource> {
    for (const resources of this.#byKey.values()) yield* resources.values();
  }

  hasListed(kind: ConfigKind): boolean {
    return this.#kinds.get(kind)?.hasListed ?? false;
  }

  onChange(listener: ChangeListener<ConfigResource>): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([...this.#kinds.values()].map((resources) => resources.run(signal)));
  }

  #reportMissingCrds(logger: Logger): void {
    const kinds = CONFIG_KINDS.filter((kind) => !this.#kinds.get(kind)?.hasCrd).map(({ kind }) => kind);
    if (kinds.length > 0) logger.info({ kinds }, `CRDs for config entries are missing; add them with: ${APPLY_CRDS}`);
  }

  #apply(now: ConfigResource | undefined, before: ConfigResource | undefined): void {
    if (before) {
      const others = this.#byKey.get(before.key);
      others?.delete(before.uid);
      if (others?.size === 0) this.#byKey.delete(before.key);
    }
    if (now) this.#byKey.set(now.key, (this.#byKey.get(now.key) ?? new Map()).set(now.uid, now));
    for (const listener of this.#listeners) listener(now, before);
  }
}
