import type { V1ObjectMeta, V1Pod, V1PodSpec } from '@kubernetes/client-node';
import * as z from 'zod';
import type { Finding } from '../mesh/annotations/read.ts';

/** A pod whose `metadata` and `spec` are present. Lists and maps inside them may still be null. */
export type Pod = V1Pod & { metadata: V1ObjectMeta; spec: V1PodSpec };

const text = z.string().nullish();
const number = z.number().nullish();
/** Kubernetes reads a null in such a map as the empty string. */
const textMap = z.record(z.string(), z.string().nullable()).nullish();
const port = z.union([z.number(), z.string()]).nullish();
const fields = <Shape extends z.ZodRawShape>(shape: Shape): z.ZodType => z.object(shape).nullish();
const listOf = <Shape extends z.ZodRawShape>(shape: Shape): z.ZodType => z.array(z.object(shape)).nullish();
const texts = z.array(z.string()).nullish();
const name = z.string();
const ids = { runAsUser: number, runAsGroup: number };

const probe = fields({
  httpGet: fields({ port, path: text, host: text, scheme: text, httpHeaders: listOf({ name, value: text }) }),
  tcpSocket: fields({ port, host: text }),
  grpc: fields({ port, service: text }),
  timeoutSeconds: number,
});
const hook = fields({ sleep: fields({ seconds: number }), httpGet: fields({ port }) });

const containers = listOf({
  name,
  image: text,
  command: texts,
  args: texts,
  env: listOf({ name, value: text }),
  ports: listOf({ name: text, containerPort: z.number(), protocol: text }),
  volumeMounts: listOf({ name, mountPath: text }),
  lifecycle: fields({ preStop: hook, postStart: hook }),
  livenessProbe: probe,
  readinessProbe: probe,
  startupProbe: probe,
  securityContext: fields(ids),
});

const nodeTerms = listOf({ matchExpressions: listOf({ key: text, operator: text, values: texts }) });

/** Checks only the fields that injection reads, and the strings that YAML most often turns into another type. */
const podSchema = z.object({
  metadata: fields({
    name: text,
    generateName: text,
    labels: textMap,
    annotations: textMap,
    ownerReferences: listOf({ kind: name, name }),
  }),
  spec: fields({
    containers,
    initContainers: containers,
    volumes: listOf({ name }),
    readinessGates: listOf({ conditionType: name }),
    imagePullSecrets: listOf({ name: text }),
    serviceAccountName: text,
    serviceAccount: text,
    terminationGracePeriodSeconds: number,
    hostNetwork: z.boolean().nullish(),
    hostUsers: z.boolean().nullish(),
    nodeSelector: textMap,
    affinity: fields({
      nodeAffinity: fields({
        requiredDuringSchedulingIgnoredDuringExecution: fields({ nodeSelectorTerms: nodeTerms }),
      }),
    }),
    securityContext: fields({ ...ids, sysctls: listOf({ name, value: text }) }),
    dnsPolicy: text,
    dnsConfig: fields({ nameservers: texts, searches: texts, options: listOf({ name: text, value: text }) }),
  }),
});

const compiledSchema = z.compile(podSchema);

const KINDS: Record<string, string> = { array: 'a list', object: 'a map', record: 'a map', undefined: 'nothing' };
const kindOf = (type: string): string => KINDS[type] ?? `a ${type}`;

function toFinding(issue: z.core.$ZodIssue): Finding {
  const path = issue.path.filter((step) => typeof step !== 'symbol');
  const expected = issue.code === 'invalid_type' ? kindOf(issue.expected) : 'a number or a name';
  const { input } = issue;
  const isScalar = typeof input === 'boolean' || typeof input === 'number';
  const found = input === null ? 'null' : kindOf(Array.isArray(input) ? 'array' : typeof input);
  const detail =
    isScalar && expected === 'a string'
      ? `is the ${typeof input} ${input} where Kubernetes wants a string; put it in quotes`
      : `has ${found} where Kubernetes wants ${expected}`;
  return { message: `${z.core.toDotPath(path) || 'the pod'} ${detail}`, path };
}

export type CheckedPod = { kind: 'pod'; pod: V1Pod } | { kind: 'malformed'; problems: Finding[] };

/** Returns the original pod if it is well formed. Zod's copy would lack the fields that the schema does not list. */
export function checkPod(pod: unknown): CheckedPod {
  if (z.validate(compiledSchema, pod)) return { kind: 'pod', pod: pod as V1Pod };
  const issues = podSchema.safeParse(pod, { reportInput: true }).error?.issues ?? [];
  return { kind: 'malformed', problems: issues.map(toFinding) };
}
