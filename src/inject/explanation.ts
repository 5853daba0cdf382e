import { ANNOTATIONS } from '../mesh/annotations/table.ts';
import { INJECT_ANNOTATION, NAMESPACE_OPT_IN_LABEL } from '../mesh/keys.ts';
import type { NamedBy, PodRecord, RecordedService } from '../mesh/pods/record.ts';
import type { Notice } from '../mesh/routing/notices.ts';
import { namespacedNameOf } from '../mesh/namespaces/names.ts';
import type { Decision, Inject } from './decide.ts';
import type { OptIn, SkipCode } from './opt-in.ts';
import type { RoutedBy, RoutingOutcome, ServiceRoute } from './routing.ts';

export const HOW_TO_OPT_IN = `To opt in, annotate the pod template with ${INJECT_ANNOTATION}: "true", label its Namespace ${NAMESPACE_OPT_IN_LABEL}: "true", or use --default-inject true.`;

interface ExplainedUpstream {
  name: string;
  /** Where the upstream gives one. */
  namespace?: string;
  type: string;
  datacenter?: string;
  peer?: string;
  address: string;
  port: number;
}

interface Injected {
  injected: true;
  optedInBy: OptIn;
  services: RecordedService[];
  namedBy: NamedBy;
  kubernetesServices: string[];
  outboundOnly: boolean;
  /** Why it is registered but out of rotation. */
  held?: Pick<Notice, 'code' | 'message'>;
  /** The home of its name, as `namespace/name`. */
  home?: string;
  /** The Services whose addresses lead to it. */
  addresses: string[];
  /** Who picks the pod for each Service that counts for it. */
  routes: ServiceRoute[];
  dialedDirectly: boolean;
  proxy: PodRecord['proxy'];
  transparentProxy: boolean;
  acls: boolean;
  upstreams: ExplainedUpstream[];
}

interface NotInjected {
  injected: false;
  code: SkipCode | 'denied' | 'missed' | 'damaged-record';
  reason: string;
}

export type InjectionStatus = Injected | NotInjected;

interface Note {
  message: string;
  /** `file:line`, for a manifest. */
  place?: string;
}

/** What `explain` says of one pod or workload. `--output json` prints this object as it is, so keep its fields. */
export type Explanation = InjectionStatus & {
  kind: string;
  name: string;
  namespace: string;
  place?: string;
  problems: Note[];
  warnings: Note[];
};

type Injection = Pick<Inject, 'optIn' | 'kubernetesServices' | 'upstreams'> & { record: Omit<PodRecord, 'undo'> };

export function injectedStatus(
  { record, optIn, kubernetesServices, upstreams }: Injection,
  routing: RoutingOutcome[],
): Injected {
  const [first] = routing;
  const { flatNamespace } = record;
  const hold = routing.find(({ placement }) => placement.role === 'held')?.placement.notices[0];
  return {
    injected: true,
    optedInBy: optIn,
    services: record.services.map(({ name, port }, index) => ({
      name: flatNamespace === undefined ? name : namespacedNameOf(name, { flatNamespace }).name,
      port: routing[index]?.placement.port ?? port,
    })),
    namedBy: record.namedBy,
    kubernetesServices: kubernetesServices.map(({ name }) => name),
    outboundOnly: first?.placement.role === 'outbound-only',
    held: hold && { code: hold.code, message: hold.message },
    home: first?.home,
    addresses: routing.flatMap(({ addresses }) => addresses),
    routes: routing.flatMap(({ routes }) => routes),
    dialedDirectly: first?.placement.dialedDirectly ?? false,
    proxy: record.proxy,
    transparentProxy: record.transparent ?? false,
    acls: record.acls ?? false,
    upstreams: upstreams.map(({ name, namespace, catalog }) => ({
      name,
      namespace,
      type: catalog.DestinationType,
      datacenter: catalog.Datacenter,
      peer: catalog.DestinationPeer,
      address: catalog.LocalBindAddress ?? (record.dualStack ? '::1' : '127.0.0.1'),
      port: catalog.LocalBindPort,
    })),
  };
}

export function statusOf(decision: Decision, routing: RoutingOutcome[] = []): InjectionStatus {
  if (decision.kind === 'inject') return injectedStatus(decision, routing);
  if (decision.kind === 'skip') return { injected: false, code: decision.code, reason: decision.reason };
  return { injected: false, code: 'denied', reason: 'admission would refuse it' };
}

const OPT_INS: Record<OptIn, string> = {
  annotation: `its ${INJECT_ANNOTATION} annotation`,
  namespace: `its namespace's label ${NAMESPACE_OPT_IN_LABEL}=true`,
  default: '--default-inject',
  record: 'an earlier injection, through --default-inject or a label that its namespace had then',
};

const NAMING_RULES: Record<NamedBy, string> = {
  annotation: `its ${ANNOTATIONS.service.key} annotation`,
  account: 'its service account, whose name its ACL token carries',
  service: 'the Kubernetes Service that selects it',
  fallback: 'its service account or, where that is "default", its workload, as no Service selected it',
};

function describeUpstream({ name, namespace, type, datacenter, peer, address, port }: ExplainedUpstream): string {
  const what =
    type === 'prepared_query' ? `prepared query ${name}` : namespace ? `${name} of namespace ${namespace}` : name;
  const where = peer ? ` of peer ${peer}` : datacenter ? ` in datacenter ${datacenter}` : '';
  return `${what}${where} at ${address.includes(':') ? `[${address}]` : address}:${port}`;
}

type Row = [label: string, lines: string[]];

function describeInbound({ outboundOnly, held, addresses, kubernetesServices, dialedDirectly }: Injected): string {
  if (outboundOnly)
    return `none, it is outbound-only: no Service selects it and it has no ${ANNOTATIONS.service.key} annotation`;
  if (held)
    return `${addresses.length > 0 ? `only through Service ${addresses.join(', ')}` : 'none'}, it is ${held.message}`;
  const selected = kubernetesServices.length > 0 ? `; selected by Service ${kubernetesServices.join(', ')}` : '';
  return `takes traffic from the mesh${dialedDirectly ? ', also at its own address' : ''}${selected}`;
}

const ROUTED_BY: Record<Exclude<RoutedBy, 'consul'>, string> = {
  kubernetes: 'Kubernetes picks the pod, with mTLS and intentions',
  caller: 'the caller picks the pod, with mTLS and intentions',
  nobody: 'the mesh does not route it to this pod',
};

/** The Services that Consul does not route. A pod with no transparent proxy takes every Service's calls plain. */
function describeRoutes({ routes, transparentProxy }: Injected): string[] {
  return routes.flatMap(({ service, routedBy }) =>
    transparentProxy && routedBy !== 'consul' ? `Service ${service}: ${ROUTED_BY[routedBy]}` : [],
  );
}

function injectedRows(pod: Injected): Row[] {
  const { upstreams } = pod;
  const noUpstreams = pod.transparentProxy ? 'none listed; it reaches services by their addresses' : 'none';
  return [
    ['Opted in by', [OPT_INS[pod.optedInBy]]],
    ['Service', pod.services.map(({ name, port }) => `${name}, ${port === 0 ? 'with no port' : `port ${port}`}`)],
    ['Named after', [NAMING_RULES[pod.namedBy]]],
    ['Inbound', [describeInbound(pod)]],
    ['Routes', describeRoutes(pod)],
    ['Proxy', [`${pod.proxy}${pod.transparentProxy ? ', transparent' : ''}${pod.acls ? ', with ACLs' : ''}`]],
    ['Upstreams', upstreams.length > 0 ? upstreams.map(describeUpstream) : [noUpstreams]],
  ];
}

const LABEL_WIDTH = 14;

export function describeExplanation(explanation: Explanation): string {
  const { kind, name, namespace, place } = explanation;
  const noted = (notes: Note[]): string[] => notes.map((note) => note.message + (note.place ? ` (${note.place})` : ''));
  const rows: Row[] = explanation.injected
    ? injectedRows(explanation)
    : [['Reason', [explanation.reason, ...(explanation.code === 'not-opted-in' ? [HOW_TO_OPT_IN] : [])]]];
  const hold = explanation.injected ? explanation.held?.message : undefined;
  const warnings = explanation.warnings.filter(({ message }) => message !== hold);
  rows.push(['Problems', noted(explanation.problems)], ['Warnings', noted(warnings)]);
  const heading = `${kind}/${name} in namespace ${namespace}${place ? ` (${place})` : ''}`;
  const lines = rows.flatMap(([label, texts]) =>
    texts.map((text, index) => `  ${(index === 0 ? `${label}:` : '').padEnd(LABEL_WIDTH)}${text}\n`),
  );
  return `${heading}: ${explanation.injected ? 'injected' : 'not injected'}\n${lines.join('')}`;
}
