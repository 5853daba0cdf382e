import { expect } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import type { Cluster } from '../harness/cluster.ts';
import type { MeshConsul } from '../harness/mesh-consul.ts';
import { createTestNamespace, PATIENCE } from '../harness/test-namespace.ts';

export const placedOn = (node: string) => ({ spec: { nodeSelector: { 'kubernetes.io/hostname': node } } });

/** Starts two meshed pods on different nodes, and checks that one reaches the other only once an intention allows it. */
export async function authoriseCallBetweenNodes(cluster: Cluster, consul: MeshConsul) {
  const namespace = await createTestNamespace(cluster);
  const [web, api] = [namespace.unique('web'), namespace.unique('api')];
  const [caller, callee] = await Promise.all([
    namespace.startPod(web, placedOn('node-2')),
    namespace.startPod(api, placedOn('node-3')),
  ]);
  const url = `http://${api}/`;
  await expect(namespace.call(caller, url), 'no intention allows it').rejects.toThrow(/ECONNRESET|socket hang up/);
  await consul.setIntention(web, api, 'allow');
  expect(await eventually(() => namespace.call(caller, url), PATIENCE)).toBe(api);
  return { namespace, caller, callee, url };
}
