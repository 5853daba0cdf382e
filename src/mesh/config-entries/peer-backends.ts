import { quote } from '../../runtime/errors.ts';
import { textAt, valuesAt } from './spec-fields.ts';

/** Consul accepts an entry that names a peer whether or not calls can cross. These are the things that they need. */
export interface PeerBackend {
  type: 'peer';
  needs: 'peering' | 'import' | 'instance' | 'local-intention' | 'peer-intention';
  peer: string;
  /** The service, by the name that it has where it runs. Empty for `peering`. */
  name: string;
}

const need = (needs: PeerBackend['needs'], peer: string, name = ''): PeerBackend => ({
  type: 'peer',
  needs,
  peer,
  name,
});

const peersOf = (holders: unknown[]): string[] => [...new Set(holders.flatMap((each) => textAt(each, 'peer') ?? []))];

function resolverNeeds(spec: unknown, ownName: string): PeerBackend[] {
  const failovers = valuesAt(spec, 'failover').flatMap((bySubset) => Object.values(bySubset as object));
  const targets = [...valuesAt(spec, 'redirect'), ...failovers.flatMap((each) => valuesAt(each, 'targets'))];
  const peers = peersOf(targets);
  const services = targets.flatMap((target) => {
    const [peer, name] = [textAt(target, 'peer'), textAt(target, 'service') ?? ownName];
    return peer ? [need('import', peer, name), need('instance', peer, name)] : [];
  });
  const local = peers.slice(0, 1).map((peer) => need('local-intention', peer, ownName));
  return [...peers.map((peer) => need('peering', peer)), ...services, ...local];
}

function exportNeeds(spec: unknown): PeerBackend[] {
  const intentions = valuesAt(spec, 'services').flatMap((service) => {
    const name = textAt(service, 'name') ?? '*';
    return name === '*'
      ? []
      : peersOf(valuesAt(service, 'consumers')).map((peer) => need('peer-intention', peer, name));
  });
  return [...peersOf(valuesAt(spec, 'services.consumers')).map((peer) => need('peering', peer)), ...intentions];
}

export function peerBackendsOf(kind: string, spec: unknown, entryName: string): PeerBackend[] {
  if (kind === 'ServiceResolver') return resolverNeeds(spec, entryName);
  if (kind === 'ExportedServices') return exportNeeds(spec);
  return kind === 'ServiceIntentions' ? peersOf(valuesAt(spec, 'sources')).map((peer) => need('peering', peer)) : [];
}

export function describeMissingAtPeer(backend: PeerBackend): string {
  const [peer, name] = [quote(backend.peer), quote(backend.name)];
  return {
    peering: `no peering named ${peer} is active, so calls to and from that peer may fail; check the name, and see kubectl get peeringacceptors,peeringdialers -A`,
    import: `the peer ${peer} does not export ${name} to this cluster, so the calls that this sends there fail; add it to the peer's ExportedServices, and write its namespace here if the peer has namespaces on`,
    instance: `${name} has no healthy instance at the peer ${peer}, so the calls that this sends there fail; see to its pods in that cluster`,
    'local-intention': `no intention of this cluster lets anything call ${name}, so transparent proxies do not learn that it leads to the peer ${peer}; allow its callers here too`,
    'peer-intention': `no intention lets a caller of the peer ${peer} reach ${name}, so its calls are refused; add a source with that peer to the ServiceIntentions of ${name}`,
  }[backend.needs];
}
