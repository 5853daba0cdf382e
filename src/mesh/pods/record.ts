import * as z from 'zod';
import { InvalidValue } from '../../runtime/errors.ts';
import { gatewayPodSchema } from '../gateways/gateway.ts';
import { isObject, parseJson } from '../values/json.ts';
import { MAX_LIST_LENGTH } from '../values/scalars.ts';

/**
 * The record: what admission decided for a pod, and what it needs to undo its patch. Running pods carry it for as long
 * as they live, so a field may be added within a version, but never removed or given another meaning.
 */
export const RECORD_VERSION = 1;

const port = z.int().min(0).max(65535);
const names = z.array(z.string()).max(2 * MAX_LIST_LENGTH);
const anyObject = z.record(z.string(), z.unknown());
/** A checksum of each container or volume as it was injected, by name. It shows if injecting again would change it. */
const checksums = z.record(z.string(), z.number());

const dnsLists = z.object({
  nameservers: names.nullish(),
  searches: names.nullish(),
  options: z.array(anyObject).max(MAX_LIST_LENGTH).nullish(),
});

const undoSchema = z.object({
  containers: checksums,
  volumes: checksums,
  /** A checksum of the images, pull policy and resources that we gave our containers. */
  supply: z.number(),
  pullSecrets: names.optional(),
  /** `ahead` lists the init containers that we moved before ours, and `was` the original order of all of them. */
  reordered: z.object({ ahead: names, was: names }).optional(),
  drain: z.object({ containers: names, seconds: z.number(), graceWas: z.number().optional() }).optional(),
  /** The upstream variables that we added. `own` lists, by container, the ones that the container already defined. */
  variables: z
    .object({ values: z.record(z.string(), z.string()), own: z.record(z.string(), names).optional() })
    .optional(),
  mountedIn: names.optional(),
  probes: z
    .array(
      z.object({
        container: z.string(),
        kind: z.enum(['livenessProbe', 'readinessProbe', 'startupProbe']),
        port,
        /** The probe's original port if only that was changed, and otherwise its whole original handler. */
        was: z.union([z.number(), z.string(), anyObject]),
      }),
    )
    .max(3 * MAX_LIST_LENGTH)
    .optional(),
  dns: z
    .object({ set: dnsLists, policyWas: z.string().optional(), configWas: z.looseObject(dnsLists.shape).optional() })
    .optional(),
  /** We added the sysctl for low ports. The pod's `securityContext` and its `sysctls` are noted if they were null or empty. */
  lowPorts: z.object({ contextWas: z.object({}).nullish(), sysctlsWas: z.array(z.never()).nullish() }).optional(),
  /** The original values of the annotations that we set; null for one that was absent. */
  annotations: z.record(z.string(), z.string().nullable()).optional(),
  statusLabel: z.string().optional(),
  /** The pod listed our readiness gate itself. */
  ownGate: z.boolean().optional(),
  /** Fields that were there but null or empty, as in many a rendered chart. */
  blanks: z.record(z.string(), z.enum(['null', 'list', 'map'])).optional(),
});

const recordSchema = z.object({
  v: z.literal(RECORD_VERSION),
  /** Empty until the pod has passed admission in a cluster. */
  cluster: z.string(),
  proxy: z.enum(['dataplane', 'builtin']),
  /** A port of 0 means that the app has none. */
  services: z
    .array(z.object({ name: z.string().regex(/^\w[\w.-]{0,255}$/), port }))
    .min(1)
    .max(100),
  /** Which of the four naming rules gave the name. */
  namedBy: z.enum(['annotation', 'account', 'service', 'fallback']),
  /** Set if the pod was admitted with namespaces on. Its upstreams are then read as short names for as long as it lives. */
  flatNamespace: z.string().optional(),
  /** The pod logs in to Consul. */
  acls: z.boolean().optional(),
  transparent: z.boolean().optional(),
  /** The pod has what its proxy needs to tell its ports apart, and to call its own name. */
  routesPorts: z.boolean().optional(),
  dualStack: z.boolean().optional(),
  /** The pod is a gateway, under its one name. */
  gateway: gatewayPodSchema.optional(),
  scrapePort: port.optional(),
  /** The probe paths that Envoy serves to the kubelet. Only pods that an earlier release injected have any. */
  exposed: z.array(z.object({ listenerPort: port, port, path: z.string() })).optional(),
  undo: undoSchema,
});

export type PodRecord = z.infer<typeof recordSchema>;
export type Undo = PodRecord['undo'];
export type NamedBy = PodRecord['namedBy'];
export type RecordedService = PodRecord['services'][number];

const REMEDY = 'create the pod from its original manifest';

export function parseRecord(text: string): PodRecord {
  const value = parseJson(text, `nothing here yourself, and ${REMEDY}`);
  if (isObject(value) && typeof value.v === 'number' && value.v > RECORD_VERSION) {
    throw new InvalidValue(`has version ${value.v}, from a later release; upgrade the injector or ${REMEDY}`);
  }
  const { data, error } = recordSchema.safeParse(value);
  if (data) return data;
  throw new InvalidValue(`is damaged at ${error.issues[0]?.path.join('.') || 'its top'}; ${REMEDY}`);
}
