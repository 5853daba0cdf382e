import { quote } from '../../runtime/errors.ts';
import { type Gateway, gatewayNamed } from '../gateways/gateway.ts';
import type { Problem } from './problem.ts';
import type { ConfigResource } from './resource.ts';
import { valuesAt } from './spec-fields.ts';

/** The gateways that this installation runs, and the one namespace that may configure them. */
export interface OwnGateways {
  namespace: string;
  gateways: readonly Pick<Gateway, 'name' | 'kind'>[];
}

/** Whether one of the terminating gateways links the name. */
type IsLinked = (name: string) => boolean;

export const terminatingNames = (gateways: OwnGateways['gateways']): string[] =>
  gateways.filter(({ kind }) => kind === 'terminating-gateway').map(({ name }) => name);

const isEntryOfOwnGateway = ({ kind, entryName }: ConfigResource, own: OwnGateways): boolean =>
  gatewayNamed(own.gateways, entryName)?.kind === kind.consulKind;

/** What the resource would let its writer do with a gateway's identity, or with one that the gateway holds. */
function powerOver(resource: ConfigResource, own: OwnGateways, isLinked?: IsLinked): string | undefined {
  const { kind, entryName, writtenSpec } = resource;
  const name = quote(entryName);
  if (isEntryOfOwnGateway(resource, own)) {
    return kind.kind === 'TerminatingGateway'
      ? `metadata.namespace: this resource gives the gateway ${name} the identity of each service that it links`
      : `metadata.namespace: this resource lets anyone call the services that it lists as the gateway ${name}`;
  }
  if (kind.kind !== 'ServiceDefaults') return undefined;
  if (gatewayNamed(own.gateways, entryName))
    return `metadata.namespace: this resource configures the proxy of the gateway ${name}`;
  if (valuesAt(writtenSpec, 'envoyExtensions').length > 0 && isLinked?.(entryName))
    return `spec.envoyExtensions: a terminating gateway links ${name}, and would run these with its own credentials`;
  if (terminatingNames(own.gateways).length > 0 && valuesAt(writtenSpec, 'destination').length > 0)
    return "spec.destination: a destination says where a terminating gateway sends a name's calls";
  return undefined;
}

export function whyNotForTenants(
  resource: ConfigResource,
  own: OwnGateways | undefined,
  isLinked?: IsLinked,
): string | undefined {
  if (!own || resource.namespace === own.namespace) return undefined;
  const power = powerOver(resource, own, isLinked);
  return power && `${power}, so it is allowed only in the injector's namespace, ${own.namespace}`;
}

/** Whoever may write the resource could otherwise run a pod of their own making with the gateway's rights. */
export function deploymentProblem(resource: ConfigResource, own: OwnGateways | undefined): Problem | undefined {
  const { kind, writtenSpec, writtenName } = resource;
  const asks =
    kind.kind === 'TerminatingGateway' && valuesAt(writtenSpec, 'deployment.enabledDeployment').includes(true);
  if (!asks || (own && isEntryOfOwnGateway(resource, own))) return undefined;
  return {
    reason: 'InvalidSpec',
    message: `spec.deployment.enabledDeployment: only the chart runs gateways; set terminatingGateways.enabled=true in its values, and list {name: ${writtenName}} under terminatingGateways.gateways`,
  };
}
