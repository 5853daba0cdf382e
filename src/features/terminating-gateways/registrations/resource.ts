import type { Resource } from '../../../kube/resources.ts';
import { CONFIG_API_VERSION, CONFIG_GROUP } from '../../../mesh/config-entries/kinds.ts';
import { type ConfigObject, type ConfigStatus, MIGRATE_ANNOTATION } from '../../../mesh/config-entries/resource.ts';
import { type Gateway, gatewayNamed } from '../../../mesh/gateways/gateway.ts';
import { type ConsulNamespaces, consulNameOf, parseShortName } from '../../../mesh/namespaces/names.ts';
import { InvalidValue, quote } from '../../../runtime/errors.ts';
import { parseRegistrationSpec, type RegistrationSpec } from './spec.ts';

export const REGISTRATION_KIND = 'Registration';
export const REGISTRATIONS: Resource<ConfigObject> = {
  apiVersion: CONFIG_API_VERSION,
  plural: 'registrations',
  pageSize: 500,
};
export const REGISTRATION_CRD = `${REGISTRATIONS.plural}.${CONFIG_GROUP}`;
/** consul-k8s uses the same finalizer, so either controller can finish a deletion after a handover. */
export const REGISTRATION_FINALIZER = 'registration.finalizers.consul.hashicorp.com';

/** What decides a Registration's name in Consul, and whether it may have it. */
export interface RegistrationSettings {
  consulNamespaces?: ConsulNamespaces | undefined;
  gateways: readonly Gateway[];
}

/** The instance that a valid Registration asks for. */
export interface WantedInstance {
  spec: RegistrationSpec;
  /** In Consul. */
  serviceName: string;
  id: string;
}

export interface Registration {
  name: string;
  uid: string;
  resourceVersion: string;
  generation: number;
  createdAt: string;
  isDeleting: boolean;
  finalizers: string[];
  /** It asks to adopt an instance that another cluster's Registration wrote. */
  migrates: boolean;
  status: ConfigStatus;
  /** Exactly one of these two is set. */
  wanted?: WantedInstance;
  invalidBecause?: string;
}

function wantedBy(written: unknown, { consulNamespaces, gateways }: RegistrationSettings): WantedInstance {
  const spec = parseRegistrationSpec(written);
  const { name, namespace, id } = spec.service;
  const isNamespaced = consulNamespaces && namespace;
  const serviceName = isNamespaced ? consulNameOf({ name, namespace }, consulNamespaces) : name;
  try {
    if (consulNamespaces) parseShortName(name);
    // Consul would take the instance for one more replica of the gateway.
    if (gatewayNamed(gateways, serviceName))
      throw new InvalidValue(`${quote(name)} is the name of a gateway; choose another`);
  } catch (error) {
    throw error instanceof InvalidValue ? new InvalidValue(`spec.service.name: ${error.message}`) : error;
  }
  return { spec, serviceName, id: id || serviceName };
}

export function readRegistration(object: ConfigObject, settings: RegistrationSettings): Registration {
  const { name = '', uid = '', resourceVersion = '', generation = 1, ...metadata } = object.metadata ?? {};
  const registration = {
    name,
    uid,
    resourceVersion,
    generation,
    createdAt: metadata.creationTimestamp ?? '',
    isDeleting: Boolean(metadata.deletionTimestamp),
    finalizers: metadata.finalizers ?? [],
    migrates: metadata.annotations?.[MIGRATE_ANNOTATION] === 'true',
    status: object.status ?? {},
  };
  try {
    return { ...registration, wanted: wantedBy(object.spec, settings) };
  } catch (error) {
    if (!(error instanceof InvalidValue)) throw error;
    return { ...registration, invalidBecause: error.message };
  }
}

/** What only one Registration may have, in words. Consul tells neither nodes nor ids apart by their case. */
export function claimsOf(registration: Registration | undefined): string[] {
  if (!registration?.wanted) return [];
  const { spec, id } = registration.wanted;
  const on = (what: string, own: string): string => `the ${what} ${quote(own)} on the node ${quote(spec.node)}`;
  return [on('instance', id), ...(spec.check ? [on('check', spec.check.checkId)] : [])].map((claim) =>
    claim.toLowerCase(),
  );
}

export function duplicateMessage(claim: string, holder: Registration): string {
  return `Registration ${holder.name} already has ${claim}; give this one another id, or edit that one instead`;
}

/** Whether the status says that Consul has the present spec. The CRD of consul-k8s stores no `observedGeneration`. */
export function isRegistered({ status, generation }: Registration): boolean {
  const synced = status.conditions?.find(({ type }) => type === 'Synced');
  return synced?.status === 'True' && (status.observedGeneration ?? generation) === generation;
}
