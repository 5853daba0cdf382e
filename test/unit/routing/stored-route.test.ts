import { expect, it } from 'vitest';
import { configMapNameOf, configMapOf, storedRouteIn } from '../../../src/mesh/routing/stored-route.ts';

/** Clusters hold routes like this one, with every field of version 1. It must never be edited to suit the code. */
const NAME = 'consul-route-shop-8d9001d32c';
const ROUTE = {
  v: 1,
  name: 'shop',
  home: {
    namespace: 'store',
    name: 'shop',
    selector: { app: 'shop' },
    ports: [
      { port: 80, targetPort: 'http' },
      { port: 9090, targetPort: 9090 },
    ],
    isEstablished: true,
    vacantSince: 1_790_000_000_000,
  },
  ports: [8080],
  settings: { isHttp: true, isPermissive: false, chain: 'custom', routedFrom: 'store', callsItself: true },
  addresses: [
    { ip: '10.96.0.1', namespace: 'store', service: 'shop', port: 80, form: 'pods-and-entry', from: 'pods' },
    { ip: 'fd00::1', namespace: 'store', service: 'shop', port: 80, form: 'entry' },
    { ip: '10.96.0.2', namespace: 'store', service: 'preview', port: 80, form: 'direct' },
    { ip: '10.96.0.3', namespace: '', service: '', port: 0, from: 'pods', isManual: true },
  ],
  phase: 'Changing',
};

const mapWith = (route: object, name = NAME) => ({ metadata: { name }, data: { route: JSON.stringify(route) } });

it('a route of version 1 is read whole, and is written back to the same place', () => {
  const route = storedRouteIn(mapWith(ROUTE));
  expect(route).toEqual(ROUTE);
  const { metadata, data } = configMapOf(route);
  expect(metadata).toEqual({ name: NAME, labels: { 'consul-injector/route': 'true' } });
  expect(JSON.parse(data!.route)).toEqual(ROUTE);
});

it('a route with a field that a later release has added is still read', () => {
  expect(storedRouteIn(mapWith({ ...ROUTE, gateway: 'edge' }))).toEqual(ROUTE);
});

it('a route is not read if it is cut short, of another version, or a copy', () => {
  expect(() => storedRouteIn({ metadata: { name: NAME }, data: { route: '{"v":1' } })).toThrow(SyntaxError);
  expect(() => storedRouteIn(mapWith({ ...ROUTE, v: 2 }))).toThrow(/expected 1/);
  expect(() => storedRouteIn(mapWith(ROUTE, 'backup'))).toThrow('it is a copy of the route of shop');
});

it("names that Kubernetes would refuse or confuse get valid ConfigMaps' names of their own", () => {
  const names = ['a-b', 'a_b', 'A-B', '-', 'x'.repeat(255), `${'x'.repeat(254)}y`].map(configMapNameOf);
  expect(new Set(names).size).toBe(names.length);
  for (const name of names) expect(name).toMatch(/^[a-z][a-z0-9-]{0,251}[a-z0-9]$/);
});
