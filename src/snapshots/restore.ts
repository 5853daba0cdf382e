import { createReadStream } from 'node:fs';
import { identifyToken } from '../consul/acl-admin.ts';
import { deregisterNode, listNodes } from '../consul/catalog.ts';
import type { ConsulClient } from '../consul/client.ts';
import { type ConsulError, isConsulError } from '../consul/errors.ts';
import { announceMeshCa, trustDomain, uploadSnapshot } from '../consul/snapshots.ts';
import { META } from '../mesh/keys.ts';
import { asManagement, createManagementToken } from './management-tokens.ts';

const FOLLOWER_MS = 120_000;

export interface Restore {
  file: string;
  /** What `likelyManagementTokens` found in the file. */
  tokensInFile: string[];
  /** The token in the installation's bootstrap Secret, if it has one. */
  bootstrapToken: string | undefined;
  clusterId: string;
  say: (line: string) => void;
}

/**
 * The snapshot may have a node with the name of a running agent and the id of an earlier one. Consul reserves the name
 * for as long as that node looks healthy, and nothing would ever mark it failed.
 */
async function freeNodeNames(manager: ConsulClient, { say }: Restore, signal: AbortSignal): Promise<void> {
  type Members = { Name: string; Tags: { id?: string } }[] | null;
  // A follower answers this by itself, and knows the token only once the leader has sent it the snapshot.
  const retryIf = (error: ConsulError): boolean => error.transient || error.kind === 'token-not-found';
  const request = { method: 'GET', path: '/v1/agent/members', retryIf } as const;
  const members = await manager.with({ retries: Infinity, timeoutMs: FOLLOWER_MS }).request<Members>(request, signal);
  const runningIds = new Map(members.body?.map(({ Name, Tags }) => [Name, Tags.id]));
  for (const { Node, ID } of await manager.get<{ Node: string; ID: string }[]>('/v1/catalog/nodes', signal)) {
    if (!ID || ID === (runningIds.get(Node) ?? ID)) continue;
    await deregisterNode(manager, Node, signal);
    say(`removed the earlier node ${Node}, so that the running agent of that name can register`);
  }
}

async function switchMeshCa(manager: ConsulClient, { say }: Restore, signal: AbortSignal): Promise<void> {
  try {
    if (await trustDomain(manager, signal)) await announceMeshCa(manager, signal);
  } catch (error) {
    if (!isConsulError(error)) throw error;
    say(`warning: the servers may go on with the mesh's earlier CA until you restart them: ${error.message}`);
  }
}

async function nameOtherClusters(manager: ConsulClient, restore: Restore, signal: AbortSignal): Promise<void> {
  const { nodes } = await listNodes(manager, {}, signal);
  for (const id of new Set(nodes.flatMap(({ Meta }) => Meta?.[META.clusterId] ?? []))) {
    if (id === restore.clusterId) continue;
    restore.say(
      `warning: the snapshot has instances of another Kubernetes cluster, and calls are sent to them. If that cluster is gone, run: consul-injector sweep --retire-cluster ${id}`,
    );
  }
}

/** Restores a snapshot, also one of another installation, and keeps this installation's bootstrap token valid. */
export async function restoreSnapshot(consul: ConsulClient, restore: Restore, signal: AbortSignal): Promise<void> {
  const { file, bootstrapToken, tokensInFile, say } = restore;
  // After an interrupted run, only the file's tokens work.
  const tokens = bootstrapToken ? [bootstrapToken, ...tokensInFile] : [];
  const before = await asManagement(consul, tokens, signal);
  await uploadSnapshot(before ?? consul, () => createReadStream(file), signal);
  say(`restored ${file}`);
  const after = await asManagement(consul, [...tokens, ...tokensInFile], signal);
  if (before && !after) {
    throw new Error(`${file} has no management token; run the ACL Job again, which bootstraps ACLs or says how to`);
  }
  if (after && bootstrapToken && !(await identifyToken(consul, bootstrapToken, signal))) {
    await createManagementToken(after, bootstrapToken, signal);
    say("made this installation's bootstrap token valid again; the snapshot's own tokens are valid too");
  }
  await freeNodeNames(after ?? consul, restore, signal);
  await switchMeshCa(after ?? consul, restore, signal);
  await nameOtherClusters(after ?? consul, restore, signal);
}
