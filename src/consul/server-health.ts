import { once } from 'node:events';
import { connect, type DetailedPeerCertificate } from 'node:tls';
import { withTimeLimit } from '../runtime/time-limit.ts';
import type { ConsulClient } from './client.ts';
import { isConsulError } from './errors.ts';
import { type ConsulServer, describeServer } from './servers.ts';
import { type TlsSettings, tlsOptions } from './transport.ts';

const HANDSHAKE_MS = 5000;

/** `client` is an agent that is no server, and so is not meant to vote. */
export type RaftRole = 'voter' | 'non-voter' | 'not-in-raft' | 'no-leader' | 'no-answer' | 'client';

interface Self {
  Config: { NodeName: string; NodeID: string };
  Stats: { consul?: { leader_addr?: string }; raft?: { latest_configuration: string } };
}

function raftRoleIn({ Config, Stats }: Self): RaftRole {
  if (!Stats.raft) return 'client';
  if (!Stats.consul?.leader_addr) return 'no-leader';
  const isListedAs = (suffrage: string): boolean =>
    Stats.raft?.latest_configuration.includes(`Suffrage:${suffrage} ID:${Config.NodeID} `) ?? false;
  if (isListedAs('Voter')) return 'voter';
  return isListedAs('Nonvoter') ? 'non-voter' : 'not-in-raft';
}

/** Asks one server whether it votes. That needs agent:read, where the Raft endpoint would need operator:read. */
export async function readRaftRole(
  consul: ConsulClient,
  server: ConsulServer,
  signal: AbortSignal,
): Promise<{ name: string; role: RaftRole }> {
  try {
    const self = await consul.with({ server, retries: 1 }).get<Self>('/v1/agent/self', signal);
    return { name: self.Config.NodeName, role: raftRoleIn(self) };
  } catch (error) {
    if (!isConsulError(error) || !error.transient) throw error;
    return { name: describeServer(server), role: error.kind === 'no-leader' ? 'no-leader' : 'no-answer' };
  }
}

/** Times are milliseconds since the epoch. */
export interface ServedCertificate {
  /** Whether it is the server's own, or that of a CA above it. */
  role: 'server' | 'ca';
  notBefore: number;
  notAfter: number;
}

/** What the server presents now, which may be older than its files, and the CAs above that. Nothing is sent to it. */
export async function servedCertificates(
  server: ConsulServer,
  tls: TlsSettings,
  signal: AbortSignal,
): Promise<ServedCertificate[]> {
  // An expired certificate is the very thing to report.
  const socket = connect({ ...tlsOptions(tls, server), host: server.ip, port: server.port, rejectUnauthorized: false });
  socket.on('error', () => {});
  try {
    await withTimeLimit(HANDSHAKE_MS, signal, (limit) => once(socket, 'secureConnect', { signal: limit }));
    // A root is its own issuer.
    const chain = new Set<DetailedPeerCertificate>([socket.getPeerCertificate(true)]);
    for (const { issuerCertificate } of chain) if (issuerCertificate) chain.add(issuerCertificate);
    return [...chain].map(({ valid_from, valid_to }, position) => ({
      role: position === 0 ? 'server' : 'ca',
      notBefore: Date.parse(valid_from),
      notAfter: Date.parse(valid_to),
    }));
  } finally {
    socket.destroy();
  }
}
