import { hostAndPort } from '../../../consul/servers.ts';
import { findOriginal } from '../../../inject/uninject.ts';
import { PortClosed } from '../../../kube/pod-streams.ts';
import { ANNOTATIONS } from '../../../mesh/annotations/table.ts';
import { LIFECYCLE_CONTAINER } from '../../../mesh/pods/contract.ts';
import { servingContainers, tcpPorts } from '../../../mesh/routing/member.ts';
import { isHttp } from '../mesh/http-match.ts';
import { acceptsOnLoopback, readListeners, speaks } from './pod-probes.ts';
import { acceptsAt, type Listener } from './socket-table.ts';
import type { Sources } from '../sources.ts';
import { couldNotCheck, fail, pass, unknown, type Verdict } from '../step.ts';
import { howToRestart, ownerOf, proxyContainers, redirectsInbound, type TracedPod } from './traced-pod.ts';

/** Where a call is handed to the app. */
export interface AppPort {
  pod: TracedPod;
  address: string;
  port: number;
  /** Present if the pod's proxy makes the connection: the name in Consul, and the protocol that the proxy speaks. */
  proxy?: { name: string; protocol: string };
}

const MAX_OTHER_PORTS_TRIED = 3;

const isLoopback = (address: string): boolean => address.startsWith('127.') || address === '::1';
const placeOf = ({ address, port }: AppPort): string => hostAndPort(address, port);

function onlyAtPodAddress(app: AppPort): Verdict {
  const { pod, port } = app;
  return fail(
    `the app in pod ${pod.name} listens on port ${port} only at the pod's address, and its proxy sends to ${placeOf(app)}`,
    `Annotate the pods of ${ownerOf(pod)} with ${ANNOTATIONS.appAddress.key}: pod, or have the app listen on all addresses.`,
  );
}

function howToChangePort({ pod, proxy }: AppPort, port: number | string): string {
  if (proxy && (pod.mesh?.options.servicePort?.length || pod.mesh?.record.namedBy === 'annotation')) {
    return `Set ${ANNOTATIONS.servicePort.key} of ${ownerOf(pod)} to ${port}, and any Service's targetPort too`;
  }
  const restart = proxy && pod.mesh?.record.proxy === 'builtin' ? `, and ${howToRestart(pod)}` : '';
  return `Set the Service's targetPort to ${port}${restart}`;
}

function onOtherPorts(app: AppPort, ports: number[]): Verdict {
  const message = `nothing listens on ${placeOf(app)} in pod ${app.pod.name}`;
  if (ports.length === 0)
    return fail(`${message}, nor on another port`, `Have the app listen on port ${app.port}; see its log.`);
  return fail(
    `${message}; the app listens on port ${ports.join(', ')}`,
    `${howToChangePort(app, ports.join(' or '))}.`,
  );
}

/** The verdict on a port from the pod's listening sockets. Undefined if a socket takes the connection. */
function judgeListeners(app: AppPort, listeners: Listener[]): Verdict | undefined {
  const { pod, address, port } = app;
  const onPort = listeners.filter((listener) => listener.port === port);
  if (onPort.some((listener) => acceptsAt(listener, address))) return undefined;
  if (app.proxy && onPort.some((listener) => listener.address === pod.object.status?.podIP))
    return onlyAtPodAddress(app);
  if (onPort.length > 0) {
    return fail(
      `the app in pod ${pod.name} listens on port ${port} only at ${onPort.map((each) => each.address).join(', ')}, and calls go to ${placeOf(app)}`,
      'Have the app listen on all addresses.',
    );
  }
  const lifecycle = pod.object.spec?.initContainers?.filter(({ name }) => name === LIFECYCLE_CONTAINER) ?? [];
  const ourUsers = [...lifecycle, ...proxyContainers(pod.object)].map(
    ({ securityContext }) => securityContext?.runAsUser,
  );
  const apps = listeners.filter(({ uid }) => !ourUsers.includes(uid));
  return onOtherPorts(app, [...new Set(apps.map((listener) => listener.port))]);
}

/**
 * Whether a readiness probe of the port passes. The kubelet dials the pod's address. The probe relay, which makes the
 * probes of a redirected port, dials loopback first and then the pod's address.
 */
function passesProbe({ pod, port }: AppPort): boolean {
  const original = findOriginal(pod.object);
  return servingContainers(original.kind === 'restored' ? original.pod : pod.object).some(
    ({ name, readinessProbe: probe, ports = [] }) => {
      const handler = probe?.httpGet ?? probe?.tcpSocket;
      const probed = handler?.host ? undefined : (handler?.port ?? probe?.grpc?.port);
      const isPort =
        probed === port || ports.some((each) => each.name === probed && probed && each.containerPort === port);
      return isPort && pod.object.status?.containerStatuses?.some((status) => status.name === name && status.ready);
    },
  );
}

/** With no table of sockets there is only the port-forward, which reaches nothing but loopback. */
async function judgeByConnecting(sources: Sources, app: AppPort, noTable: Verdict): Promise<Verdict | undefined> {
  const { pod, address, port } = app;
  if (!isLoopback(address)) {
    const isProven =
      passesProbe(app) && !(redirectsInbound(pod, port) && (await acceptsOnLoopback(sources, pod, port)));
    return isProven ? undefined : noTable;
  }
  if (await acceptsOnLoopback(sources, pod, port)) return undefined;
  if (passesProbe(app)) return onlyAtPodAddress(app);
  const declared = (pod.object.spec?.containers ?? []).flatMap(tcpPorts).filter((other) => other !== port);
  for (const other of declared.slice(0, MAX_OTHER_PORTS_TRIED)) {
    if (await acceptsOnLoopback(sources, pod, other)) return onOtherPorts(app, [other]);
  }
  return fail(
    `nothing listens on ${placeOf(app)} in pod ${pod.name}; ${noTable.message}`,
    `If the app listens only on the pod's address, annotate the pods of ${ownerOf(pod)} with ${ANNOTATIONS.appAddress.key}: pod. Otherwise: ${howToChangePort(app, "the app's port")}.`,
  );
}

async function checkProtocol(
  sources: Sources,
  app: AppPort,
  { name, protocol }: NonNullable<AppPort['proxy']>,
): Promise<Verdict> {
  const { pod, port } = app;
  const listens = `the app in pod ${pod.name} listens on ${placeOf(app)}`;
  let answers: boolean | undefined;
  try {
    answers = await speaks(sources, pod, port, protocol);
  } catch (error) {
    if (!(error instanceof PortClosed)) throw error;
    return unknown(`${listens}, where a port-forward cannot ask whether it speaks ${protocol}`);
  }
  if (answers) return pass(`${listens} and speaks ${protocol}`);
  if (answers === undefined) return unknown(`${listens}, but did not answer a greeting in ${protocol}`);
  const other = protocol === 'http' ? 'http2' : 'http';
  const spoken = (await speaks(sources, pod, port, other)) ? other : 'tcp';
  return fail(
    `${listens}, but does not speak ${protocol}, the protocol of ${sources.names.of(name)}`,
    `Set protocol: ${spoken} in the ServiceDefaults ${sources.names.resourceOf(name)}.`,
  );
}

export async function checkAppPort(sources: Sources, app: AppPort): Promise<Verdict> {
  const { pod, port, proxy } = app;
  if (!port)
    return fail(
      `pod ${pod.name} is registered with no port`,
      `Give the port in ${ANNOTATIONS.servicePort.key} of ${ownerOf(pod)}.`,
    );
  const noTable = unknown(
    `pod ${pod.name} is not injected and has no passing probe on port ${port}, so whether it listens there was not checked`,
    'Give it a readiness probe on that port.',
  );
  const table = pod.mesh
    ? await readListeners(sources, pod).catch((error: unknown) =>
        couldNotCheck(`the sockets of pod ${pod.name}`, error),
      )
    : noTable;
  const fault = Array.isArray(table) ? judgeListeners(app, table) : await judgeByConnecting(sources, app, table);
  if (fault) return fault;
  if (proxy && isHttp(proxy.protocol)) return checkProtocol(sources, app, proxy);
  return pass(
    `the app in pod ${pod.name} listens on ${Array.isArray(table) || !isLoopback(app.address) ? placeOf(app) : `loopback port ${port}`}`,
  );
}
