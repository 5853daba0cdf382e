import {
  type AgentSelf,
  agentHasSynced,
  agentSelf,
  agentServiceIds,
  type RaftServer,
  raftServers,
  setAgentToken,
} from '../consul/agents.ts';
import { deregisterService, nodeServices } from '../consul/catalog.ts';
import type { ConsulClient } from '../consul/client.ts';
import { isConsulError } from '../consul/errors.ts';
import { supports } from '../consul/version.ts';
import { messageOf } from '../runtime/errors.ts';
import { agentGrant } from './grants.ts';
import { ensureToken } from './policies.ts';
import { mayPass, NotYet } from './progress.ts';
import type { Run } from './run.ts';

/** The leader keeps this entry on each server's node; no agent lists it. */
const SERVER_SERVICE_ID = 'consul';

interface Agent extends AgentSelf {
  client: ConsulClient;
}

/**
 * A server's Raft address comes first: it needs no DNS, and no load balancer can pass the token to another server.
 * The configured addresses serve where that one cannot be reached, as through a port-forward.
 */
async function reach(consul: ConsulClient, { name, ip }: RaftServer, signal: AbortSignal): Promise<Agent> {
  const configured = await consul.servers(signal);
  const direct = configured.map((server) => ({ ...server, ip, host: server.host === server.ip ? ip : server.host }));
  const candidates = new Map([...direct, ...configured].map((server) => [JSON.stringify(server), server]));
  let problem: string | undefined;
  for (const server of candidates.values()) {
    const client = consul.with({ server, retries: 0 });
    try {
      const self = await agentSelf(client, signal);
      if (self.name === name) return { ...self, client };
    } catch (error) {
      if (isConsulError(error, 'permission-denied')) throw error;
      problem ??= messageOf(error);
    }
  }
  throw new NotYet(problem ?? `another agent answers at ${ip}`);
}

/** An old agent deregisters with its default token, which would also serve every caller that brings none. */
async function finishDeregistrations({ progress }: Run, agent: Agent, signal: AbortSignal): Promise<void> {
  if (!agent.version || supports(agent.version, 'agentTokenDeregisters')) return;
  // The catalog is read first, so a service that is registered in between is not taken for a stale one.
  const { services } = await nodeServices(agent.client, agent.name, {}, signal);
  const running = new Set([SERVER_SERVICE_ID, ...(await agentServiceIds(agent.client, signal))]);
  for (const { ID } of services.filter((service) => !running.has(service.ID))) {
    await deregisterService(agent.client, agent.name, ID, signal);
    progress.say('removed', `instance ${ID}, which server ${agent.name} no longer runs`);
  }
}

async function equip(run: Run, server: RaftServer, signal: AbortSignal): Promise<void> {
  const agent = await reach(run.consul, server, signal);
  const token = await ensureToken(run, agentGrant(agent.name, agent.datacenter), signal);
  // Once the server itself accepts the token, the sync that a new token starts cannot be refused.
  const asAgent = agent.client.with({ token: () => token });
  await asAgent.request({ method: 'GET', path: '/v1/acl/token/self', query: { stale: '' } }, signal);
  await setAgentToken(agent.client, token, signal);
  const { node } = await nodeServices(asAgent, agent.name, {}, signal);
  if (!agentHasSynced(node)) throw new NotYet('it has not written its node with its token yet');
  await finishDeregistrations(run, agent, signal);
  run.progress.say('ok', `server ${agent.name} has its agent token`);
  if (!agent.persistsTokens) {
    run.progress.say('warning', `server ${agent.name} loses its token on restart; set acl.enable_token_persistence`);
  }
}

/** Raft is asked again on each try, and a server that is down does not keep the others waiting. */
export async function giveServersTokens(run: Run, expected: number): Promise<void> {
  const equipped = new Set<string>();
  await run.progress.until("the servers' agent tokens", async (signal) => {
    const servers = await raftServers(run.consul, signal);
    const problems: string[] = [];
    for (const server of servers.filter(({ name }) => !equipped.has(name))) {
      try {
        await equip(run, server, signal);
        equipped.add(server.name);
      } catch (error) {
        if (!mayPass(error)) throw error;
        problems.push(`${server.name}: ${messageOf(error)}`);
      }
    }
    if (servers.length < expected) problems.push(`Raft has only ${servers.length} of ${expected} servers`);
    if (problems.length > 0) throw new NotYet(problems.join('; '));
  });
}
