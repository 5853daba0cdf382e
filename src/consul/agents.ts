import type { CatalogNode } from './catalog.ts';
import type { ConsulClient } from './client.ts';
import { ignoring } from './errors.ts';
import type { ConsulServer } from './servers.ts';
import { type ConsulVersion, parseVersion } from './version.ts';

export interface RaftServer {
  name: string;
  ip: string;
}

export interface AgentSelf {
  name: string;
  datacenter: string;
  version: ConsulVersion | undefined;
  /** Whether a token that was set over HTTP survives a restart. */
  persistsTokens: boolean;
  /** Agents before 1.22 do not give it. */
  bindAddress: string | undefined;
}

export interface Member {
  name: string;
  server: boolean;
}

const MEMBER_ALIVE = 1;

/** Finds a server that answers now, without a token. The client's next call goes to that server. */
export async function answeringServer(consul: ConsulClient, signal: AbortSignal): Promise<ConsulServer> {
  const anonymous = consul.with({ token: () => undefined });
  return (await anonymous.request({ method: 'GET', path: '/v1/status/leader' }, signal)).server;
}

/**
 * Raft's leader and peers. It needs no token. The leader is empty when there is none; the peers may include dead
 * servers.
 */
export async function raftStatus(
  consul: ConsulClient,
  signal: AbortSignal,
): Promise<{ leader: string; peers: string[] }> {
  const leader = await consul.get<string>('/v1/status/leader', signal);
  return { leader, peers: leader ? await consul.get<string[]>('/v1/status/peers', signal) : [] };
}

/** The servers in Raft's configuration. Needs operator:read. */
export async function raftServers(consul: ConsulClient, signal: AbortSignal): Promise<RaftServer[]> {
  type Configuration = { Servers: { Node: string; Address: string }[] };
  const { Servers } = await consul.get<Configuration>('/v1/operator/raft/configuration', signal);
  return Servers.map(({ Node, Address }) => ({ name: Node, ip: Address.replace(/^\[|\]?:\d+$/g, '') }));
}

/** The agent's version, from the only endpoint that needs no token. Undefined if the server is too old to have it. */
export async function agentVersion(consul: ConsulClient, signal: AbortSignal): Promise<ConsulVersion | undefined> {
  const answer = await ignoring(consul.get<{ HumanVersion: string }>('/v1/agent/version', signal), 'not-found');
  return parseVersion(answer?.HumanVersion);
}

export async function agentSelf(agent: ConsulClient, signal: AbortSignal): Promise<AgentSelf> {
  type Self = {
    Config: { NodeName: string; Datacenter: string; Version: string; BindAddr?: string };
    DebugConfig: { ACLEnableTokenPersistence?: boolean; ACLTokens?: { EnablePersistence?: boolean } };
  };
  const { Config, DebugConfig } = await agent.get<Self>('/v1/agent/self', signal);
  return {
    name: Config.NodeName,
    datacenter: Config.Datacenter,
    version: parseVersion(Config.Version),
    persistsTokens: DebugConfig.ACLTokens?.EnablePersistence ?? DebugConfig.ACLEnableTokenPersistence ?? true,
    bindAddress: Config.BindAddr,
  };
}

/** Sets an agent's own token. The agent accepts any text, and has no API to read the token back. */
export async function setAgentToken(
  agent: ConsulClient,
  token: string,
  signal: AbortSignal,
  use: 'agent' | 'dns' = 'agent',
): Promise<void> {
  await agent.request({ method: 'PUT', path: `/v1/agent/token/${use}`, body: { Token: token } }, signal);
}

export async function agentServiceIds(agent: ConsulClient, signal: AbortSignal): Promise<string[]> {
  return Object.keys(await agent.get<object>('/v1/agent/services', signal));
}

/** The leader lists every member in the catalog, but only an agent with a token adds its own tagged addresses. */
export function agentHasSynced(node: CatalogNode | undefined): boolean {
  return Object.keys(node?.TaggedAddresses ?? {}).length > 0;
}

export async function aliveMembers(consul: ConsulClient, signal: AbortSignal): Promise<Member[]> {
  type Members = { Name: string; Status: number; Tags: { role?: string } }[] | null;
  return ((await consul.get<Members>('/v1/agent/members', signal)) ?? [])
    .filter(({ Status }) => Status === MEMBER_ALIVE)
    .map(({ Name, Tags }) => ({ name: Name, server: Tags.role === 'consul' }));
}

/** Each node's network coordinate as text, and the index of the latest write to any of them. */
export async function readCoordinates(
  consul: ConsulClient,
  signal: AbortSignal,
): Promise<{ index: number; byNode: Map<string, string> }> {
  type Coordinates = { Node: string; Coord: unknown }[] | null;
  const { body, index } = await consul.request<Coordinates>({ method: 'GET', path: '/v1/coordinate/nodes' }, signal);
  return { index, byNode: new Map((body ?? []).map(({ Node, Coord }) => [Node, JSON.stringify(Coord)])) };
}
