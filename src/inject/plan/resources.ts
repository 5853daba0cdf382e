import type { V1Container } from '@kubernetes/client-node';
import { ANNOTATIONS } from '../../mesh/annotations/table.ts';
import {
  amountOf,
  formatAmount,
  RESOURCE_NAMES,
  type ResourceBound,
  type ResourceName,
  wholeAmount,
} from '../../mesh/values/limit-range.ts';
import type { Quantity } from '../../mesh/values/quantity.ts';
import { quote } from '../../runtime/errors.ts';
import { about } from '../findings.ts';
import type { ContainerRole, Plan, Planning } from './plan.ts';
import {
  type Amounts,
  type ContainerAmounts,
  findViolation,
  fitContainer,
  podAmounts,
  withDefaults,
} from './resource-bounds.ts';

const ROLES = ['sidecarProxy', 'init', 'lifecycle'] as const;
const FIELDS = ['request', 'limit'] as const;

type ByRole<T> = Record<ContainerRole, T>;
type Quantities = { request?: Quantity; limit?: Quantity };
type ResourceAnnotation = `${ContainerRole}${'Cpu' | 'Memory'}${'Request' | 'Limit'}`;

/** The inputs for planning one resource. */
interface ResourcePlanning {
  planning: Planning;
  resource: ResourceName;
  proxyCount: number;
  containerBounds: ResourceBound[];
  podBounds: ResourceBound[];
}

function byRole<T>(valueOf: (role: ContainerRole) => T): ByRole<T> {
  return { sidecarProxy: valueOf('sidecarProxy'), init: valueOf('init'), lifecycle: valueOf('lifecycle') };
}

/** The annotations that set each container's request and limit of each resource. */
const NAMES: ByRole<Record<ResourceName, Record<keyof Amounts, ResourceAnnotation>>> = byRole((role) => ({
  cpu: { request: `${role}CpuRequest`, limit: `${role}CpuLimit` },
  memory: { request: `${role}MemoryRequest`, limit: `${role}MemoryLimit` },
}));

function hasPodResources({ pod }: Planning): boolean {
  return Boolean(pod.spec.resources?.requests || pod.spec.resources?.limits);
}

/** Kubernetes refuses a request above its limit, so a default is adjusted to match the pod's own annotation. */
function wantedQuantities({ planning, resource }: ResourcePlanning, role: ContainerRole): Quantities {
  const { own, options, problems } = planning;
  const names = NAMES[role][resource];
  // Pod-level resources are shared by all containers, and our defaults could exceed them, so the defaults are left out.
  const { [names.request]: request, [names.limit]: limit } = hasPodResources(planning) ? own : options;
  if (!request || !limit || request.amount <= limit.amount) return { request, limit };
  if (own[names.request] && own[names.limit]) {
    const text = `${quote(request.text)} is above the limit ${quote(limit.text)}; lower it or raise the limit`;
    problems.push(about(names.request, text));
  }
  return own[names.request] ? { request, limit: request } : { request: limit, limit };
}

function amountsOf(resource: ResourceName, { request, limit }: Quantities): Amounts {
  return { request: request && wholeAmount(resource, request), limit: limit && wholeAmount(resource, limit) };
}

function fitRole(
  { planning, resource, containerBounds }: ResourcePlanning,
  role: ContainerRole,
  wanted: Amounts,
): Amounts {
  const names = NAMES[role][resource];
  const annotated = amountsOf(resource, { request: planning.own[names.request], limit: planning.own[names.limit] });
  return fitContainer(wanted, annotated, containerBounds);
}

/** The pod's own containers, in start order. */
function appAmounts({ planning, resource, containerBounds }: ResourcePlanning): ContainerAmounts[] {
  const read = ({ resources }: V1Container): Amounts => {
    const request = amountOf(resource, resources?.requests?.[resource]);
    return withDefaults({ request, limit: amountOf(resource, resources?.limits?.[resource]) }, containerBounds);
  };
  const { initContainers, containers } = planning.pod.spec;
  return [
    ...(initContainers ?? []).map((init) => ({ ...read(init), runsToCompletion: init.restartPolicy !== 'Always' })),
    ...containers.map(read),
  ];
}

function scaledTo(percent: number): (amounts: Amounts) => Amounts {
  const scale = (amount?: number): number | undefined => amount && Math.ceil((amount * percent) / 100);
  return ({ request, limit }) => ({ request: scale(request), limit: scale(limit) });
}

/** The ways in which our defaults give way to the bounds of a whole pod, the least harmful first. */
const CONCESSIONS: ((amounts: Amounts) => Amounts)[] = [
  (amounts) => amounts,
  ({ request }) => ({ request }),
  ({ request, limit }) => ({ request: limit ?? request, limit }),
  ...[90, 80, 70, 60, 50, 40, 30, 20, 10].flatMap((percent) => [
    ({ request }: Amounts) => scaledTo(percent)({ request }),
    scaledTo(percent),
  ]),
];

function fitPod(inputs: ResourcePlanning, ours: ByRole<Amounts>): ByRole<Amounts> {
  const { planning, proxyCount, podBounds } = inputs;
  if (podBounds.length === 0 || hasPodResources(planning)) return ours;
  const app = appAmounts(inputs);
  const totalWith = ({ lifecycle, init, sidecarProxy }: ByRole<Amounts>): Amounts => {
    const proxies = Array.from({ length: proxyCount }, () => sidecarProxy);
    return podAmounts([lifecycle, ...proxies, { ...init, runsToCompletion: true }, ...app]);
  };
  for (const concede of CONCESSIONS) {
    const candidate = byRole((role) => fitRole(inputs, role, concede(ours[role])));
    if (!findViolation(totalWith(candidate), podBounds)) return candidate;
  }
  const violation = findViolation(totalWith(ours), podBounds);
  // A pod that is out of bounds without our containers gets the API server's own refusal.
  if (violation && !findViolation(podAmounts(app), podBounds)) {
    planning.problems.push({
      message: `LimitRange ${violation.limitRange} allows a pod ${violation.allowed}, which leaves no room for the mesh's containers; lower the pod's resources, or widen the LimitRange`,
    });
  }
  return ours;
}

function reportBounds(inputs: ResourcePlanning, role: ContainerRole, wanted: Amounts, fitted: Amounts): void {
  const { planning, resource, containerBounds } = inputs;
  const names = NAMES[role][resource];
  const violation = findViolation(fitted, containerBounds);
  const annotated =
    violation && [names[violation.field], names.request, names.limit].find((name) => planning.own[name]);
  if (annotated) {
    const text = `LimitRange ${violation.limitRange} allows a container ${violation.allowed}; change this annotation, or remove it`;
    planning.problems.push(about(annotated, text));
  } else if (resource === 'memory' && fitted.limit !== undefined && fitted.limit < (wanted.request ?? 0)) {
    const text = `a LimitRange lowers this to ${formatAmount(resource, fitted.limit)}, so the container may run out of memory; raise the LimitRange's default and max`;
    planning.warnings.push(about(names.limit, text));
  }
}

function planResource(inputs: ResourcePlanning, resources: Plan['resources']): ByRole<Amounts> {
  const { resource } = inputs;
  const quantities = byRole((role) => wantedQuantities(inputs, role));
  const wanted = byRole((role) => amountsOf(resource, quantities[role]));
  const isBounded = inputs.containerBounds.length + inputs.podBounds.length > 0;
  const fitted = isBounded
    ? fitPod(
        inputs,
        byRole((role) => fitRole(inputs, role, wanted[role])),
      )
    : wanted;
  for (const role of ROLES) {
    if (isBounded) reportBounds(inputs, role, wanted[role], fitted[role]);
    for (const field of FIELDS) {
      const amount = fitted[role][field];
      if (amount === undefined) continue;
      const asWritten = amount === wanted[role][field] ? quantities[role][field]?.text : undefined;
      (resources[role][field === 'request' ? 'requests' : 'limits'] ??= {})[resource] =
        asWritten ?? formatAmount(resource, amount);
    }
  }
  return fitted;
}

function isGuaranteed({ request, limit }: Amounts): boolean {
  return Boolean(limit) && (request ?? limit) === limit;
}

/** The requests and limits of our containers: the pod's annotations, else our defaults within the namespace's bounds. */
export function planResources(planning: Planning, proxyCount: number): Plan['resources'] {
  const resources: Plan['resources'] = byRole(() => ({}));
  const unequalPairs: string[] = [];
  let wasGuaranteed = !hasPodResources(planning);
  for (const resource of RESOURCE_NAMES) {
    const bounds = planning.resourceBounds.filter((bound) => bound.resource === resource);
    const containerBounds = bounds.filter(({ type }) => type === 'Container');
    const podBounds = bounds.filter(({ type }) => type === 'Pod');
    const inputs = { planning, resource, proxyCount, containerBounds, podBounds };
    const ours = planResource(inputs, resources);
    wasGuaranteed &&= appAmounts(inputs).every(isGuaranteed);
    for (const role of ROLES) {
      if (wasGuaranteed && !isGuaranteed(ours[role]))
        unequalPairs.push(`${ANNOTATIONS[NAMES[role][resource].request].key} and -limit`);
    }
  }
  if (wasGuaranteed && unequalPairs.length > 0) {
    planning.warnings.push({
      message: `the pod loses its Guaranteed QoS class; to keep it, set both annotations of each pair to one value: ${unequalPairs.join(', ')}`,
    });
  }
  return resources;
}
