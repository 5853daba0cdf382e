import { expect, it } from 'vitest';
import { protocolWarnings } from '../../../src/mesh/config-entries/request-limit.ts';
import { readResource } from '../../../src/mesh/config-entries/resource.ts';
import { kindOf } from '../../support/config-entries.ts';

const LOCAL = 'localRequestTimeoutMs in its ServiceDefaults';
const RESOLVER = 'requestTimeout in its ServiceResolver';
const ServiceDefaults = { protocol: 'grpc', localRequestTimeoutMs: 60_000 };
const ServiceResolver = { requestTimeout: '1m' };
const timed = { destination: { requestTimeout: '1m' } };
const match = { http: { pathPrefix: '/api' } };

/** The warnings for the last of these resources, with the others in the cluster. */
function warningsOf(specs: Record<string, any>) {
  const [kind, spec] = Object.entries(specs).at(-1)!;
  const applied = readResource(kindOf({ kind }), { metadata: { name: 'shop' }, spec });
  return protocolWarnings(applied, (other) => (other === kind ? { stale: true } : specs[other]));
}

it.for<[string, Record<string, any>, string]>([
  ['a protocol alone', { ServiceDefaults: { protocol: 'http' } }, `${LOCAL}, and ${RESOLVER}`],
  ["a protocol in Consul's spelling", { ServiceDefaults: { Protocol: 'HTTP2' } }, `${LOCAL}, and ${RESOLVER}`],
  ["only the callers' limit", { ServiceResolver, ServiceDefaults: { protocol: 'http' } }, `set ${LOCAL}`],
  ["only the service's limit", { ServiceDefaults }, `set ${RESOLVER}`],
  ['a timeout of zero', { ServiceDefaults, ServiceResolver: { requestTimeout: '0s' } }, `set ${RESOLVER}`],
  [
    "the whole mesh's protocol",
    { ProxyDefaults: { config: { protocol: 'http' } }, ServiceResolver },
    `set protocol and ${LOCAL}`,
  ],
  ["a splitter, which drops the resolver's", { ServiceDefaults, ServiceResolver, ServiceSplitter: {} }, 'no timeout'],
  [
    'a router that leaves some requests to the default route',
    { ServiceDefaults, ServiceResolver, ServiceRouter: { routes: [{ match, ...timed }] } },
    'a last route that has no match',
  ],
  ['a route with no timeout', { ServiceDefaults, ServiceRouter: { routes: [{ match }, timed] } }, 'on every route'],
])('names the limit for %s', ([, specs, remedy]) => {
  expect(warningsOf(specs)).toEqual([expect.stringMatching(new RegExp(`after 15s.*${remedy}`))]);
});

it.for<[string, Record<string, any>]>([
  ['tcp', { ProxyDefaults: { config: { protocol: 'http' } }, ServiceDefaults: { protocol: 'tcp' } }],
  ['no protocol', { ServiceResolver: {} }],
  ['both limits', { ServiceResolver, ServiceDefaults }],
  ['a splitter behind a router', { ServiceDefaults, ServiceRouter: { routes: [timed] }, ServiceSplitter: {} }],
  ['a redirect', { ServiceResolver: { redirect: { service: 'other' } }, ServiceDefaults: { protocol: 'http' } }],
  [
    "the whole mesh's local limit",
    {
      ProxyDefaults: { config: { local_request_timeout_ms: 0 } },
      ServiceResolver,
      ServiceDefaults: { protocol: 'http' },
    },
  ],
])('says nothing for %s', ([, specs]) => {
  expect(warningsOf(specs)).toEqual([]);
});
