import { CustomResources } from '../../../kube/cache/custom-resources.ts';
import type { KubeContext } from '../../../kube/client.ts';
import type { ConfigObject } from '../../../mesh/config-entries/resource.ts';
import { addTo, removeFrom } from '../../../runtime/sets-by-key.ts';
import {
  claimsOf,
  readRegistration,
  REGISTRATION_CRD,
  type Registration,
  REGISTRATIONS,
  type RegistrationSettings,
} from './resource.ts';

/** The cluster's Registrations. Every replica keeps them, as admission refuses a second one for an instance. */
export class RegistrationCache extends CustomResources<ConfigObject, Registration> {
  readonly #byClaim = new Map<string, Set<Registration>>();

  constructor(context: KubeContext, settings: RegistrationSettings) {
    const project = (object: ConfigObject): Registration => readRegistration(object, settings);
    super({ ...context, crd: REGISTRATION_CRD, resource: REGISTRATIONS, project });
    this.onChange((now, before) => {
      if (before) for (const claim of claimsOf(before)) removeFrom(this.#byClaim, claim, before);
      if (now) for (const claim of claimsOf(now)) addTo(this.#byClaim, claim, now);
    });
  }

  claiming(claim: string): Registration[] {
    return [...(this.#byClaim.get(claim) ?? [])];
  }

  /** The names in Consul of those that are valid, and are not going. */
  serviceNames(): string[] {
    return [...this.values()].flatMap(({ wanted, isDeleting }) => (wanted && !isDeleting ? wanted.serviceName : []));
  }
}
