import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { messageOf } from '../runtime/errors.ts';

/** A snapshot is a gzipped tar archive. A tar archive begins with the name of its first file. */
const FIRST_FILE = 'meta.json\0';

/**
 * Reads a snapshot to its end, where gzip has its checksum, and throws unless it is whole. `visit` gets the unpacked
 * bytes in pieces, one character for each byte.
 */
export async function readArchive(file: string, visit: (piece: string) => void = () => {}): Promise<void> {
  let start = '';
  try {
    await pipeline(
      createReadStream(file),
      createGunzip().setEncoding('latin1'),
      async (pieces: AsyncIterable<string>) => {
        for await (const piece of pieces) {
          if (start.length < FIRST_FILE.length) start += piece;
          visit(piece);
        }
      },
    );
  } catch (error) {
    throw new Error(`cannot read ${file} as a snapshot of Consul: ${messageOf(error)}`);
  }
  if (!start.startsWith(FIRST_FILE)) throw new Error(`${file} is gzipped, but is not a snapshot of Consul`);
}
