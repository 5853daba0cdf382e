import { expect, it } from 'vitest';
import { entryOf } from '../../../src/mesh/config-entries/entry.ts';
import { readResource } from '../../../src/mesh/config-entries/resource.ts';
import { kindOf, resource } from '../../support/config-entries.ts';

function sent(route: object) {
  const object = resource('ServiceRouter', 'web', { routes: [route] });
  return (entryOf(readResource(kindOf(object), object), {}) as any).routes[0];
}
const destination = { requestTimeout: '5s' };

it('a prefix is rewritten to itself, in whichever spelling the route has', () => {
  const match = { http: { pathPrefix: '/api' } };
  expect(sent({ match, destination })).toEqual({ match, destination: { ...destination, prefixRewrite: '/api' } });
  expect(sent({ match, destination: {} }).destination).toEqual({ prefixRewrite: '/api' });
  const spelt = { Match: [{ HTTP: { path_prefix: '/api/' } }], Destination: { prefix_rewrite: '' } };
  expect(sent(spelt).Destination).toEqual({ prefix_rewrite: '/api/' });
});

it('a prefix in any case is matched by an expression, so that the path keeps its case', () => {
  const route = sent({ match: { http: { pathPrefix: '/Api.v1', caseInsensitive: true } }, destination });
  expect(route.destination).toEqual(destination);
  expect(route.match.http.pathPrefix).toBe('');
  const paths = ['/API.V1', '/api.v1/x', '/api.v1x', '/apixv1', '/x/api.v1'];
  expect(paths.filter((path) => new RegExp(`^${route.match.http.pathRegex}$`).test(path))).toEqual(paths.slice(0, 3));
});

it.for([
  { match: { http: { pathPrefix: '/api' } }, destination: { prefixRewrite: '/' } },
  { match: { http: { pathPrefix: '/api', caseInsensitive: true } }, destination: { PrefixRewrite: '/v2' } },
  { match: { http: { pathPrefix: '/api' } } },
  { match: { http: { pathPrefix: '/' } }, destination },
  { match: { http: { pathExact: '/api' } }, destination },
  { match: { http: { pathRegex: '/api.*' } }, destination },
  { match: { http: { pathPrefix: 'api', caseInsensitive: true } }, destination },
  { match: { http: { pathPrefix: '/a', pathRegex: '/b', caseInsensitive: true } }, destination },
  { destination },
])('the route %j, which Consul does not strip unasked, is sent as it is', (route) => {
  expect(sent(route)).toEqual(route);
});
