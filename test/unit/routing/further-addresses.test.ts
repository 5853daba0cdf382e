import { expect, it } from 'vitest';
import { otherEndpointsIn } from '../../../src/kube/cache/mesh-view.ts';
import { liveMembersOf, readMeshPod } from '../../../src/mesh/pods/mesh-pod.ts';
import { serviceFacts } from '../../../src/mesh/routing/cluster-facts.ts';
import { Forecast } from '../../../src/mesh/routing/forecast.ts';
import { MeshIndex } from '../../../src/mesh/routing/mesh-index.ts';
import { nameSettingsOf } from '../../../src/mesh/routing/name-settings.ts';
import { injectPod, podWith, serviceNamed } from '../../support/injection.ts';

/** The route of `web`, with these Services by `namespace/name`, and with a ready pod under each of these names. */
function routeOfWeb(services: Record<string, object>, names: string[], resolver?: object) {
  const index = new MeshIndex();
  for (const [n, [key, spec]] of Object.entries(services).entries()) {
    const [namespace, name] = key.split('/');
    index.setService(
      { ...serviceFacts(serviceNamed(name, { clusterIP: `10.96.0.${n}`, ...spec })), namespace },
      undefined,
    );
  }
  for (const name of names) {
    const object = injectPod(podWith({}, { serviceAccountName: name }, { namespace: 'shop' }), { args: ['--acls'] });
    const { pod } = readMeshPod({
      ...object,
      status: { conditions: [{ type: 'ContainersReady', status: 'True' }] },
    }) as any;
    index.setPod(name, liveMembersOf(pod, true));
  }
  const settingsOf = (name: string) => nameSettingsOf(name, { 'service-resolver': resolver });
  const { addresses, placements } = new Forecast(index, 'named', { settingsOf }).route('web');
  return {
    addresses: addresses.map(({ service, form }) => `${service.namespace}/${service.name} ${form}`),
    notices: [...placements.values()].flatMap(({ notices }) => notices.map(({ code }) => code)),
  };
}

it('a second Service of a name with a failover is served, and warned of', () => {
  const resolver = { Failover: { '*': { Service: 'spare' } } };
  expect(routeOfWeb({ 'shop/web': {} }, ['web'], resolver)).toEqual({ addresses: ['shop/web pods'], notices: [] });
  expect(routeOfWeb({ 'shop/web': {}, 'shop/www': {} }, ['web'], resolver)).toEqual({
    addresses: ['shop/web pods', 'shop/www entry'],
    notices: ['early-failover'],
  });
});

it("a resolver that is no resource's takes a Service with no pods only if no other namespace has one of that name", () => {
  const resolver = { Redirect: { Service: 'shop' } };
  const both = { 'shop/web': {}, 'other/web': {} };
  expect(routeOfWeb({ 'shop/web': {} }, [], resolver).addresses).toEqual(['shop/web entry']);
  expect(routeOfWeb(both, [], resolver).addresses).toEqual([]);
  expect(routeOfWeb(both, [], { ...resolver, Meta: { 'k8s-namespace': 'shop' } }).addresses).toEqual([
    'shop/web entry',
  ]);
});

it('a Service with several ports is not dialled directly while it also sends to pods of another name', () => {
  const services = { 'shop/web': { ports: [{ port: 8080 }, { port: 9090 }] } };
  expect(routeOfWeb(services, ['web'])).toEqual({ addresses: ['shop/web direct'], notices: [] });
  expect(routeOfWeb(services, ['web', 'shop'])).toEqual({ addresses: ['shop/web pods'], notices: ['several-ports'] });
});

it('a pod outside the mesh counts as an endpoint only in a slice that has a TCP port', () => {
  const metadata = { namespace: 'shop', labels: { 'kubernetes.io/service-name': 'web' } };
  const idsWith = (ports) =>
    otherEndpointsIn(
      { metadata, addressType: 'IPv4', ports, endpoints: [{ addresses: [], targetRef: { uid: 'job' } }] },
      new MeshIndex(),
    )?.ids;
  expect([idsWith([{ port: 80 }]), idsWith([{ port: 53, protocol: 'UDP' }]), idsWith(null)]).toEqual([
    ['job'],
    undefined,
    undefined,
  ]);
});
