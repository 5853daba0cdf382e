import { raftStatus } from '../consul/agents.ts';
import type { ConsulClient } from '../consul/client.ts';
import { type ConsulServer, describeServer } from '../consul/servers.ts';
import { messageOf } from '../runtime/errors.ts';
import { NotYet } from './progress.ts';
import type { Run } from './run.ts';

interface Sighting {
  peers: string[];
  summary: string;
}

async function ask(consul: ConsulClient, server: ConsulServer, signal: AbortSignal): Promise<Sighting> {
  try {
    const { leader, peers } = await raftStatus(consul.with({ server, retries: 0, attemptTimeoutMs: 5000 }), signal);
    const view = leader ? `has ${peers.length} in Raft: ${peers.toSorted().join(', ')}` : 'has no leader';
    return { peers, summary: `${describeServer(server)} ${view}` };
  } catch (error) {
    return { peers: [], summary: messageOf(error) };
  }
}

/** DNS lists only the servers that have started, so it is asked again each time, and only Raft's count is believed. */
export async function awaitServers({ consul, progress }: Run, expected: number): Promise<void> {
  const peers = await progress.until(`a leader and ${expected} Consul server(s)`, async (signal) => {
    const sightings = await Promise.all((await consul.servers(signal)).map((server) => ask(consul, server, signal)));
    const complete = sightings.find((sighting) => sighting.peers.length >= expected);
    if (complete) return complete.peers;
    const summaries = sightings.map(({ summary }) => summary);
    throw new NotYet(summaries.sort().join('; '));
  });
  progress.say('ok', `Consul has a leader and these servers: ${peers.toSorted().join(', ')}`);
}
