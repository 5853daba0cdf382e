import * as z from 'zod';
import type { ConsulK8sLease } from '../../../kube/consul-k8s-lease.ts';
import type { AdmissionRequest } from '../../../webhook/decode.ts';
import { HttpError } from '../../../webhook/http-error.ts';
import type { AdmissionResponse } from '../../../webhook/response.ts';
import type { RegistrationCache } from './cache.ts';
import {
  claimsOf,
  duplicateMessage,
  readRegistration,
  type Registration,
  type RegistrationSettings,
} from './resource.ts';
import type { RegistrationSpec } from './spec.ts';

interface ValidateOptions extends RegistrationSettings {
  registrations: RegistrationCache;
  consulK8s: ConsulK8sLease;
}

const objectSchema = z.object({
  metadata: z.object({ name: z.string(), deletionTimestamp: z.string().optional() }),
  spec: z.unknown().optional(),
});

/** Warns of fields that seem to ask for something that nothing carries out. */
export function registrationWarnings(spec: RegistrationSpec, { consulNamespaces }: RegistrationSettings): string[] {
  const { check, nodeMeta, service } = spec;
  const warnings: string[] = [];
  // consul-esm runs the checks of the nodes that have this meta.
  if (check && nodeMeta?.['external-node'] !== 'true') {
    warnings.push(
      `spec.check: nothing runs this check, so it stays ${check.status} whatever the host does; remove it, or run consul-esm and add external-node: "true" to spec.nodeMeta`,
    );
  }
  if (!consulNamespaces && service.namespace && service.namespace !== 'default')
    warnings.push(
      'spec.service.namespace has no effect while names are flat; that needs global.enableConsulNamespaces',
    );
  return warnings;
}

/** Why the Registration conflicts with another, if so. A conflict that it had before this edit is not reported. */
function findDuplicate(registration: Registration, registrations: RegistrationCache): string | undefined {
  const earlierClaims = claimsOf(registrations.get(undefined, registration.name));
  for (const claim of claimsOf(registration).filter((each) => !earlierClaims.includes(each))) {
    const holder = registrations.claiming(claim).find(({ isDeleting }) => !isDeleting);
    if (holder) return duplicateMessage(claim, holder);
  }
  return undefined;
}

/** Refuses a Registration that is invalid, or whose instance is already another's. It makes no call. */
export function validateRegistration(request: AdmissionRequest, options: ValidateOptions): AdmissionResponse {
  const { data } = objectSchema.safeParse(request.object);
  if (!data) throw new HttpError(400, 'request.object: expected the Registration to admit');
  const registration = readRegistration(data, options);
  // While consul-k8s runs, its own webhook judges the resources.
  if (registration.isDeleting || options.consulK8s.state === 'running')
    return { kind: 'allowed', patch: [], warnings: [] };
  const problem = registration.invalidBecause ?? findDuplicate(registration, options.registrations);
  if (problem) return { kind: 'denied', code: 400, problems: [{ message: problem }], warnings: [] };
  const warnings = registration.wanted ? registrationWarnings(registration.wanted.spec, options) : [];
  return { kind: 'allowed', patch: [], warnings: warnings.map((message) => ({ message })) };
}
