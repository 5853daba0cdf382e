import { quote } from '../../runtime/errors.ts';
import type { NameScope } from '../namespaces/names.ts';
import { describeMissingAtPeer, type PeerBackend, peerBackendsOf } from './peer-backends.ts';
import type { ConfigResource } from './resource.ts';
import type { Problem } from './problem.ts';
import { textAt, valuesAt } from './spec-fields.ts';
import { inShortNames } from './translation.ts';

/** Consul accepts an entry whether or not anything runs behind it. These are the things that must. */
export type Backend =
  | { type: 'terminating-gateway' | 'ingress-gateway' | 'service'; name: string }
  /** A terminating gateway of any name that links this destination. */
  | { type: 'gateway-for-destination'; name: string }
  | { type: 'mesh-gateway' }
  | PeerBackend;

const MESH_GATEWAY: Backend = { type: 'mesh-gateway' };
const MESH_GATEWAY_MODES = [
  'meshGateway.mode',
  'upstreamConfig.defaults.meshGateway.mode',
  'upstreamConfig.overrides.meshGateway.mode',
];
const RUN_GATEWAY = "turn it on in the chart's values";

const has = (spec: unknown, path: string): boolean => valuesAt(spec, path).some(Boolean);

/** The mode `remote` needs the other side's gateway, which this datacenter cannot see. */
function localMeshGateway(spec: unknown): Backend[] {
  return MESH_GATEWAY_MODES.some((path) => valuesAt(spec, path).includes('local')) ? [MESH_GATEWAY] : [];
}

/** The other services of this datacenter that these redirects, splits or routes send calls to. */
function otherServices(targets: unknown[], ownName: string): Backend[] {
  const isLocal = (target: unknown): boolean => !has(target, 'peer') && !has(target, 'datacenter');
  const names = new Set(targets.filter(isLocal).map((target) => textAt(target, 'service') ?? ownName));
  return [...names].filter((name) => name !== ownName).map((name) => ({ type: 'service', name }));
}

const BACKENDS_BY_KIND: Record<string, (spec: unknown, name: string) => Backend[]> = {
  TerminatingGateway: (spec, name) => (has(spec, 'services') ? [{ type: 'terminating-gateway', name }] : []),
  IngressGateway: (spec, name) => (has(spec, 'listeners') ? [{ type: 'ingress-gateway', name }] : []),
  ServiceDefaults: (spec, name) => [
    ...(has(spec, 'destination.addresses') ? [{ type: 'gateway-for-destination', name } as const] : []),
    ...localMeshGateway(spec),
  ],
  ProxyDefaults: localMeshGateway,
  Mesh: (spec) => (has(spec, 'peering.peerThroughMeshGateways') ? [MESH_GATEWAY] : []),
  ExportedServices: (spec) => (has(spec, 'services.consumers.peer') ? [MESH_GATEWAY] : []),
  ServiceResolver: (spec, name) => otherServices(valuesAt(spec, 'redirect'), name),
  ServiceRouter: (spec, name) => otherServices(valuesAt(spec, 'routes.destination'), name),
  ServiceSplitter: (spec, name) =>
    otherServices(
      valuesAt(spec, 'splits').filter((split) => has(split, 'weight')),
      name,
    ),
};

export function backendsOf({ kind, spec, entryName }: ConfigResource): Backend[] {
  return [...(BACKENDS_BY_KIND[kind.kind]?.(spec, entryName) ?? []), ...peerBackendsOf(kind.kind, spec, entryName)];
}

function describeMissing(backend: Backend): string {
  if (backend.type === 'peer') return describeMissingAtPeer(backend);
  if (backend.type === 'mesh-gateway')
    return `no mesh gateway is running, so calls that this sends through one, to or from other datacenters and peers, fail; ${RUN_GATEWAY}, or remove the setting`;
  const name = quote(backend.name);
  return {
    'terminating-gateway': `no terminating gateway named ${name} is running, so calls from the mesh to the services and destinations that it links fail, even those that worked before; ${RUN_GATEWAY}, or give this resource the name of a gateway that runs, or delete it and those destinations`,
    'ingress-gateway': `no ingress gateway named ${name} is running, so nothing listens on these ports; ${RUN_GATEWAY}`,
    'gateway-for-destination': `no running terminating gateway links ${name}, so calls to this destination fail for each caller that an intention allows; turn a gateway on in the chart's values and link it in a TerminatingGateway, or remove spec.destination`,
    service: `the service ${name} has no instance, so the calls that this sends to it fail; start its pods, or check the name`,
  }[backend.type];
}

/** The problem that names the missing backends. Undefined if none is missing. */
export function missingBackendsProblem(missing: Backend[], scope: NameScope): Problem | undefined {
  if (missing.length === 0) return undefined;
  const types = missing.map(({ type }) => type).filter((type) => type !== 'service');
  const reason = types.some((type) => type !== 'peer') ? 'NoGateway' : types.length > 0 ? 'NoWayToPeer' : 'NoInstances';
  return { reason, message: inShortNames(missing.map(describeMissing).join('. Also, '), scope) };
}
