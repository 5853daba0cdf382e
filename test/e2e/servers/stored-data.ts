import { randomUUID } from 'node:crypto';
import { expect } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import type { Cluster } from '../harness/cluster.ts';
import { consulAt, type MeshConsul } from '../harness/mesh-consul.ts';
import { untilServersReady, untilVoting } from '../harness/servers.ts';
import { PATIENCE } from '../harness/test-namespace.ts';

/**
 * Stores a key, a token and an intention that nothing in Kubernetes could bring back. Gives a check that all servers
 * vote, and that each has its own copy of these and of the mesh's CA.
 */
export async function storeData(cluster: Cluster, consul: MeshConsul) {
  const name = `kept-${randomUUID()}`;
  await consul.ok('PUT', `/v1/kv/${name}`, 'a value');
  const { AccessorID } = await consul.ok('PUT', '/v1/acl/token', { Description: name });
  await consul.setIntention('anybody', name, 'deny');
  const read = async (from: MeshConsul) => ({
    value: await from.ok('GET', `/v1/kv/${name}?raw&stale`),
    token: (await from.ok('GET', `/v1/acl/token/${AccessorID}?stale`)).Description,
    intention: (await from.ok('GET', `/v1/config/service-intentions/${name}?stale`)).Sources[0].Action,
    meshRoot: (await from.ok('GET', '/v1/connect/ca/roots?stale')).ActiveRootID,
  });
  const meshRoot = (await consul.ok('GET', '/v1/connect/ca/roots')).ActiveRootID;

  return async function expectDataKept() {
    const servers = await untilServersReady(cluster);
    await untilVoting(consul, servers);
    for (const { metadata, status } of servers) {
      const found = await eventually(() => read(consulAt(cluster, { ...consul, ip: status.podIP })), PATIENCE);
      expect(found, metadata.name).toEqual({ value: 'a value', token: name, intention: 'deny', meshRoot });
    }
  };
}
