import * as z from 'zod';
import { isReservedName } from '../../../mesh/catalog/names.ts';
import { checkTargetName } from '../../../mesh/config-entries/name-rules.ts';
import { MANAGED_BY, META } from '../../../mesh/keys.ts';
import { NAMESPACE_NAME } from '../../../mesh/namespaces/names.ts';
import { parseDuration } from '../../../runtime/duration.ts';
import { InvalidValue, quote } from '../../../runtime/errors.ts';
import { REGISTRATION_META } from './marks.ts';

/** The spec of consul-k8s's Registration, with the rules that Consul does not judge, or judges only by a server error. */

const OWN_META: string[] = [META.clusterId, ...Object.values(REGISTRATION_META)];
/** Consul takes 64 pairs. */
const MAX_META = 64 - OWN_META.length;
const MAX_META_VALUE = 512;

/** Text that `check` takes. Empty text is an unset field, as consul-k8s writes many back so. */
function checked(check: (text: string) => unknown): z.ZodString {
  return z.string().superRefine((text, context) => {
    try {
      if (text !== '') check(text);
    } catch (error) {
      if (!(error instanceof InvalidValue)) throw error;
      context.addIssue(error.message);
    }
  });
}

function refuseUnless(isValid: (text: string) => boolean, remedy: string): z.ZodString {
  return checked((text) => {
    if (!isValid(text)) throw new InvalidValue(`${quote(text)} ${remedy}`);
  });
}

function checkServiceName(name: string): void {
  checkTargetName(name);
  if (isReservedName(name) || name === '*')
    throw new InvalidValue(`${quote(name)} is kept for Consul and its proxies; choose another name`);
}

function whyNotMeta([key, value]: [string, string]): string | undefined {
  if (!/^[\w-]{1,128}$/.test(key) || key.startsWith('consul-'))
    return `Consul refuses the key ${quote(key)}; use up to 128 letters, digits, "-" and "_", and do not begin with "consul-"`;
  const isOurs = OWN_META.includes(key) || key === META.syntheticNode;
  if (isOurs || (key === META.managedBy && value.startsWith(MANAGED_BY)))
    return `the injector sets ${quote(key)} to mark what is its own; remove it`;
  return Buffer.byteLength(value) > MAX_META_VALUE
    ? `the value of ${quote(key)} is too long; keep it to ${MAX_META_VALUE} bytes`
    : undefined;
}

const meta = z.record(z.string(), z.string()).superRefine((pairs, context) => {
  const all = Object.entries(pairs);
  const cause =
    all.length > MAX_META ? `has ${all.length} keys; keep to ${MAX_META}` : all.map(whyNotMeta).find(Boolean);
  if (cause) context.addIssue(cause);
});

const required = (what: string, text = z.string()): z.ZodType<string> => z.string(what).min(1, what).pipe(text);
const text = z.string().optional();
const flag = z.boolean().optional();
const port = z.int('give a port number').min(0).max(65535, 'give a port number, up to 65535');
const weight = z.int().min(0).max(65535);
const duration = checked(parseDuration).optional();
const address = refuseUnless(
  (host) => z.union([z.ipv4(), z.ipv6()]).safeParse(host).success || /^[\w.-]+$/.test(host),
  'is not an address; write an IP address or a host name, with no scheme or port',
);
const id = refuseUnless((each) => Buffer.byteLength(each) <= MAX_META_VALUE, 'is too long; shorten it');
const namespace = refuseUnless((name) => NAMESPACE_NAME.test(name), "is no namespace's name").optional();
const partition = refuseUnless((name) => name === 'default', 'needs Consul Enterprise; remove it').optional();
const locality = z.strictObject({ region: text, zone: text }).optional();

const checkSchema = z.strictObject({
  node: text,
  checkId: required("give the check's id", id),
  name: required("give the check's name"),
  status: z.enum(['passing', 'warning', 'critical'], 'write passing, warning or critical'),
  notes: text,
  output: text,
  serviceId: text,
  serviceName: text,
  type: text,
  exposedPort: port.optional(),
  definition: z
    .strictObject({
      http: text,
      header: z.record(z.string(), z.array(z.string())).optional(),
      method: text,
      body: text,
      tlsServerName: text,
      tlsSkipVerify: flag,
      tcp: text,
      tcpUseTLS: flag,
      udp: text,
      grpc: text,
      osService: text,
      grpcUseTLS: flag,
      intervalDuration: duration,
      timeoutDuration: duration,
      deregisterCriticalServiceAfterDuration: duration,
    })
    .optional(),
  namespace,
  partition,
});

const serviceSchema = z.strictObject(
  {
    id: id.optional(),
    name: required('give the name that callers use', checked(checkServiceName)),
    tags: z.array(z.string()).optional(),
    meta: meta.optional(),
    port,
    address: address.optional(),
    socketPath: text,
    taggedAddresses: z.record(z.string(), z.strictObject({ address, port })).optional(),
    weights: z.strictObject({ passing: weight, warning: weight }).optional(),
    enableTagOverride: flag,
    locality,
    namespace,
    partition,
  },
  { error: ({ input }) => (input === undefined ? "give the service's name and port" : undefined) },
);

const specSchema = z.strictObject({
  id: refuseUnless((uuid) => z.guid().safeParse(uuid).success, 'is not a UUID; remove it, or write one').optional(),
  node: required('give a name for the node in Consul, such as the name of the host', checked(checkTargetName)),
  address: required("give the host's IP address or name", address),
  taggedAddresses: z.record(z.string(), z.string()).optional(),
  nodeMeta: meta.optional(),
  datacenter: text,
  service: serviceSchema,
  skipNodeUpdate: flag,
  partition,
  check: checkSchema.optional(),
  locality,
});

export type RegistrationSpec = z.infer<typeof specSchema>;

/** Throws `InvalidValue`, with the path of the first field that is wrong. */
export function parseRegistrationSpec(written: unknown): RegistrationSpec {
  const { data, error } = specSchema.safeParse(written ?? {});
  if (!data) {
    const [issue] = error.issues;
    const path = ['spec', ...(issue?.path ?? [])].join('.');
    if (issue?.code === 'unrecognized_keys')
      throw new InvalidValue(`${path}.${issue.keys[0]}: a Registration has no such field; correct or remove it`);
    throw new InvalidValue(`${path}: ${issue?.message}`);
  }
  const { node, service, check } = data;
  if (check?.node && check.node.toLowerCase() !== node.toLowerCase())
    throw new InvalidValue(`spec.check.node: the check must be on the node ${quote(node)}; write that, or remove it`);
  const serviceId = service.id || service.name;
  if (check?.serviceId && check.serviceId !== serviceId)
    throw new InvalidValue(`spec.check.serviceId: the instance's id is ${quote(serviceId)}; write that`);
  return data;
}
