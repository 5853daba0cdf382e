import jsonPatch from 'fast-json-patch';
import { CONSUL_DESCRIPTION_FLAGS, describeConsul } from '../../src/cli/wiring/consul-connection.ts';
import { flagName } from '../../src/cli/flags/flag.ts';
import { INJECTION_FLAGS, injectionSettings } from '../../src/cli/flags/injection-flags.ts';
import { decide } from '../../src/inject/decide.ts';
import { catalogEntries } from '../../src/mesh/catalog/entries.ts';
import { liveMembersOf } from '../../src/mesh/pods/mesh-pod.ts';
import { namespaceFacts, selects, serviceFacts } from '../../src/mesh/routing/cluster-facts.ts';
import { MeshIndex } from '../../src/mesh/routing/mesh-index.ts';
import { DEFAULT_SETTINGS } from '../../src/mesh/routing/name-settings.ts';
import { routeName } from '../../src/mesh/routing/route.ts';
import { resourceBounds } from '../../src/mesh/values/limit-range.ts';
import { systemClock } from '../../src/runtime/clock.ts';
import { silentLogger } from '../../src/runtime/logger.ts';

export const CLUSTER_ID = '0c1d2e3f-0000-4000-8000-000000000001';

/** Settings from arguments of the form `--flag=value` or `--switch`. */
export function settingsFrom(args: string[] = [], clusterId = CLUSTER_ID) {
  const table = Object.entries({ ...INJECTION_FLAGS, ...CONSUL_DESCRIPTION_FLAGS });
  const given = args.map((arg) => /^([^=]+)(?:=(.*))?$/s.exec(arg)!);
  const unknown = given.find(([, name]) => !table.some(([key]) => flagName(key) === name));
  if (unknown) throw new Error(`no such flag: ${unknown[1]}`);
  const textsFor = (key) => given.filter(([, name]) => name === flagName(key)).map(([, , value]) => value ?? 'true');
  const flags = Object.fromEntries(table.map(([key, flag]) => [key, flag.read(textsFor(key))])) as any;
  return injectionSettings(flags, describeConsul(flags, { clock: systemClock, logger: silentLogger }), { clusterId });
}

export interface Around {
  args?: string[];
  clusterId?: string;
  /** A Namespace's metadata. */
  namespace?: object;
  /** Service objects. */
  services?: object[];
  /** The entries of a LimitRange named `bounds`. */
  limits?: any[];
  workload?: { kind: string; name: string };
}

export function decideOn(pod, { args, clusterId, namespace, services = [], limits = [], workload }: Around = {}): any {
  return decide(
    {
      pod,
      workload,
      resourceBounds: resourceBounds({ metadata: { name: 'bounds' }, spec: { limits } }),
      namespace: namespaceFacts({ metadata: { name: pod?.metadata?.namespace ?? 'shop', ...namespace } }),
      servicesSelecting: (labels) => services.map(serviceFacts).filter((service) => selects(service, labels)),
    },
    settingsFrom(args, clusterId),
  );
}

/** Applies a patch as the API server would: after a trip through JSON, checking each operation. */
export function applied(pod, patch) {
  return jsonPatch.applyPatch(structuredClone(pod), JSON.parse(JSON.stringify(patch)), true).newDocument;
}

export function injectPod(pod, around?: Around) {
  const decision = decideOn(pod, around);
  if (decision.kind !== 'inject') throw new Error(`not injected: ${JSON.stringify(decision)}`);
  return applied(pod, decision.patch);
}

/** The catalog entries of a pod that has its names to itself, and these Service objects in its namespace. */
export function entriesOf(meshPod, services: any[] = []) {
  const index = new MeshIndex();
  for (const service of services)
    index.setService({ ...serviceFacts(service), namespace: meshPod.namespace }, undefined);
  const names = liveMembersOf(meshPod, false).map((member) => {
    const { name } = member;
    const settings = DEFAULT_SETTINGS;
    const route = routeName({
      name,
      members: [member],
      services: index,
      sharedNames: 'named',
      settings,
      stored: undefined,
      now: 0,
    });
    const onPods = route.addresses.find(({ form }) => form === 'pods');
    const address = onPods && { ...onPods, namespace: meshPod.namespace, service: onPods.service.name };
    return { name, placement: route.placements.get(member)!, address, ownAddresses: [], settings, central: {} };
  });
  return catalogEntries(meshPod, names);
}

/** An opted-in pod. Keys of `annotations` with no prefix get that of consul-k8s. */
export function podWith(annotations: Record<string, string> = {}, spec: object = {}, metadata: object = {}): any {
  const entries = Object.entries({ 'connect-inject': 'true', ...annotations });
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      name: 'web-1',
      labels: { app: 'web' },
      annotations: Object.fromEntries(
        entries.map(([key, value]) => [key.includes('/') ? key : `consul.hashicorp.com/${key}`, value]),
      ),
      ...metadata,
    },
    spec: {
      serviceAccountName: 'web',
      containers: [{ name: 'app', image: 'web:1', ports: [{ name: 'http', containerPort: 8080 }] }],
      ...spec,
    },
  };
}

/** A Service that selects `podWith`'s pods. */
export function serviceNamed(name: string, spec: object = {}, labels?: object): any {
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name, labels },
    spec: { selector: { app: 'web' }, ports: [{ port: 80, targetPort: 'http' }], ...spec },
  };
}

export function reviewOf(object, request: object = {}) {
  const [version, group = ''] = object.apiVersion.split('/').reverse();
  const kind = { group, version, kind: object.kind };
  return {
    apiVersion: 'admission.k8s.io/v1',
    kind: 'AdmissionReview',
    request: { uid: 'review-1', kind, operation: 'CREATE', namespace: 'shop', object, ...request },
  };
}
