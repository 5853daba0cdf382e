import { kindOf, resource } from './config-entries.ts';

/** A resource with one value, at a place such as `ServiceRouter routes[].destination.service`. */
export function resourceWith(place: string, value: unknown) {
  const [kind, path] = place.split(' ');
  const spec: any = path
    .split('.')
    .reduceRight((inner, key) => (key.endsWith('[]') ? { [key.slice(0, -2)]: [inner] } : { [key]: inner }), value);
  const destination = kind === 'ServiceIntentions' && { destination: { name: 'web' } };
  return resource(kind, kindOf({ kind }).onlyName ?? 'web', { ...destination, ...spec });
}

type Place = (name: string, own: string) => any;

const inSpec =
  (kind: string, specOf: (name: string) => object): Place =>
  (name, own) =>
    resource(kind, kindOf({ kind }).onlyName ?? own, {
      ...(kind === 'ServiceIntentions' && { destination: { name: own } }),
      ...specOf(name),
    });
const allowAll = [{ name: '*', action: 'allow' }];
const intentions = (specOf) => inSpec('ServiceIntentions', specOf);
const resolver = (specOf) => inSpec('ServiceResolver', specOf);
const failover = (of) => resolver((name) => ({ failover: { '*': of(name) } }));
const route = (of) => inSpec('ServiceRouter', (name) => ({ routes: [{ destination: of(name) }] }));
const split = (of) => inSpec('ServiceSplitter', (name) => ({ splits: [{ weight: 100, ...of(name) }] }));
const override = (of) => inSpec('ServiceDefaults', (name) => ({ upstreamConfig: { overrides: [of(name)] } }));
const exported = (of) => inSpec('ExportedServices', (name) => ({ services: [of(name)] }));

/** Each place in a spec that holds a name. It gives a resource named `own`, valid but for that name. */
export const NAME_PLACES: Record<string, Place> = {
  'a destination': intentions((name) => ({ destination: { name }, sources: allowAll })),
  'a source': intentions((name) => ({ sources: [{ name, action: 'allow' }] })),
  "a source's peer": intentions((peer) => ({ sources: [{ name: 'web', peer, action: 'allow' }] })),
  'a required provider': intentions((name) => ({ sources: allowAll, jwt: { providers: [{ name }] } })),
  'an override': override((name) => ({ name })),
  "an override's peer": override((peer) => ({ name: 'db', peer })),
  'a subset': resolver((name) => ({ subsets: { [name]: { onlyPassing: true } } })),
  'a default subset': resolver((defaultSubset) => ({ defaultSubset })),
  'a redirect': resolver((service) => ({ redirect: { service } })),
  "a redirect's subset": resolver((serviceSubset) => ({ redirect: { service: 'db', serviceSubset } })),
  "a redirect's datacenter": resolver((datacenter) => ({ redirect: { service: 'db', datacenter } })),
  "a redirect's peer": resolver((peer) => ({ redirect: { service: 'db', peer } })),
  "a failover's key": resolver((name) => ({ failover: { [name]: { service: 'db' } } })),
  'a failover': failover((service) => ({ service })),
  "a failover's datacenters": failover((name) => ({ datacenters: [name] })),
  'a failover target': failover((service) => ({ targets: [{ service }] })),
  "a failover target's peer": failover((peer) => ({ targets: [{ peer }] })),
  'a route': route((service) => ({ service })),
  "a route's subset": route((serviceSubset) => ({ serviceSubset })),
  'a split': split((service) => ({ service })),
  "a split's subset": split((serviceSubset) => ({ serviceSubset })),
  "an ingress gateway's service": inSpec('IngressGateway', (name) => ({
    listeners: [{ port: 8080, protocol: 'http', services: [{ name }] }],
  })),
  'a terminating gateway': inSpec('TerminatingGateway', (gatewayName) => ({ deployment: { gatewayName } })),
  "a terminating gateway's service": inSpec('TerminatingGateway', (name) => ({ services: [{ name }] })),
  'an exported service': exported((name) => ({ name, consumers: [{ peer: 'other' }] })),
  'a consumer': exported((peer) => ({ name: 'db', consumers: [{ peer }] })),
};
