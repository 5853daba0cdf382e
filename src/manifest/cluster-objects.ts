import type { V1LimitRange, V1Namespace, V1Service, V1ServiceAccount } from '@kubernetes/client-node';
import * as z from 'zod';
import { accountHolder, accountLookup, type Holder, type HolderSources } from '../mesh/owners/holders.ts';
import { type NamespaceFacts, namespaceFacts, type ServiceFacts, serviceFacts } from '../mesh/routing/cluster-facts.ts';
import { MeshIndex } from '../mesh/routing/mesh-index.ts';
import { type ResourceBound, resourceBounds } from '../mesh/values/limit-range.ts';
import { type ManifestObject, titleOf } from './objects.ts';
import { locate, type Report } from './report.ts';
import { textAt, toData, valueAt } from './value.ts';

/** The Namespaces, Services, accounts and LimitRanges in the input, which stand in for the cluster's. */
export interface ClusterObjects {
  namespaceOf(object: ManifestObject): NamespaceFacts;
  index: MeshIndex;
  accountOf: HolderSources['accountOf'];
  resourceBoundsIn(namespace: string): ResourceBound[];
}

const text = z.string().nullish();
/** Kubernetes reads a null in such a map as the empty string. */
const textMap = z
  .record(
    z.string(),
    text.transform((value) => value ?? ''),
  )
  .nullish();
const metadata = z.object({ name: text, namespace: text, labels: textMap, annotations: textMap });
const named = metadata.extend({ name: z.string() });
const port = z.object({ port: z.number(), targetPort: z.union([z.number(), z.string()]).nullish(), protocol: text });

export const WORKLOAD_SHAPE = z.object({ metadata: metadata.nullish() });
const NAMED_SHAPE = z.object({ metadata: named });
const SERVICE_SHAPE = z.object({
  metadata: named,
  spec: z
    .object({
      type: text,
      clusterIP: text,
      externalIPs: z.array(z.string()).nullish(),
      internalTrafficPolicy: text,
      sessionAffinity: text,
      publishNotReadyAddresses: z.boolean().nullish(),
      selector: textMap,
      ports: z.array(port).nullish(),
    })
    .nullish(),
});
const LIMIT_RANGE_SHAPE = z.object({
  metadata: named,
  spec: z.object({ limits: z.array(z.looseObject({ type: text })).nullish() }).nullish(),
});

/**
 * What we read of an object, if it has that shape. A value that wants quotes is an error, since its author meant it
 * to count; any other fault only takes the object out of the decision.
 */
export function readShape(object: ManifestObject, shape: z.ZodType, report: Report): unknown {
  const { data, error } = shape.safeParse(toData(object.value));
  for (const issue of error?.issues ?? []) {
    const path = issue.path.filter((step) => typeof step !== 'symbol');
    const found = valueAt(object.value, path);
    const wantsString = issue.code === 'invalid_type' && issue.expected === 'string';
    const needsQuotes = wantsString && found?.kind === 'scalar' && found.data !== null;
    const fault = needsQuotes
      ? `is the ${typeof found.data} ${found.data} where Kubernetes wants a string; put it in quotes`
      : `is ${found ? 'malformed' : 'missing'}, so it does not count`;
    const message = `${titleOf(object)}: ${z.core.toDotPath(path)} ${fault}`;
    report.add(needsQuotes ? 'error' : 'warning', locate(object.document.file, object.value, { message, path }));
  }
  return data;
}

/** A Service that `kubectl get` printed says how old it is. Any other is newer, and they are applied in order. */
function ageOf({ value }: ManifestObject, position: number): Pick<ServiceFacts, 'createdAt' | 'version'> {
  const createdAt = Date.parse(textAt(value, 'metadata', 'creationTimestamp') ?? '');
  if (Number.isNaN(createdAt)) return { createdAt: Number.MAX_SAFE_INTEGER, version: position };
  return { createdAt, version: Number(textAt(value, 'metadata', 'resourceVersion')) || position };
}

/** If two objects have the same name the later one counts, as it would once both were applied. */
export function readClusterObjects(
  objects: ManifestObject[],
  defaultNamespace: string,
  report: Report,
): ClusterObjects {
  const namespaces = new Map<string, NamespaceFacts>();
  const index = new MeshIndex();
  const accounts: Holder[] = [];
  const boundsByNamespace = new Map<string, Map<string | undefined, ResourceBound[]>>();
  const namespaceName = ({ value }: ManifestObject): string =>
    textAt(value, 'metadata', 'namespace') ?? defaultNamespace;
  for (const [position, object] of objects.entries()) {
    if (object.apiVersion.includes('/')) continue;
    if (object.kind === 'Namespace') {
      const namespace = readShape(object, NAMED_SHAPE, report) as V1Namespace | undefined;
      const facts = namespace && namespaceFacts(namespace);
      if (facts) namespaces.set(facts.name, facts);
    } else if (object.kind === 'Service') {
      const service = readShape(object, SERVICE_SHAPE, report) as V1Service | undefined;
      if (!service) continue;
      const facts = { ...serviceFacts(service), namespace: namespaceName(object), ...ageOf(object, position) };
      index.setService(facts, undefined);
    } else if (object.kind === 'ServiceAccount') {
      const account = readShape(object, NAMED_SHAPE, report) as V1ServiceAccount | undefined;
      if (account) accounts.push({ ...accountHolder(account), namespace: namespaceName(object) });
    } else if (object.kind === 'LimitRange') {
      const limitRange = readShape(object, LIMIT_RANGE_SHAPE, report) as V1LimitRange | undefined;
      const byName = boundsByNamespace.get(namespaceName(object)) ?? new Map<string | undefined, ResourceBound[]>();
      if (limitRange) byName.set(limitRange.metadata?.name, resourceBounds(limitRange));
      boundsByNamespace.set(namespaceName(object), byName);
    }
  }
  return {
    index,
    accountOf: accountLookup(accounts),
    resourceBoundsIn: (namespace) => [...(boundsByNamespace.get(namespace)?.values() ?? [])].flat(),
    namespaceOf: (object) => namespaces.get(namespaceName(object)) ?? { name: namespaceName(object), labels: {} },
  };
}
