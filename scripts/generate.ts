import { writeFile } from 'node:fs/promises';
import { CHART_DEFAULTS, renderChartDefaults } from './chart-defaults.ts';
import { crdFiles } from './crds.ts';
import { INSTALL_MANIFEST, renderInstallManifest } from './install-manifest.ts';
import { referencePages } from './reference.ts';

for (const [path, text] of Object.entries({ ...referencePages(), ...crdFiles() }))
  await writeFile(new URL(`../${path}`, import.meta.url), text);
await writeFile(CHART_DEFAULTS, renderChartDefaults());
await writeFile(INSTALL_MANIFEST, renderInstallManifest());
