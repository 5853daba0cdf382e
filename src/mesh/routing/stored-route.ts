import { hash } from 'node:crypto';
import type { V1ConfigMap } from '@kubernetes/client-node';
import * as z from 'zod';
import { ROUTE_LABEL } from '../keys.ts';
import { CHAIN_SHAPES } from './name-settings.ts';

/**
 * A name's route as the leader has decided it, kept in a ConfigMap of the injector's namespace. Later releases read it,
 * so a field may be added within a version, but never removed or given another meaning.
 */
export const ROUTE_VERSION = 1;

/**
 * How Consul's catalog has a ClusterIP: as the `virtual` address of the name's pods, of an address entry, or of both; or
 * as an address entry that is dialled directly. An address changes only into a form next to its own.
 */
export const ADDRESS_FORMS = ['pods', 'pods-and-entry', 'entry', 'direct'] as const;
export type AddressForm = (typeof ADDRESS_FORMS)[number];

const addressSchema = z.object({
  ip: z.string(),
  /** The Service that has the address. Empty for an address that was found in the catalog, and is no Service's. */
  namespace: z.string(),
  service: z.string(),
  /** The Service's port that leads to the name's port. */
  port: z.number(),
  /** Undefined for an address that is being withdrawn. */
  form: z.enum(ADDRESS_FORMS).optional(),
  /** The form before, until the catalog is known to have the new one. */
  from: z.enum(ADDRESS_FORMS).optional(),
  /** It may be a manual virtual IP of the name too, as an earlier release and consul-k8s made them. */
  isManual: z.boolean().optional(),
});

const homeSchema = z.object({
  namespace: z.string(),
  name: z.string(),
  /** The Service's selector and ports as they last were, since a home outlasts its Service. */
  selector: z.record(z.string(), z.string()).optional(),
  ports: z.array(z.object({ port: z.number(), targetPort: z.union([z.number(), z.string()]) })).optional(),
  /** It has had a ready pod in rotation, so no other Service takes its place while it has pods. */
  isEstablished: z.boolean(),
  /** Since when it has had no Service, or no pod, in milliseconds. */
  vacantSince: z.number().optional(),
});

const ownerSchema = z.object({
  namespace: z.string(),
  /**
   * The owner's Service that was last the name's home. Without ACLs, the owner keeps the name for as long as that
   * Service exists.
   */
  service: z.string().optional(),
  /** The namespaces that the owner shares the name with. */
  sharedWith: z.array(z.string()).optional(),
  /** The namespaces that have pods from before the name was this owner's. Those pods go on, and no new one joins. */
  keptFor: z.array(z.string()).optional(),
  /** Every namespace is let in, by `--shared-names always`. */
  isOpen: z.boolean().optional(),
  /** A terminating gateway of that namespace links the name, so no namespace may run it. */
  isOutside: z.boolean().optional(),
});

const routeSchema = z.object({
  v: z.literal(ROUTE_VERSION),
  name: z.string(),
  owner: ownerSchema.optional(),
  home: homeSchema.optional(),
  /** The app's ports that calls in rotation reach. */
  ports: z.array(z.number()),
  settings: z.object({
    isHttp: z.boolean(),
    isPermissive: z.boolean(),
    chain: z.enum(CHAIN_SHAPES),
    routedFrom: z.string().optional(),
    hasFailover: z.boolean().optional(),
    callsItself: z.boolean(),
    hasOwnInbound: z.boolean().optional(),
  }),
  addresses: z.array(addressSchema),
  phase: z.enum(['Settled', 'Changing']),
});

export type StoredRoute = z.infer<typeof routeSchema>;
export type StoredAddress = z.infer<typeof addressSchema>;
/** The one Service that says which pods of a name take its calls. */
export type Home = z.infer<typeof homeSchema>;
/** The namespace that a name belongs to. */
export type Owner = z.infer<typeof ownerSchema>;

const DATA_KEY = 'route';
export const STORED_ROUTES = { labelSelector: `${ROUTE_LABEL}=true` };

export const isOnPods = (form: AddressForm | undefined): boolean => form === 'pods' || form === 'pods-and-entry';
/** Whether Consul picks the pod for a call to the address. */
export const isVirtual = (form: AddressForm | undefined): boolean => form !== undefined && form !== 'direct';

export function isOnlyOnPods({ phase, addresses }: StoredRoute): boolean {
  return phase === 'Settled' && addresses.every(({ form }) => form === 'pods');
}

/** Consul's names allow more than Kubernetes' do, so the hash tells them apart. */
export function configMapNameOf(name: string): string {
  const readable = name.toLowerCase().replace(/[^a-z0-9]/g, '-');
  return `consul-route-${readable.slice(0, 63)}-${hash('sha256', name).slice(0, 10)}`;
}

/** The route as it is read back, so that the two can be compared. */
export function asStored(route: StoredRoute): StoredRoute {
  return routeSchema.parse(JSON.parse(JSON.stringify(route)));
}

export function configMapOf(route: StoredRoute, resourceVersion?: string): V1ConfigMap {
  return {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: configMapNameOf(route.name), labels: { [ROUTE_LABEL]: 'true' }, resourceVersion },
    data: { [DATA_KEY]: JSON.stringify(route) },
  };
}

/** Reads the route in a ConfigMap. Throws for one that is damaged, or is a later release's. */
export function storedRouteIn({ metadata, data }: V1ConfigMap): StoredRoute {
  const route = routeSchema.parse(JSON.parse(data?.[DATA_KEY] ?? ''));
  if (configMapNameOf(route.name) !== metadata?.name) throw new Error(`it is a copy of the route of ${route.name}`);
  return route;
}
