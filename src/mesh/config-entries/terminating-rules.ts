import { quote } from '../../runtime/errors.ts';
import type { Gateway } from '../gateways/gateway.ts';
import type { ConfigResource } from './resource.ts';
import type { Problem } from './problem.ts';
import { valuesAt } from './spec-fields.ts';

/** The terminating gateways that this installation runs, and the one namespace that may say what they stand for. */
export interface OwnTerminatingGateways {
  namespace: string;
  names: readonly string[];
}

export const terminatingNames = (gateways: readonly Gateway[]): string[] =>
  gateways.filter(({ kind }) => kind === 'terminating-gateway').map(({ name }) => name);

const isOwn = ({ kind, entryName }: ConfigResource, own: OwnTerminatingGateways | undefined): boolean =>
  kind.kind === 'TerminatingGateway' && Boolean(own?.names.includes(entryName.toLowerCase()));

/**
 * A gateway holds the certificate of each name that it links, and calls out with its own client certificates. So a link
 * lends it an identity, and a destination says where it takes that identity.
 */
export function whyNotForTenants(
  resource: ConfigResource,
  own: OwnTerminatingGateways | undefined,
): string | undefined {
  if (!own || own.names.length === 0 || resource.namespace === own.namespace) return undefined;
  const remedy = `so it is allowed only in the injector's namespace, ${own.namespace}`;
  if (isOwn(resource, own))
    return `metadata.namespace: this resource gives the gateway ${quote(resource.entryName)} the identity of each service that it links, ${remedy}`;
  return resource.kind.kind === 'ServiceDefaults' && valuesAt(resource.writtenSpec, 'destination').length > 0
    ? `spec.destination: a destination says where a terminating gateway sends a name's calls, ${remedy}`
    : undefined;
}

/** Whoever may write the resource could otherwise run a pod of their own making with the gateway's rights. */
export function deploymentProblem(
  resource: ConfigResource,
  own: OwnTerminatingGateways | undefined,
): Problem | undefined {
  const { kind, writtenSpec, writtenName } = resource;
  const asks =
    kind.kind === 'TerminatingGateway' && valuesAt(writtenSpec, 'deployment.enabledDeployment').includes(true);
  if (!asks || isOwn(resource, own)) return undefined;
  return {
    reason: 'InvalidSpec',
    message: `spec.deployment.enabledDeployment: only the chart runs gateways; set terminatingGateways.enabled=true in its values, and list {name: ${writtenName}} under terminatingGateways.gateways`,
  };
}
