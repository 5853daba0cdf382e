import { expect, it } from 'vitest';
import { serviceFacts } from '../../../src/mesh/routing/cluster-facts.ts';
import { MeshIndex } from '../../../src/mesh/routing/mesh-index.ts';
import { DEFAULT_SETTINGS } from '../../../src/mesh/routing/name-settings.ts';
import { Routes } from '../../../src/controllers/routes/routes.ts';
import { systemClock } from '../../../src/runtime/clock.ts';

const REPLICAS = 5;

/** Turns one Service to another port, in a namespace of this many workloads that all share one label. */
function costOfChange(workloads: number) {
  let reads = 0;
  const counted = <T extends object>(object: T) =>
    new Proxy(object, { get: (target, key) => (reads++, Reflect.get(target, key)) });
  const serviceOf = (name: string, targetPort: number) =>
    counted(
      serviceFacts({
        metadata: { namespace: 'shop', name },
        spec: { selector: { part: 'shop', app: name }, clusterIP: name, ports: [{ port: 80, targetPort }] },
      }),
    );
  const index = new MeshIndex();
  const settings = { settingsOf: () => DEFAULT_SETTINGS, centralConfigOf: () => ({}) };
  const routes = new Routes(
    { index, holders: { of: () => [] }, sharedNames: 'named' } as any,
    settings as any,
    systemClock,
  );
  for (let n = 0; n < workloads; n++) {
    const name = `app-${n}`;
    index.setService(serviceOf(name, 8080), undefined);
    for (let replica = 0; replica < REPLICAS; replica++) {
      const member = {
        name,
        namedBy: 'account',
        namespace: 'shop',
        labels: { part: 'shop', app: name, replica: `${replica}` },
        workload: { kind: 'StatefulSet', name },
        acls: true,
        transparent: true,
        ports: { declared: [8080], named: {} },
        port: 8080,
      };
      index.setPod(`${name}-${replica}`, [counted(member as any)]);
    }
  }
  for (const name of index.names()) {
    const home = { namespace: 'shop', name, isEstablished: true };
    index.setStored(
      {
        v: 1,
        name,
        owner: { namespace: 'shop' },
        home,
        ports: [8080],
        settings: DEFAULT_SETTINGS,
        addresses: [],
        phase: 'Settled',
      },
      undefined,
    );
    routes.ofPod(`${name}-0`);
  }
  const reconciled: string[] = [];
  routes.onPodRerouted((uid) => reconciled.push(uid));

  reads = 0;
  for (const name of new Set(index.setService(serviceOf('app-7', 9090), index.get('shop', 'app-7')))) {
    routes.markOutdated(name);
    routes.get(name);
  }
  return { reads, reconciled };
}

it('a change of a Service reads as much among 10,000 pods as among 100, and reconciles only its own pods', () => {
  const small = costOfChange(20);
  expect(small.reconciled).toEqual(['app-7-0', 'app-7-1', 'app-7-2', 'app-7-3', 'app-7-4']);
  expect(small.reads).toBeGreaterThan(REPLICAS);
  expect(costOfChange(2000)).toEqual(small);
});
