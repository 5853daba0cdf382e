import type { EntryHook } from '../../controllers/config-entries/entry-hook.ts';
import { Outdated } from '../../controllers/config-entries/resource-writer.ts';
import type { ConfigResources } from '../../kube/cache/config-resources.ts';
import { type Controller, type Watch, watchOf } from '../../kube/controller/controller.ts';
import type { SetUp } from '../../kube/controller/manager.ts';
import { unlessAborted } from '../../kube/deadline.ts';
import { entryKey } from '../../mesh/config-entries/kinds.ts';
import { withFields } from '../../mesh/config-entries/references.ts';
import type { ConfigResource } from '../../mesh/config-entries/resource.ts';
import type { Problem } from '../../mesh/config-entries/problem.ts';
import { inShortNames } from '../../mesh/config-entries/translation.ts';
import { NAMESPACE_SEPARATOR } from '../../mesh/namespaces/names.ts';
import type { MeshParts } from '../feature.ts';
import { Grants, roleProblem } from './grants.ts';
import { wildcardProblem } from './inherited-links.ts';
import { GATEWAY_KIND, isDestination, Links, writtenLinks } from './links.ts';
import { pitfallsOf, type Surroundings, surroundingsIn } from './pitfalls.ts';
import type { RegistrationCache } from './registrations/cache.ts';
import type { Registration } from './registrations/resource.ts';

/** How soon a policy or a link that was changed in Consul by hand is noticed. */
const RESYNC_MS = 15_000;
const MAX_CAUSES_SHOWN = 3;

type Parts = Pick<MeshParts, 'consul' | 'clusterId' | 'namespace' | 'logger' | 'mesh' | 'settings'> & {
  resources: ConfigResources;
  registrations: RegistrationCache;
  /** The names of the terminating gateways that the chart runs. */
  gateways: string[];
  hasAcls: boolean;
};

const changesName = (now: Registration | undefined, before: Registration | undefined): boolean =>
  now?.wanted?.serviceName !== before?.wanted?.serviceName || Boolean(now?.isDeleting);

/** Takes part in writing our gateways' entries: it decides their links, and has each link's right granted first. */
export class LinkKeeper implements EntryHook {
  readonly #links: Links;
  readonly #parts: Parts;
  readonly #synced: Promise<void>;
  /** Of the present term of leadership. Undefined with ACLs off. */
  #term?: { grants: Grants; queue: Controller; failures: Map<string, unknown> };

  constructor(parts: Parts) {
    const { namespace, gateways, resources, registrations, mesh, settings } = parts;
    this.#parts = parts;
    this.#synced = Promise.all([resources.synced, registrations.synced, mesh.synced]).then(() => {});
    this.#links = new Links({
      namespace,
      gateways: settings.gateways.filter(({ name }) => gateways.includes(name)),
      resources,
      registeredNames: () => registrations.serviceNames(),
      ownerOf: (name) => mesh.ownerOf(name),
    });
  }

  /**
   * Keeps the gateways' ACL policies in line with the resources, also while consul-k8s writes the entries, so that our
   * gateway pods can replace its own.
   */
  readonly setUp: SetUp = (builder) => {
    const { gateways, resources, hasAcls } = this.#parts;
    if (!hasAcls) return;
    const grants = new Grants(this.#parts, this.#links);
    const failures = new Map<string, unknown>();
    const queue = builder.controller({
      name: 'gateway-rights',
      startAfter: [this.#synced],
      watches: [
        this.#linksMayChange,
        watchOf(resources, (now, before) => {
          const resource = now ?? before;
          return resource && this.#links.isForOwnGateway(resource) ? [resource.entryName.toLowerCase()] : [];
        }),
      ],
      resync: { keys: () => gateways, intervalMs: RESYNC_MS },
      reconcile: (gateway, signal) =>
        grants.sync(gateway, signal).catch((error: unknown) => {
          failures.set(gateway, error);
          throw error;
        }),
    });
    builder.controller({
      name: 'gateway-rights',
      resync: { keys: () => ['former gateways'] },
      reconcile: (_, signal) => grants.revokeFormer(gateways, signal),
    });
    this.#term = { grants, queue, failures };
  };

  readonly watch: Watch = (enqueue) => this.#linksMayChange((gateway) => enqueue(entryKey(GATEWAY_KIND, gateway)));

  keepsName(name: string): boolean {
    return this.#links.askedNames().some((asked) => asked.toLowerCase() === name.toLowerCase());
  }

  /** Keeps pods from taking a linked name, with its calls and intentions. Every replica does so, as admission refuses them. */
  reserveNames(): void {
    const { namespace, gateways, resources, registrations, mesh } = this.#parts;
    const { consulNamespaces, sharedNames } = mesh;
    if (gateways.length === 0 || (sharedNames === 'always' && !consulNamespaces)) return;
    // With namespaces on, a name that holds a namespace is that namespace's whatever links it.
    const isFlat = (name: string): boolean => !consulNamespaces || !name.includes(NAMESPACE_SEPARATOR);
    const update = (): void => mesh.setLinks(namespace, this.#links.askedNames().filter(isFlat));
    const concernsLinks = (resource: ConfigResource | undefined): boolean =>
      resource?.namespace === namespace && (resource.kind === GATEWAY_KIND || isDestination(resource));
    mesh.linksKnown = Promise.all([resources.synced, registrations.synced]).then(() => {
      resources.onChange((now, before) => [now, before].some(concernsLinks) && update());
      registrations.onChange((now, before) => changesName(now, before) && update());
      update();
    });
  }

  async refusalOf(resource: ConfigResource, signal: AbortSignal): Promise<Problem | undefined> {
    if (!this.#links.isForOwnGateway(resource)) return undefined;
    await unlessAborted(this.#synced, signal);
    return wildcardProblem(this.#parts.consul, this.#links, resource, signal);
  }

  async prepare(resource: ConfigResource, signal: AbortSignal): Promise<ConfigResource> {
    if (!this.#links.isForOwnGateway(resource) || writtenLinks(resource).length === 0) return resource;
    await unlessAborted(this.#synced, signal);
    const allowed = this.#links.allowed(resource);
    const gateway = resource.entryName.toLowerCase();
    if (this.#term) {
      const { grants, queue, failures } = this.#term;
      if (!(await queue.attempt(gateway))) throw failures.get(gateway) ?? new Outdated();
      if (allowed.some(({ name }) => name && !grants.has(gateway, name))) throw new Outdated();
    }
    return { ...resource, spec: withFields(resource.spec, { services: allowed.map(({ fields }) => fields) }) };
  }

  async problemOf(resource: ConfigResource, signal: AbortSignal): Promise<Problem | undefined> {
    if (!this.#links.isForOwnGateway(resource) || writtenLinks(resource).length === 0) return undefined;
    const { hasAcls } = this.#parts;
    return (
      this.#withheld(resource) ??
      (hasAcls ? roleProblem(this.#parts, resource.entryName.toLowerCase(), signal) : undefined)
    );
  }

  warningsOf(resource: ConfigResource): string[] {
    const { resources, gateways, mesh } = this.#parts;
    const surroundings = (): Surroundings => ({
      ...surroundingsIn(resources.all()),
      ownGateways: gateways,
      routes: mesh.index.storedRoutes(),
      service: (namespace, name) => mesh.index.get(namespace, name),
    });
    const pitfalls = pitfallsOf(resource, surroundings).map(({ cause, remedy }) => `${cause}; ${remedy}`);
    const withheld = this.#withheld(resource);
    return withheld ? [withheld.message, ...pitfalls] : pitfalls;
  }

  /** Says which of the resource's links are left out of its entry. */
  #withheld(resource: ConfigResource): Problem | undefined {
    if (!this.#links.isForOwnGateway(resource)) return undefined;
    const causes = this.#links.asked(resource).flatMap((link) => this.#links.whyWithheld(resource, link) ?? []);
    if (causes.length === 0) return undefined;
    const more =
      causes.length > MAX_CAUSES_SHOWN ? [`${causes.length - MAX_CAUSES_SHOWN} more links are left out`] : [];
    const message = [...causes.slice(0, MAX_CAUSES_SHOWN), ...more].join('. Also, ');
    return { reason: 'LinkWithheld', message: inShortNames(message, resource) };
  }

  /** Gives the gateways whose links may have changed although their resource has not. */
  readonly #linksMayChange: Watch = (enqueue) => {
    const { gateways, resources, registrations, mesh } = this.#parts;
    const linking = (isConcerned: (name: string) => boolean): void => {
      const hasLink = (resource: ConfigResource): boolean =>
        writtenLinks(resource).some(({ name }) => isConcerned(name));
      gateways.filter((gateway) => this.#links.resourcesOf(gateway).some(hasLink)).forEach(enqueue);
    };
    const wildcards = (): void => linking((name) => name === '*');
    const stops = [
      resources.onChange((now, before) => [now, before].some((each) => each && isDestination(each)) && wildcards()),
      registrations.onChange((now, before) => changesName(now, before) && wildcards()),
      mesh.onRouteChange((changed) =>
        linking((name) => name.toLowerCase() === changed || (name === '*' && this.keepsName(changed))),
      ),
    ];
    return () => stops.forEach((stop) => stop());
  };
}
