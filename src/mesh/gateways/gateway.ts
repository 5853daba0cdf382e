import * as z from 'zod';
import { InvalidValue, quote } from '../../runtime/errors.ts';
import { isReservedName, shortId } from '../catalog/names.ts';
import type { GatewayKind } from '../catalog/types.ts';
import { OWN_PREFIX } from '../keys.ts';
import { parseJson } from '../values/json.ts';

/** On a gateway's pods, with the gateway's name. It has them sent to the webhook. */
export const GATEWAY_LABEL = `${OWN_PREFIX}gateway`;
export const GATEWAY_REVISION_ANNOTATION = `${OWN_PREFIX}gateway-revision`;

export const GATEWAY_KINDS: readonly GatewayKind[] = ['mesh-gateway', 'terminating-gateway', 'ingress-gateway'];

const port = z.int().min(1).max(65535);

/** What a gateway's pod is registered with. Its record keeps this for as long as the pod lives. */
export const gatewayPodSchema = z.object({
  kind: z.enum(GATEWAY_KINDS),
  /** The port of its instance in Consul. */
  port,
  /** Where the address comes from at which others reach it. A terminating gateway has none. */
  wan: z
    .object({ source: z.enum(['Service', 'NodeIP', 'NodeName', 'Static']), port, static: z.string().optional() })
    .refine((wan) => wan.source !== 'Static' || wan.static, 'the source Static needs an address in "static"')
    .optional(),
});

const gatewaySchema = gatewayPodSchema.extend({
  /** In Consul. It is a flat name, also with namespaces on. */
  name: z
    .string()
    .max(63)
    .regex(/^[a-z0-9]+(-[a-z0-9]+)*$/, 'use lower-case letters and digits, with single hyphens between words')
    .refine((name) => !isReservedName(name), "the name is kept for Consul's servers or proxies"),
  namespace: z.string().min(1),
  /** The service account of its pods. Its Deployment and its Service have the same name. */
  account: z.string().min(1),
  /** Its proxy's, if not that of all proxies. */
  logLevel: z.enum(['trace', 'debug', 'info', 'warn', 'error']).optional(),
  /** The names of its `extraVolumes`. */
  volumes: z.array(z.string()).optional(),
  /** Changes with the settings that its pods are injected with. */
  revision: z.string().optional(),
});

export type GatewayPod = z.infer<typeof gatewayPodSchema>;
/** A gateway of this installation. Only pods of its account can be it. */
export type Gateway = z.infer<typeof gatewaySchema>;

export function parseGateways(text: string): Gateway[] {
  const { data, error } = z.array(gatewaySchema).safeParse(parseJson(text, 'a list of gateways, as the chart does'));
  if (!data) throw new InvalidValue(`at ${error.issues[0]?.path.join('.') || 'its top'}: ${error.issues[0]?.message}`);
  const twice = data.find(({ name }, index) => data.findIndex((other) => other.name === name) < index);
  if (twice) throw new InvalidValue(`two gateways are named ${quote(twice.name)}; give each a name of its own`);
  return data;
}

/** Consul's catalog does not tell names apart by their case. */
export function gatewayNamed<T extends Pick<Gateway, 'name'>>(gateways: readonly T[], name: string): T | undefined {
  return gateways.find((gateway) => gateway.name === name.toLowerCase());
}

/** The gateway of this name, if pods of that account may be it. */
export function gatewayOfPod(
  gateways: readonly Gateway[],
  { name, namespace, account }: Pick<Gateway, 'name' | 'namespace' | 'account'>,
): Gateway | undefined {
  return gateways.find((each) => each.name === name && each.namespace === namespace && each.account === account);
}

/** The role that a gateway's pods log in to. It has no `_`, so the binding rule for names' owners never leads to it. */
export function gatewayRoleName(name: string, clusterId: string): string {
  return `consul-injector-${shortId(clusterId)}-gateway-${name}`;
}

/** The inverse of `gatewayRoleName`. Undefined for any other role. */
export function gatewayOfRole(roleName: string): string | undefined {
  return /^consul-injector-[^_-]+-gateway-([^_]+)$/.exec(roleName)?.[1];
}
