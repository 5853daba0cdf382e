import { closeSync, existsSync, openSync, readSync } from 'node:fs';

const SOCKET_LINE = /^ *\d+: \w+:(\w{4}) \w+:\w{4} (\w{2}) /gm;
const LISTEN = '0A';
const CHUNK_BYTES = 4096;

/** The kernel lists listeners first, so the rest, which in a busy pod is long, need not be read. */
function listenersIn(table: string): number[] {
  const file = openSync(table, 'r');
  try {
    const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
    let text = '';
    for (;;) {
      const length = readSync(file, chunk);
      text += chunk.toString('latin1', 0, length);
      const sockets = [...text.matchAll(SOCKET_LINE)];
      const listeners = sockets.filter(([, , state]) => state === LISTEN);
      if (length === 0 || listeners.length < sockets.length)
        return listeners.map(([, port = '']) => Number.parseInt(port, 16));
    }
  } finally {
    closeSync(file);
  }
}

/**
 * The TCP ports that are open in the pod. Connecting to find out would not do: the builtin proxy opens a connection to
 * the app for each one that it accepts, and an app that is draining waits for those.
 */
export function listeningPorts(): Set<number> {
  const v6 = existsSync('/proc/net/tcp6') ? listenersIn('/proc/net/tcp6') : [];
  return new Set([...listenersIn('/proc/net/tcp'), ...v6]);
}
