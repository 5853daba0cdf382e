import { describe, expect, it } from 'vitest';
import { readAnnotations } from '../../../src/mesh/annotations/read.ts';
import { readResource } from '../../../src/mesh/config-entries/resource.ts';
import { specProblem } from '../../../src/mesh/config-entries/rules.ts';
import { kindOf, resource } from '../../support/config-entries.ts';
import { NAME_PLACES, resourceWith } from '../../support/config-entry-fields.ts';

const problemOf = (object) => specProblem(readResource(kindOf(object), object))?.message;
const problemAt = (place: string, value: unknown) => problemOf(resourceWith(place, value));
/** The message begins with the field's path, which is the place with the indexes of its lists. */
const refusalAt = (place: string, cause: string) =>
  expect.toSatisfy(
    (message?: string) =>
      message?.startsWith(`spec.${place.split(' ')[1].replaceAll('[]', '[0]')}`) === true && message.includes(cause),
  );

describe('a name', () => {
  describe.for(Object.keys(NAME_PLACES))('at %s', (place) => {
    const problemWith = (name: string) => problemOf(NAME_PLACES[place](name, 'own'));

    it('is refused with text that no URL or proxy takes', () => {
      expect(problemWith('web\n')).toMatch(/^spec\.[^ ]+: "web\\n" holds a line break/);
      expect(problemWith('a\0b')).toContain('U+0000');
      for (const name of ['a\tb', 'a\x7f', 'a\u00a0b', 'a\u200bb', '\ufeffa', 'a\u2028', ' a', 'a ', 'a/b', '.', '..'])
        expect(problemWith(name), name).toMatch(/^spec\./);
    });

    it('is admitted if it works', () => {
      for (const name of ['web', 'My_App.v2', 'my app', 'café', '支付', 'a@b', 'a+b', '50%', 'a#b', 'x'.repeat(150)])
        expect(problemWith(name), name).toBeUndefined();
    });
  });

  it.for([
    ['db:5432', 'holds ":"'],
    ['db?dc=2', 'holds "?"'],
    ['x'.repeat(161), 'has 161 bytes'],
    ['é'.repeat(81), 'has 162 bytes'],
  ])('such as %s, which stalls or misleads the proxies of its callers, is refused', ([name, cause]) => {
    for (const place of ['ServiceIntentions destination.name', 'ServiceResolver redirect.service'])
      expect(problemAt(place, name)).toEqual(refusalAt(place, cause));
  });

  it('that Kubernetes allows is refused if it is too long for a service, but not for a provider', () => {
    expect(problemOf(resource('ServiceDefaults', 'x'.repeat(161)))).toMatch(/^metadata.name: .* use at most 160/);
    expect(problemOf(resource('ServiceDefaults', 'x'.repeat(160)))).toBeUndefined();
    expect(problemOf(resource('JWTProvider', 'x'.repeat(253)))).toBeUndefined();
  });

  it("of a subset counts towards its service's length", () => {
    const subsets = { ['v'.repeat(60)]: {} };
    expect(problemOf(resource('ServiceResolver', 'x'.repeat(100), { subsets }))).toContain('has 161 bytes');
  });

  it("of a source must fit into Consul's regular expression", () => {
    const place = 'ServiceIntentions sources[].name';
    expect(problemAt(place, 'web(')).toEqual(refusalAt(place, 'RE2'));
    expect(problemAt(place, '*')).toBeUndefined();
  });

  it('is found in every spelling and form that Consul reads', () => {
    const specs = [{ Redirect: { SERVICE: 'a\n' } }, { redirect: [{ service_subset: ['a\n'] }] }];
    for (const spec of specs) expect(problemOf(resource('ServiceResolver', 'web', spec))).toContain('line break');
  });

  it.for(['connect-service', 'connect-service-upstreams'])('in the annotation %s has the same limit', (key) => {
    const problemsWith = (name: string) =>
      readAnnotations({ [`consul.hashicorp.com/${key}`]: key.endsWith('s') ? `${name}:80` : name }, new Map()).problems;
    expect(problemsWith('x'.repeat(160))).toEqual([]);
    expect(problemsWith('x'.repeat(161))).toMatchObject([{ message: expect.stringContaining('has 161 bytes') }]);
    expect(problemsWith('a\0b')).toHaveLength(1);
  });
});

it.for([
  'ServiceDefaults upstreamConfig.defaults.passiveHealthCheck.interval',
  'ServiceDefaults upstreamConfig.overrides[].passiveHealthCheck.baseEjectionTime',
  'ServiceDefaults upstream_config.defaults.passive_health_check.base_ejection_time',
  'IngressGateway defaults.passiveHealthCheck.interval',
  'IngressGateway listeners[].services[].passiveHealthCheck.baseEjectionTime',
  'ServiceResolver connectTimeout',
  'ServiceResolver requestTimeout',
  'ServiceResolver loadBalancer.hashPolicies[].cookieConfig.ttl',
  'ServiceRouter routes[].destination.requestTimeout',
  'ServiceRouter routes[].destination.idleTimeout',
  'JWTProvider jsonWebKeySet.remote.cacheDuration',
  'JWTProvider jsonWebKeySet.remote.jwksCluster.connectTimeout',
  'JWTProvider jsonWebKeySet.remote.retryPolicy.retryPolicyBackOff.baseInterval',
  'JWTProvider jsonWebKeySet.remote.retryPolicy.retryPolicyBackOff.maxInterval',
])('the duration at %s needs a unit', (place) => {
  expect(problemAt(place, 10)).toEqual(refusalAt(place, 'such as 10s'));
  expect(problemAt(place, 1_500_000_000)).toEqual(refusalAt(place, 'such as 1500ms'));
  expect(problemAt(place, '10s')).toBeUndefined();
});

const metaOf = (keys: number) => Object.fromEntries(Array.from({ length: keys }, (_, n) => [`key${n}`, 'value']));

it.for<[place: string, wrong: unknown, right: unknown, cause: string]>([
  ['ServiceDefaults meshGateway.mode', 'locl', 'local', 'none, local, remote'],
  ['ProxyDefaults meshGateway.mode', 'Local', '', 'none, local, remote'],
  ['ServiceDefaults upstreamConfig.overrides[].meshGateway.mode', 'locl', 'remote', 'none, local, remote'],
  ['ServiceDefaults mode', 'transparnt', 'transparent', 'transparent, direct'],
  ['ProxyDefaults mode', true, 'direct', 'transparent, direct'],
  ['ServiceDefaults protocol', 'https', 'HTTP', 'tcp, http, http2, grpc'],
  ['ServiceDefaults upstreamConfig.defaults.protocol', 'htp', 'grpc', 'tcp, http'],
  ['ServiceDefaults upstreamConfig.overrides[].protocol', 'htp', 'tcp', 'tcp, http'],
  ['ProxyDefaults config', { protocol: 'htp' }, { protocol: 'http', interval: 10, mode: 'any' }, 'tcp, http'],
  ['ServiceDefaults expose.paths[].path', 'health', '/health', 'start it with "/"'],
  ['ProxyDefaults expose.paths[].protocol', 'tcp', 'http2', 'http, http2'],
  ['ProxyDefaults expose.paths[].listenerPort', 70_000, 21_500, '1 to 65535'],
  ['IngressGateway listeners[].port', 70_000, 8080, '1 to 65535'],
  ['ProxyDefaults transparentProxy.outboundListenerPort', -1, 0, '0 to 65535'],
  ['ServiceDefaults maxInboundConnections', -1, 0, 'from 0'],
  ['ServiceDefaults localRequestTimeoutMs', -1, 60_000, 'from 0'],
  ['IngressGateway defaults.maxConnections', -1, 100, 'from 0'],
  ['ServiceRouter routes[].destination.numRetries', -1, 2, 'from 0'],
  ['ServiceSplitter splits[].weight', -50, 0, 'percentage'],
  ['ServiceSplitter splits[].weight', 0.001, 0.01, 'percentage'],
  ['ServiceDefaults upstreamConfig.defaults.peer', 'other', '', 'overrides'],
  ['ServiceDefaults upstreamConfig.overrides', [null], [], 'empty item'],
  ['ExportedServices services[].consumers[]', { peer: '' }, { peer: 'other' }, 'names nobody'],
  ['ServiceDefaults meta', metaOf(61), { ...metaOf(60), 'external-source': 'mine' }, 'keep to 60'],
  ['ServiceResolver connectTimeout', true, 0, 'no unit'],
  ['ServiceDefaults externalSNI', 'x'.repeat(256), 'x'.repeat(255), '255 bytes'],
  ['TerminatingGateway services[].sni', 'a\0', 'a.example.com', 'NUL'],
  ['ServiceRouter routes[].match.http.pathPrefix', '/api\n', '/api', 'line break'],
  ['ServiceRouter routes[].match.http.header[].name', 'a\n', ':authority', 'line break'],
  ['ServiceRouter routes[].match.http.header[].regex', '*a', '.*a', 'RE2'],
  ['ServiceIntentions sources[].permissions[].http.pathRegex', '/(?!admin).*', '/(?:a|b).*', 'look-ahead'],
  ['ServiceRouter routes[].destination.requestHeaders.set', { Host: 'a' }, { Hosts: 'a' }, 'no route change'],
  ['ServiceSplitter splits[].responseHeaders.add', { a: 'b\n' }, { a: 'b', ttl: 10 }, 'line break'],
  ['ServiceSplitter splits[].responseHeaders.add', { a: '9%' }, { a: '9%% %START_TIME(%s.%3f)% %REQ(a):9%' }, '"%%"'],
  ['ServiceRouter routes[].destination.requestHeaders.remove[]', ':path', 'cookie', 'no route change'],
  ['IngressGateway defaults.passiveHealthCheck.baseEjectionTime', '0s', '0.5s', 'above zero'],
])('%s refuses a value that Consul would store (%#)', ([place, wrong, right, cause]) => {
  expect(problemAt(place, wrong)).toEqual(refusalAt(place, cause));
  expect(problemAt(place, right)).toBeUndefined();
});

it('an expression is refused for the usual mistakes, and not for syntax that only RE2 has', () => {
  const problemWith = (text: string) => problemAt('ServiceRouter routes[].match.http.pathRegex', text);
  for (const text of ['/a(', '/a)', '/[a', '/a**', '(?<=a)b', '(a)\\1', 'a\\'])
    expect(problemWith(text), text).toContain('RE2');
  const valid = [
    '(?i)/a',
    '(?P<n>a)(?s:.)',
    '[[:alpha:](]+',
    '[]()]',
    '\\Q(*\\E',
    '\\p{Greek}+\\pL',
    '^*a',
    '\\(?=',
    '\\101',
  ];
  for (const text of valid) expect(problemWith(text), text).toBeUndefined();
});

it("no rule judges the user's own keys, or what is not sent to Consul", () => {
  expect(problemAt('ServiceResolver subsets', { interval: { onlyPassing: true }, service: {} })).toBeUndefined();
  expect(problemAt('ServiceDefaults envoyExtensions[].arguments', { interval: 10, service: 'a/b' })).toBeUndefined();
  expect(problemAt('TerminatingGateway deployment', { service: 'a/b', ttl: 10 })).toBeUndefined();
});

it('a spec that is nested thousands deep is refused, not walked', () => {
  expect(problemAt(`ServiceDefaults ${'a.'.repeat(5000)}a`, 1)).toContain('nested so deeply');
});

it.for(['[', '\\p{', '[[:a', '%a('])('a megabyte of %s does not hold up the webhook', { timeout: 20_000 }, (piece) => {
  const text = `${piece.repeat(2 ** 20 / piece.length)}(`;
  expect(problemAt('ServiceRouter routes[].match.http.pathRegex', text)).toContain('RE2');
  expect(problemAt('ServiceRouter routes[].destination.requestHeaders.set', { a: `${text}%` })).toContain('"%%"');
});
