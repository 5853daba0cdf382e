import { SocketAddress } from 'node:net';

/** A TCP socket that accepts connections. */
export interface Listener {
  address: string;
  port: number;
  /** The user that opened it. */
  uid: number;
}

const LISTENING = '0A';

/** The kernel prints an address as 32-bit words in the machine's byte order, little-endian on amd64 and arm64. */
function addressFrom(hex: string): string {
  const bytes = Buffer.from(hex, 'hex').swap32();
  if (bytes.length === 4) return bytes.join('.');
  const groups = bytes.toString('hex').match(/.{4}/g) ?? [];
  return new SocketAddress({ address: groups.join(':'), family: 'ipv6' }).address.replace(/^::ffff:(?=\d+\.)/, '');
}

/** Reads the text of /proc/net/tcp and /proc/net/tcp6. */
export function parseSocketTable(text: string): Listener[] {
  return text.split('\n').flatMap((line) => {
    const [_slot, local = '', _remote, state, _queues, _timer, _retransmits, uid] = line.trim().split(/\s+/);
    const [address = '', port = ''] = local.split(':');
    if (state !== LISTENING) return [];
    return { address: addressFrom(address), port: Number.parseInt(port, 16), uid: Number(uid) };
  });
}

/** A socket on `::` takes IPv4 too, unless its app turned that off, which the table does not show. */
export function acceptsAt({ address }: Listener, dialed: string): boolean {
  return address === dialed || address === '::' || (address === '0.0.0.0' && !dialed.includes(':'));
}
