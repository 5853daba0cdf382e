import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { buildBundles } from './bundles.ts';

const written = await buildBundles();

// A chunk is named for its content, so those of earlier builds would pile up and be packed.
const chunks = fileURLToPath(new URL('../dist/chunks', import.meta.url));
for (const name of await readdir(chunks)) {
  if (name.endsWith('.js') && !written.includes(join(chunks, name))) await rm(join(chunks, name));
}
