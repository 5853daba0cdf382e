import { InvalidValue, quote } from '../../runtime/errors.ts';
import type { CatalogUpstream } from '../catalog/types.ts';
import { NAMESPACE_NAME, consulNameOf, type NameScope, parseShortName } from '../namespaces/names.ts';
import { type NamedPorts, parsePort } from './ports.ts';
import { parseConsulName, parseIpAddress } from './syntax.ts';
import { listOf, oneOf } from './scalars.ts';

export interface Upstream {
  /** The entry's first field, which names its environment variables. A prepared query has none. */
  target?: string;
  /** The destination as it was written. `catalog` has its name in Consul. */
  name: string;
  namespace?: string;
  catalog: CatalogUpstream;
}

const MAX_UPSTREAMS = 500;

type Destination = Pick<Upstream, 'name' | 'namespace'> & Pick<CatalogUpstream, 'DestinationPeer' | 'Datacenter'>;
type Options = Pick<CatalogUpstream, 'DestinationPort' | 'LocalBindAddress' | 'MeshGateway' | 'Datacenter'>;

const parseGatewayMode = oneOf('none', 'local', 'remote');

const OPTIONS: [spellings: string[], read: (value: string) => Options][] = [
  [
    ['destination_port', 'destination-port', 'destinationPort', 'port'],
    (v) => ({ DestinationPort: parseConsulName(v) }),
  ],
  [['local_bind_address', 'local-bind-address', 'localBindAddress'], (v) => ({ LocalBindAddress: parseIpAddress(v) })],
  [
    ['mesh_gateway_mode', 'mesh-gateway-mode', 'meshGatewayMode'],
    (v) => ({ MeshGateway: { Mode: parseGatewayMode(v) } }),
  ],
  [['datacenter', 'dc'], (v) => ({ Datacenter: parseConsulName(v) })],
];

function parseOptions(query: string): Options {
  let options: Options = {};
  for (const [key, value] of new URLSearchParams(query.replaceAll(';', '&'))) {
    const read = OPTIONS.find(([spellings]) => spellings.includes(key))?.[1];
    if (!read) {
      throw new InvalidValue(`${quote(key)} is not an option; use ${OPTIONS.map(([[name]]) => name).join(', ')}`);
    }
    if (value !== '') options = { ...read(value), ...options };
  }
  return options;
}

function parseNamespace(text: string): string {
  if (NAMESPACE_NAME.test(text)) return text;
  throw new InvalidValue(`${quote(text)} is not a namespace; write the name of a Kubernetes namespace`);
}

function checkPartition(partition: string): void {
  if (partition === 'default') return;
  throw new InvalidValue(`the partition ${quote(partition)} needs Consul Enterprise; leave it out`);
}

/** `name`, and with namespaces on `name.NAMESPACE` or `name.NAMESPACE.PARTITION`. */
function parseUnlabelled(target: string, scope: NameScope | undefined): Destination {
  if (!scope?.consulNamespaces) return { name: parseConsulName(target) };
  const [name = '', namespace, ...partition] = target.split('.');
  if (partition.length > 1 || partition[0] === 'svc') {
    throw new InvalidValue(`${quote(target)} has too many parts; write name or name.NAMESPACE`);
  }
  partition.forEach(checkPartition);
  return { name: parseConsulName(name), ...(namespace !== undefined && { namespace: parseNamespace(namespace) }) };
}

/** `name.svc`, then perhaps `NAMESPACE.ns`, then perhaps a datacenter, peer or partition with its label. */
function parseLabelled([name = '', , ...rest]: string[], scope: NameScope | undefined): Destination {
  const destination: Destination = { name: parseConsulName(name) };
  if (rest[1] === 'ns') {
    if (!scope?.consulNamespaces) {
      throw new InvalidValue('namespaces are off; leave the namespace out, or set global.enableConsulNamespaces');
    }
    const [namespace = ''] = rest.splice(0, 2);
    destination.namespace = parseNamespace(namespace);
  }
  if (rest.length === 0) return destination;
  const [place = '', label] = rest.length === 2 ? rest : [];
  if (label === 'dc') return { ...destination, Datacenter: parseConsulName(place) };
  if (label === 'peer') return { ...destination, DestinationPeer: parseConsulName(place) };
  if (label !== 'ap') {
    throw new InvalidValue(
      'unknown labels; write name.svc, name.svc.NAMESPACE.ns, name.svc.DATACENTER.dc or name.svc.PEER.peer',
    );
  }
  checkPartition(place);
  return destination;
}

/** A peer names its services in its own way, so its name stays as written unless a namespace is given. */
function nameInConsul({ name, namespace, DestinationPeer }: Destination, scope: NameScope | undefined): string {
  if (!scope?.consulNamespaces || (DestinationPeer && !namespace)) return name;
  const wanted = { name: parseShortName(name), namespace: namespace ?? scope.namespace };
  return parseConsulName(consulNameOf(wanted, scope.consulNamespaces));
}

/** The field after the port is a port name if the target has labels (`db.svc`), and otherwise a datacenter. */
function parseDestination(target: string, extra: string, scope: NameScope | undefined): Destination & Options {
  const pieces = target.split('.');
  if (pieces[1] !== 'svc' && extra === '') return parseUnlabelled(target, scope);
  const [, word = '', query = extra] = /^([^=?]*)(?:\?(.*))?$/s.exec(extra) ?? [];
  const options = parseOptions(query === word ? '' : query);
  if (pieces[1] !== 'svc') {
    return { ...parseUnlabelled(target, scope), ...(word && { Datacenter: parseConsulName(word) }), ...options };
  }
  const labelled = parseLabelled(pieces, scope);
  if (
    options.Datacenter &&
    (labelled.DestinationPeer || options.Datacenter !== (labelled.Datacenter ?? options.Datacenter))
  ) {
    throw new InvalidValue('its datacenter option contradicts its labels; keep one of them');
  }
  return { ...labelled, ...(word && { DestinationPort: parseConsulName(word) }), ...options };
}

function parseUpstream(entry: string, ports: NamedPorts, scope: NameScope | undefined): Upstream {
  const [target = '', second = '', ...rest] = entry.split(':').map((field) => field.trim());
  const extra = rest.join(':');
  const isQuery = target === 'prepared_query';
  if ((isQuery ? extra : second) === '') {
    const form = isQuery ? 'prepared_query:name:port' : 'name:port, such as db:5432';
    throw new InvalidValue(`${quote(entry)} has no port; write ${form}`);
  }
  try {
    if (isQuery) {
      const DestinationName = parseConsulName(second);
      return {
        name: DestinationName,
        catalog: { DestinationType: 'prepared_query', DestinationName, LocalBindPort: parsePort(extra, ports) },
      };
    }
    const destination = parseDestination(target, extra, scope);
    const { name, namespace, ...route } = destination;
    const DestinationName = nameInConsul(destination, scope);
    const LocalBindPort = parsePort(second, ports);
    return {
      target,
      name,
      namespace,
      catalog: { DestinationType: 'service', DestinationName, ...route, LocalBindPort },
    };
  } catch (error) {
    throw error instanceof InvalidValue ? new InvalidValue(`in ${quote(entry)}, ${error.message}`) : error;
  }
}

/** For messages: `db`, or `db.shop`. */
export function quoteUpstream({ name, namespace }: Upstream): string {
  return quote(namespace ? `${name}.${namespace}` : name);
}

/** Consul refuses a proxy that has two upstreams on one address, or one destination twice. */
function findDuplicates(upstreams: Upstream[]): string[] {
  const seen = new Set<string>();
  const isDuplicate = (key: string): boolean => seen.size === seen.add(key).size;
  return upstreams.flatMap((upstream) => {
    const to = upstream.catalog;
    if (isDuplicate(`${to.LocalBindAddress ?? '127.0.0.1'} ${to.LocalBindPort}`)) {
      return `port ${to.LocalBindPort} is given twice; give each upstream a port of its own`;
    }
    const key = `${to.DestinationType}/${to.DestinationName}/${to.Datacenter}/${to.DestinationPeer}/${to.DestinationPort}`;
    return isDuplicate(key) ? `${quoteUpstream(upstream)} is listed twice; keep one entry` : [];
  });
}

/** Throws one error that names every bad entry. With no `scope`, names are flat. */
export function parseUpstreams(text: string, ports: NamedPorts, scope?: NameScope): Upstream[] {
  const entries = listOf(String)(text);
  if (entries.length > MAX_UPSTREAMS) {
    throw new InvalidValue(`lists ${entries.length} upstreams; the most is ${MAX_UPSTREAMS}`);
  }
  const upstreams: Upstream[] = [];
  const faults: string[] = [];
  for (const entry of entries) {
    try {
      upstreams.push(parseUpstream(entry, ports, scope));
    } catch (error) {
      if (!(error instanceof InvalidValue)) throw error;
      faults.push(error.message);
    }
  }
  faults.push(...findDuplicates(upstreams));
  if (faults.length > 0) throw new InvalidValue(faults.join('. '));
  return upstreams;
}
