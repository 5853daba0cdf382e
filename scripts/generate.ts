import { writeFile } from 'node:fs/promises';
import { INSTALL_MANIFEST, renderInstallManifest } from './install-manifest.ts';
import { referencePages } from './reference.ts';

for (const [path, text] of Object.entries(referencePages()))
  await writeFile(new URL(`../${path}`, import.meta.url), text);
await writeFile(INSTALL_MANIFEST, renderInstallManifest());
