import type { ConfigResources } from '../../kube/cache/config-resources.ts';
import { CONFIG_KINDS, type ConfigKind, entryKey } from '../../mesh/config-entries/kinds.ts';
import { referencesIn, textIn, withFields } from '../../mesh/config-entries/references.ts';
import type { ConfigResource } from '../../mesh/config-entries/resource.ts';
import { valuesAt } from '../../mesh/config-entries/spec-fields.ts';
import { type Gateway, gatewayNamed } from '../../mesh/gateways/gateway.ts';
import { quote } from '../../runtime/errors.ts';

const kindNamed = (name: string): ConfigKind => CONFIG_KINDS.find(({ kind }) => kind === name) as ConfigKind;

export const GATEWAY_KIND = kindNamed('TerminatingGateway');
export const DEFAULTS_KIND = kindNamed('ServiceDefaults');
export const MESH_KIND = kindNamed('Mesh');

export const isDestination = ({ kind, spec }: ConfigResource): boolean =>
  kind === DEFAULTS_KIND && valuesAt(spec, 'destination').length > 0;

/** One item of a gateway's `services`, with its name in Consul. */
export interface Link {
  name: string;
  fields: Record<string, unknown>;
}

export function writtenLinks({ kind, spec }: ConfigResource): Link[] {
  return referencesIn(kind, spec).map(({ name = '', fields }) => ({ name, fields }));
}

interface LinkSources {
  /** The injector's. */
  namespace: string;
  /** The terminating gateways that the chart runs. */
  gateways: readonly Gateway[];
  resources: Pick<ConfigResources, 'naming'> & { all(): Iterable<ConfigResource> };
  /** The names in Consul that Registrations have. */
  registeredNames: () => string[];
  /** The namespace whose pods have the name in the mesh, if any. */
  ownerOf(name: string): string | undefined;
}

/** Says what each of our gateways may stand for. */
export class Links {
  readonly #sources: LinkSources;

  constructor(sources: LinkSources) {
    this.#sources = sources;
  }

  isForOwnGateway({ kind, namespace, entryName }: ConfigResource): boolean {
    const sources = this.#sources;
    return (
      kind === GATEWAY_KIND && namespace === sources.namespace && Boolean(gatewayNamed(sources.gateways, entryName))
    );
  }

  /** The resources that speak for the gateway. There is one, unless a duplicate got past the webhook. */
  resourcesOf(gateway: string): ConfigResource[] {
    const named = this.#sources.resources.naming(entryKey(GATEWAY_KIND, gateway));
    return named.filter((resource) => this.isForOwnGateway(resource) && !resource.isDeleting);
  }

  /**
   * Consul's own `*` would link every service of the mesh too, whose calls would then fail at the gateway. So here it
   * stands for the outside services that only the cluster's administrators can declare.
   */
  asked(resource: ConfigResource): Link[] {
    const written = writtenLinks(resource);
    const wildcard = written.find(({ name }) => name === '*');
    if (!wildcard) return written;
    const named = written.filter((link) => link !== wildcard);
    const taken = new Set(named.map(({ name }) => name.toLowerCase()));
    const others = new Map(this.#outsideNames().map((name) => [name.toLowerCase(), name]));
    const added = [...others].filter(([folded]) => !taken.has(folded)).map(([, name]) => name);
    return [...named, ...added.sort().map((name) => ({ name, fields: withFields(wildcard.fields, { name }) }))];
  }

  /**
   * The namespace whose pods have the name in the mesh. Those pods could register any address under the name, which the
   * gateway would then call with its client certificate.
   */
  meshOwnerOf(name: string): string | undefined {
    return this.#sources.ownerOf(name.toLowerCase());
  }

  /** Why the link is left out of the resource's entry, if it is. */
  whyWithheld({ entryName }: ConfigResource, { name, fields }: Link): string | undefined {
    const owner = this.meshOwnerOf(name);
    if (owner)
      return `${quote(name)} is a name in the mesh, of the namespace ${owner}, so the gateway does not link it; give the outside service another name`;
    // For one file that it cannot read, Envoy takes no more changes to any link, and a new pod serves none.
    const mounted = gatewayNamed(this.#sources.gateways, entryName)?.volumes ?? [];
    const missing = ['caFile', 'certFile', 'keyFile']
      .map((field) => /^\/consul\/userconfig\/([^/]+)/.exec(textIn(fields, field) ?? '')?.[1])
      .find((volume) => volume !== undefined && !mounted.includes(volume));
    return (
      missing &&
      `the files of ${quote(name)} are in a volume that the gateway lacks, so it does not link it; list ${quote(missing)} under its extraVolumes in the chart`
    );
  }

  allowed(resource: ConfigResource): Link[] {
    return this.asked(resource).filter((link) => !this.whyWithheld(resource, link));
  }

  /** The names that one of the gateways is asked to link. */
  askedNames(): string[] {
    return this.#sources.gateways
      .flatMap((gateway) => this.resourcesOf(gateway.name))
      .flatMap((resource) => this.asked(resource).map(({ name }) => name));
  }

  #outsideNames(): string[] {
    const { namespace, resources, registeredNames } = this.#sources;
    const destinations = [...resources.all()].filter(
      (resource) => resource.namespace === namespace && !resource.isDeleting && isDestination(resource),
    );
    return [...destinations.map(({ entryName }) => entryName), ...registeredNames()].sort();
  }
}
