import { describe, expect, it } from 'vitest';
import { podSource } from '../../../src/controllers/catalog/ownership.ts';
import { registeredInstance } from '../../../src/controllers/catalog/registered-instances.ts';
import { takeSnapshot } from '../../../src/controllers/catalog/snapshot.ts';
import { listSuspectTokens } from '../../../src/controllers/cleanup/garbage-collection.ts';
import { PodStates } from '../../../src/controllers/pods/pod-states.ts';
import { AddressesOnPods } from '../../../src/controllers/routes/addresses-on-pods.ts';
import { loginMeta } from '../../../src/mesh/catalog/names.ts';
import { SharedValues } from '../../../src/mesh/pods/shared-values.ts';
import { watchedPod } from '../../../src/mesh/pods/watched-pod.ts';
import { systemClock as clock } from '../../../src/runtime/clock.ts';
import { CLUSTER_ID as clusterId, entriesOf, injectPod, podWith, serviceNamed } from '../../support/injection.ts';

const { signal } = new AbortController();
const model = injectPod(podWith({ 'connect-service': 'web' }, { nodeName: 'node-a' }));
const status = { podIP: '10.244.0.1', conditions: [{ type: 'ContainersReady', status: 'True' }] };
const podOf = (uid: string) =>
  watchedPod(
    { ...model, metadata: { ...model.metadata, namespace: 'shop', name: uid, uid }, status },
    clusterId,
  ) as any;

/** Registered replicas of `web`. */
function replicas(...uids: string[]) {
  const claims = new AddressesOnPods();
  const states = new PodStates(clusterId, claims);
  const entries = uids.flatMap((uid) => {
    states.observe(podOf(uid), false);
    const state = states.get(uid)!;
    const own = entriesOf(state.pod!.mesh, [serviceNamed('web', { clusterIP: '10.96.0.9' })]);
    state.setInstances(own.map(({ service, check }) => registeredInstance(state.node!, service, check)));
    return own;
  });
  return { claims, states, entries, node: states.get(uids[0])!.node! };
}

describe('the states of many pods', () => {
  it("hold a name's addresses once", () => {
    const lists = replicas('a', 'b')
      .states.all()
      .flatMap(({ instances }) => instances.map(({ claims }) => claims));
    expect([...new Set(lists)]).toEqual([[{ ip: '10.96.0.9', name: 'web' }]]);
  });

  it('keep an address until the last pod gives it up', () => {
    const { states, claims } = replicas('a', 'b');
    for (const state of states.all()) state.setInstances([...state.instances]);
    states.get('a')!.setInstances([]);
    expect(claims.addressesOf('web')).toEqual(['10.96.0.9']);
    states.get('b')!.setInstances([]);
    expect(claims.addressesOf('web')).toEqual([]);
  });

  it('get no second copy from a snapshot, which still shows what was changed in Consul', async () => {
    const { states, entries, node } = replicas('a', 'b');
    const before = states.all().flatMap(({ instances }) => instances);
    entries[2].service.Port = 1;
    entries[3].check.Status = 'critical';
    const consul = {
      request: async ({ path }) => ({
        body: path.endsWith('/nodes') ? [] : { Services: entries.map(({ service }) => service) },
      }),
      get: async () => entries.map(({ check }) => check),
    };
    const snapshot = await takeSnapshot(consul as any, podSource(clusterId), { nodes: [node], known: states }, signal);
    const areReused = (pods) => pods.flatMap(({ instances }) => instances.map((each) => before.includes(each)));
    expect(areReused([...snapshot.owners.values()])).toEqual([true, true, false, false]);
    await states.refresh(async () => snapshot);
    expect(areReused(states.all())).toEqual([true, true, false, false]);
    expect(states.get('b')!.instances.map((each) => each.status)).toEqual(['passing', 'critical']);
  });

  it('let a pod be handled while a snapshot is applied, and keep what it wrote', async () => {
    const { states, node } = replicas('last');
    const written = [...states.get('last')!.instances];
    const pod = podOf('last');
    states.forget(states.get('last')!);
    for (let n = 0; n < 50_000; n++) states.observe({ ...pod, uid: `other-${n}` }, false);
    states.observe(pod, false);
    const last = states.get('last')!;
    const empty = { owners: new Map(), nodes: [], readNodes: new Set([node]), failures: [] };
    let isWritten = false;
    setImmediate(() => void last.reconciling(async () => last.setInstances(written)).then(() => (isWritten = true)));
    await states.refresh(async () => empty);
    expect([isWritten, last.instances]).toEqual([true, written]);
  });
});

it("a list of tokens keeps only those of this cluster's pods that do not look alive", async () => {
  const tokenOf = (uid: string, cluster = clusterId) => ({
    AccessorID: uid,
    SecretID: 'secret',
    AuthMethod: 'ours',
    Description: `token created via login: ${JSON.stringify(loginMeta({ ...podOf(uid), clusterId: cluster }))}`,
  });
  const text = JSON.stringify([tokenOf('live'), tokenOf('dead'), tokenOf('foreign', 'another')]);
  const consul = { request: async ({ parse }) => ({ body: await parse(text) }) };
  const context: any = { consul, clusterId, clock, authMethod: 'ours' };
  const seen: object[] = [];
  const kept = await listSuspectTokens(context, replicas('live').states, signal, (_, token) => seen.push(token));
  expect(kept).toMatchObject([{ AccessorID: 'dead' }]);
  expect(seen).toMatchObject([{ AccessorID: 'live' }, { AccessorID: 'dead' }]);
  expect(JSON.stringify(seen)).not.toContain('secret');
});

it('shared values are forgotten once there are too many', () => {
  const values = new SharedValues<number[]>(2);
  const first = values.get([1]);
  values.get([2]);
  expect(values.get([1])).toBe(first);
  values.get([3]);
  expect(values.get([1])).not.toBe(first);
});
