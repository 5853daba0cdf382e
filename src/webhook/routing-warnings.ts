import { isDeepStrictEqual } from 'node:util';
import type { V1Service } from '@kubernetes/client-node';
import { LRUCache } from 'lru-cache';
import { routingOf, routingWarnings } from '../inject/routing.ts';
import type { ConfigResources } from '../kube/cache/config-resources.ts';
import type { MeshView } from '../kube/cache/mesh-view.ts';
import type { Finding } from '../mesh/annotations/read.ts';
import type { NetworkPolicyFacts } from '../mesh/closed-ports/network-policy.ts';
import { type ConfigResource, isSynced } from '../mesh/config-entries/resource.ts';
import { nameSettingsIn, type ResourceLookup, ROUTING_KINDS } from '../mesh/config-entries/routing-settings.ts';
import { type ServiceFacts, serviceFacts } from '../mesh/routing/cluster-facts.ts';
import type { Forecast, Pending } from '../mesh/routing/forecast.ts';
import type { Member } from '../mesh/routing/member.ts';
import { DEFAULT_SETTINGS, type NameSettings } from '../mesh/routing/name-settings.ts';
import { aboutWorkload } from '../mesh/routing/notices.ts';

/** One `kubectl apply` sends its documents faster than their pods appear in our cache. They are remembered meanwhile. */
const JUST_APPLIED = { max: 200, ttl: 10_000 };

interface Applying extends Pick<Pending, 'members' | 'settingsOf'> {
  workloadKey?: string;
  service?: ServiceFacts;
  policy?: NetworkPolicyFacts;
}

/** By message, the warnings on the pods of these names, each with the Services that it concerns. */
function warningsOn(names: string[], forecast: Forecast): Map<string, ServiceFacts[]> {
  const members = names.flatMap((name) => [...forecast.route(name).placements.keys()]);
  return new Map(
    members.flatMap((member) =>
      (forecast.placementOf(member)?.notices ?? [])
        .filter(({ isWarning }) => isWarning)
        .map((notice) => [aboutWorkload(member.workload, notice), notice.services] as const),
    ),
  );
}

/** The fields in which `settings` differ from `others`, with their values in `settings`. */
function differences(settings: NameSettings, others: NameSettings): Partial<NameSettings> {
  const fields = Object.keys({ ...settings, ...others }) as (keyof NameSettings)[];
  return Object.fromEntries(fields.filter((key) => settings[key] !== others[key]).map((key) => [key, settings[key]]));
}

/** Tells whoever applies a workload, a Service or a config resource where calls would then go wrong. */
export class RoutingWarnings {
  readonly #mesh: MeshView;
  readonly #resourceAt: ResourceLookup;
  readonly #workloads = new LRUCache<string, Member[]>(JUST_APPLIED);
  readonly #newServices = new LRUCache<string, ServiceFacts>(JUST_APPLIED);
  readonly #policies = new LRUCache<string, NetworkPolicyFacts>(JUST_APPLIED);
  #servicesSeen = 0;

  /** `resources` is absent with config entries turned off. */
  constructor(mesh: MeshView, resources?: ConfigResources) {
    this.#mesh = mesh;
    this.#resourceAt = (key) => {
      const rivals = resources?.naming(key).filter(({ isDeleting }) => !isDeleting);
      return rivals?.find(isSynced) ?? rivals?.[0];
    };
  }

  /** `members` are those of the workload's pods to come, and none if they stay outside the mesh. */
  forWorkload(key: string, members: Member[], dryRun: boolean): Finding[] {
    const warnings = routingWarnings(routingOf(members, this.forecast({ workloadKey: key, members })));
    if (!dryRun) this.#workloads.set(key, members);
    return warnings;
  }

  /** The warnings that concern the Service, and those that it newly causes for the pods of the same names. */
  forService(object: V1Service, namespace: string, dryRun: boolean): Finding[] {
    const facts = serviceFacts(object);
    const isNew = !object.metadata?.creationTimestamp;
    const service = { ...facts, namespace, version: isNew ? ++this.#servicesSeen : facts.version };
    const [before, after] = [this.forecast({}), this.forecast({ service })];
    const names = [...new Set(after.membersBehind(service).map(({ name }) => name))];
    const earlier = warningsOn(names, before);
    if (isNew && !dryRun) this.#newServices.set(`${namespace}/${service.name}`, service);
    return [...warningsOn(names, after)]
      .filter(([message, services]) => services.includes(service) || !earlier.has(message))
      .map(([message]) => ({ message }));
  }

  /** The warnings that the pods of the resource's name would not have without it. */
  forResource(resource: ConfigResource): string[] {
    const { kind, key, entryName } = resource;
    if (!ROUTING_KINDS.includes(kind)) return [];
    const settingsWith = (name: string, applied: ConfigResource | undefined): NameSettings =>
      nameSettingsIn(name, (each) => (each === key ? applied : this.#resourceAt(each)));
    const changedNames = (kind.isAboutService ? [entryName] : [...this.#mesh.index.names()]).filter(
      (name) => !isDeepStrictEqual(settingsWith(name, resource), settingsWith(name, undefined)),
    );
    const warningsWith = (applied: ConfigResource | undefined, instead: ConfigResource | undefined): string[] => {
      const settingsOf = (name: string): NameSettings => ({
        ...this.#settingsOf(name),
        ...differences(settingsWith(name, applied), settingsWith(name, instead)),
      });
      return [...warningsOn(changedNames, this.forecast({ settingsOf })).keys()];
    };
    const without = new Set(warningsWith(undefined, resource));
    return warningsWith(resource, undefined).filter((message) => !without.has(message));
  }

  rememberPolicy(policy: NetworkPolicyFacts): void {
    this.#policies.set(`${policy.namespace}/${policy.name}`, policy);
  }

  /** With all that was just applied, and what is being applied now. */
  forecast(applying: Applying): Forecast {
    const others = [...this.#workloads.rentries()].filter(([key]) => key !== applying.workloadKey);
    const uncached = [...this.#newServices.values()].filter(
      ({ namespace, name }) => !this.#mesh.index.get(namespace, name),
    );
    return this.#mesh.forecast({
      members: [...others.flatMap(([, members]) => members as Member[]), ...(applying.members ?? [])],
      services: applying.service ? [...uncached, applying.service] : uncached,
      policies: [...this.#policies.values(), ...(applying.policy ? [applying.policy] : [])],
      settingsOf: applying.settingsOf ?? ((name) => this.#settingsOf(name)),
    });
  }

  /** The stored route has what was written to Consul with no resource, but not yet what was applied a moment ago. */
  #settingsOf(name: string): NameSettings {
    const stored = this.#mesh.index.storedRoute(name)?.settings ?? DEFAULT_SETTINGS;
    return { ...stored, ...differences(nameSettingsIn(name, this.#resourceAt), DEFAULT_SETTINGS) };
  }
}
