import { once } from 'node:events';
import { connect, type Socket } from 'node:net';

/** One request of the kubelet's. */
export interface Probing {
  /** The address that the kubelet called. */
  podIp: string;
  loopback: string;
  userAgent: string;
  /** Aborts when the probe's time is over. */
  signal: AbortSignal;
}

/** An app may listen on only one of these. */
export const appAddresses = ({ loopback, podIp }: Probing): string[] => [...new Set([loopback, podIp])];

export async function connectToApp(probing: Probing, port: number): Promise<Socket> {
  const { signal } = probing;
  for (const host of appAddresses(probing)) {
    const socket = connect({ host, port, signal }).on('error', () => {});
    try {
      await once(socket, 'connect');
      return socket;
    } catch {
      signal.throwIfAborted();
    }
  }
  throw new Error(`no connection to ${appAddresses(probing).join(' or ')}`);
}
