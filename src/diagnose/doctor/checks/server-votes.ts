import { type RaftRole, readRaftRole } from '../../../consul/server-health.ts';
import { consulReader } from '../../consul-reader.ts';
import { type Check, warning } from '../check.ts';
import { reachConsul } from '../consul-access.ts';

const CAUSES: Partial<Record<RaftRole, string>> = {
  'non-voter': 'it has joined, but autopilot has not promoted it',
  'not-in-raft': 'the leader has not added it to Raft',
  'no-leader': 'it knows no leader',
  'no-answer': 'it does not answer',
};

export const serverVotes: Check = {
  id: 'server-votes',
  title: 'every Consul server votes',
  async *run(installation, signal) {
    await reachConsul(installation, signal);
    const consul = await consulReader(installation, signal);
    for (const server of await consul.servers(signal)) {
      const { name, role } = await readRaftRole(consul, server, signal);
      const cause = CAUSES[role];
      if (!cause) continue;
      yield warning(
        `Consul's server ${name} does not vote: ${cause}`,
        'A server votes about 20s after it starts. If this lasts, look in its log for a wrong gossip key, a refused certificate or a full volume. Restart no other server meanwhile.',
      );
    }
  },
};
