import { expect, it } from 'vitest';
import { liveMembersOf, readMeshPod } from '../../../src/mesh/pods/mesh-pod.ts';
import { homeIn, routingCondition } from '../../../src/mesh/pods/routing-condition.ts';
import { serviceFacts } from '../../../src/mesh/routing/cluster-facts.ts';
import { Forecast } from '../../../src/mesh/routing/forecast.ts';
import { MeshIndex } from '../../../src/mesh/routing/mesh-index.ts';
import { DEFAULT_SETTINGS, nameSettingsOf } from '../../../src/mesh/routing/name-settings.ts';
import { injectPod, podWith, serviceNamed } from '../../support/injection.ts';

const FIRST_IP = '10.96.0.0';

/** An index with these Services, as `namespace/name`, the oldest first. */
function indexWith(...services: string[]) {
  const index = new MeshIndex();
  for (const [n, key] of services.entries()) {
    const [namespace, name] = key.split('/');
    const facts = serviceFacts(serviceNamed(name, { clusterIP: `10.96.0.${n}` }));
    index.setService({ ...facts, namespace, createdAt: n }, undefined);
  }
  return index;
}

function addPod(index: MeshIndex, { account = 'web', isFlat = false, isReady = true } = {}) {
  const args = isFlat ? ['--acls'] : ['--acls', '--enable-consul-namespaces'];
  const object = injectPod(podWith({}, { serviceAccountName: account }, { namespace: 'prod' }), { args });
  const status = { conditions: [{ type: 'ContainersReady', status: isReady ? 'True' : 'False' }] };
  const members = liveMembersOf((readMeshPod({ ...object, status }) as any).pod, true);
  index.setPod(JSON.stringify(members), members);
}

function routeOf(index: MeshIndex, name: string, resolver?: object) {
  const settingsOf = (each: string) => nameSettingsOf(each, { 'service-resolver': resolver });
  const { home, addresses, placements } = new Forecast(index, 'named', { settingsOf }).route(name);
  return {
    home: home?.name,
    addresses: addresses.map(({ service }) => `${service.namespace}/${service.name}`),
    notices: [...placements.values()].flatMap(({ notices }) => notices.map(({ message }) => message)),
    placements: [...placements.values()],
  };
}

it('the home is the Service named like the short name, before an older one', () => {
  const index = indexWith('prod/front', 'prod/web', 'staging/web');
  addPod(index);
  expect(routeOf(index, 'web--prod')).toMatchObject({ home: 'web', addresses: ['prod/web', 'prod/front'] });
});

it.each([[{ 'k8s-namespace': 'prod' }], [{}]])(
  "a resolver with the meta %j takes its own namespace's Service with no pods, and no other",
  (Meta) => {
    const index = indexWith('staging/web', 'staging/web--prod', 'prod/web');
    const resolver = { Redirect: { Service: 'shop--prod' }, Meta };
    expect(routeOf(index, 'web--prod', resolver).addresses).toEqual(['prod/web']);
    expect(index.setService(undefined, index.get('prod', 'web'))).toContain('web--prod');
  },
);

it.each([['web'], ['front']])(
  'the address of Service %s leaves a flat name once a restarted pod is ready',
  (service) => {
    const index = indexWith(`prod/${service}`);
    const address = { ip: FIRST_IP, namespace: 'prod', service, port: 80, form: 'pods' as const };
    index.setStored(
      { v: 1, name: 'web', ports: [], settings: DEFAULT_SETTINGS, addresses: [address], phase: 'Settled' },
      undefined,
    );
    const routes = () => ['web', 'web--prod'].map((name) => routeOf(index, name));
    const [taken, free] = [
      { addresses: [`prod/${service}`], notices: [] },
      { addresses: [], notices: [] },
    ];
    addPod(index, { isFlat: true });
    addPod(index, { isReady: false });
    expect(routes()).toMatchObject([taken, free]);
    addPod(index);
    expect(routes()).toMatchObject([free, taken]);
  },
);

it("notices and the pod's condition have short names", () => {
  const index = indexWith('prod/web');
  addPod(index);
  addPod(index, { account: 'shop' });
  expect(routeOf(index, 'shop--prod').notices).toEqual([expect.stringContaining('leads to web, not to shop:')]);

  const [placement] = routeOf(index, 'web--prod').placements;
  const { message } = routingCondition([{ name: 'web--prod', placement, home: 'web' }], 'prod');
  expect(message).toBe('prod/web: in rotation behind its home, Service web');
  expect(homeIn(message, { name: 'web--prod', namespace: 'prod' })).toBe('web');
});
