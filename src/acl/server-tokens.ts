import { BlockList, isIPv6 } from 'node:net';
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
import { MANAGED_MARK } from '../consul/owner-mark.ts';
import type { ConsulServer } from '../consul/servers.ts';
import { SERVER_SERVICE_ID, supports } from '../consul/version.ts';
import { messageOf } from '../runtime/errors.ts';
import { agentPolicy, type PolicySpec } from './policy-specs.ts';
import { ensureToken } from './policies.ts';
import { isRetryable, NotYet, type Run } from './progress.ts';

const GOAL = "the servers' agent tokens";

/** Like the servers' agent tokens, it names no cluster, and outlives an uninstall. */
const SERVERS_DNS_POLICY: PolicySpec = {
  name: 'consul-injector-servers-dns',
  description: `Lets the servers answer DNS queries. ${MANAGED_MARK}`,
  rules: `node_prefix "" { policy = "read" }
query_prefix "" { policy = "read" }
service_prefix "" { policy = "read" }
`,
};

function isLoopback(ip: string): boolean {
  const loopback = new BlockList();
  loopback.addSubnet('127.0.0.0', 8);
  loopback.addAddress('::1', 'ipv6');
  return loopback.check(ip, isIPv6(ip) ? 'ipv6' : 'ipv4');
}

interface Agent extends AgentSelf {
  client: ConsulClient;
}

/**
 * A server's Raft address comes first: it needs no DNS, and no load balancer can pass the token to another server.
 * The configured addresses serve where that one cannot be reached, as through a port-forward.
 */
export function routesTo(ip: string, configured: ConsulServer[]): ConsulServer[] {
  const direct = configured
    // Plain HTTP to loopback may be a tunnel, outside which the token would cross the network in clear text.
    .filter((server) => server.tls || !isLoopback(server.ip) || isLoopback(ip))
    .map((server) => ({ ...server, ip, host: server.host === server.ip ? ip : server.host }));
  return [...new Map([...direct, ...configured].map((server) => [JSON.stringify(server), server])).values()];
}

async function connectToAgent(consul: ConsulClient, { name, ip }: RaftServer, signal: AbortSignal): Promise<Agent> {
  const routes = routesTo(ip, await consul.servers(signal));
  let problem = routes.some((route) => route.ip === ip)
    ? undefined
    : `it is not called at ${ip}, as the token would leave this machine in clear text`;
  for (const server of routes) {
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

/**
 * Removes instances that an old agent failed to deregister. Such an agent deregisters with its default token, which we
 * do not set because it would also serve every anonymous caller.
 */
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

/** DNS queries carry no token. This one serves only them, where the anonymous token would open the HTTP API too. */
async function giveDnsToken(run: Run, agent: Agent, signal: AbortSignal): Promise<void> {
  const token = await ensureToken(run, SERVERS_DNS_POLICY, signal);
  try {
    await setAgentToken(agent.client, token, signal, 'dns');
  } catch (error) {
    if (!isConsulError(error, 'not-found')) throw error;
    run.progress.say('warning', `server ${agent.name} is older than 1.17, so its DNS needs --anonymous-dns`);
  }
}

async function giveAgentToken(run: Run, server: RaftServer, withDns: boolean, signal: AbortSignal): Promise<void> {
  const agent = await connectToAgent(run.consul, server, signal);
  const token = await ensureToken(run, agentPolicy(agent.name, agent.datacenter), signal);
  // The server must know the token before it gets it. Otherwise the sync that a new token starts could be refused.
  const asAgent = agent.client.with({ token: () => token });
  await asAgent.get('/v1/acl/token/self', signal, { stale: '' });
  await setAgentToken(agent.client, token, signal);
  const { node } = await nodeServices(asAgent, agent.name, {}, signal);
  if (!agentHasSynced(node)) throw new NotYet('it has not written its node with its token yet');
  await finishDeregistrations(run, agent, signal);
  if (withDns) await giveDnsToken(run, agent, signal);
  run.progress.say('ok', `server ${agent.name} was given its agent token`);
  if (!agent.persistsTokens) {
    run.progress.say('warning', `server ${agent.name} loses its token on restart; set acl.enable_token_persistence`);
  }
}

/** Gives a token to each Raft server that has none yet, and returns the problems. A dead server delays no other. */
async function giveMissingTokens(
  run: Run,
  done: Set<string>,
  { expected, withDns }: { expected: number; withDns: boolean },
  signal: AbortSignal,
): Promise<string[]> {
  const servers = await raftServers(run.consul, signal);
  const problems: string[] = [];
  for (const server of servers.filter(({ name }) => !done.has(name))) {
    try {
      await giveAgentToken(run, server, withDns, signal);
      done.add(server.name);
    } catch (error) {
      if (!isRetryable(error)) throw error;
      problems.push(`${server.name}: ${messageOf(error)}`);
    }
  }
  const names = servers.map(({ name }) => name).sort();
  if (names.length < expected)
    problems.push(`Raft has only ${names.length} of ${expected} servers: ${names.join(', ')}`);
  return problems;
}

/** Tries each server once, and returns a function that waits for the rest, so that other steps can run first. */
export async function offerServersTokens(run: Run, expected: number, withDns = false): Promise<() => Promise<void>> {
  const done = new Set<string>();
  await run.progress.until(GOAL, (signal) => giveMissingTokens(run, done, { expected, withDns }, signal));
  return () =>
    run.progress.until(GOAL, async (signal) => {
      const problems = await giveMissingTokens(run, done, { expected, withDns }, signal);
      if (problems.length > 0) throw new NotYet(problems.join('; '));
    });
}
