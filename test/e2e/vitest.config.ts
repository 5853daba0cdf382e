import { readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { defineProject } from 'vitest/config';

const MINUTE = 60_000;
const root = fileURLToPath(new URL('.', import.meta.url));
const shared = { root, globalSetup: 'harness/global-setup.ts', testTimeout: 6 * MINUTE, hookTimeout: 6 * MINUTE };

const sideBySide = ['*.test.ts', ...(process.env.ENVOY_BIN ? ['envoy/*.test.ts'] : [])];
/** Every Envoy hears of every file's services, so four files at once starve each other's pods on two cores. */
const filesAtOnce = process.env.ENVOY_BIN ? 2 : 4;

/** Files in alone/ disturb the whole installation. Each is a project, to run by itself, in the order of their names. */
const alone = ['alone', ...(process.env.ENVOY_BIN ? ['envoy/alone'] : [])]
  .flatMap((folder) => readdirSync(`${root}/${folder}`).map((file) => ({ folder, file })))
  .filter(({ file }) => file.endsWith('.test.ts'))
  .sort((a, b) => a.file.localeCompare(b.file))
  .map(({ folder, file }, index) => ({
    test: {
      ...shared,
      name: `e2e alone ${file.replace('.test.ts', '')}`,
      include: [`${folder}/${file}`],
      sequence: { groupOrder: 2 + index },
    },
  }));

const FAULT_RUN = 'envoy/servers/faults.test.ts';

/** Files in envoy/servers/ each start a cluster of their own, so a run of only these starts no shared one. */
const ownClusters = {
  test: {
    ...shared,
    name: 'e2e servers',
    globalSetup: 'harness/own-cluster-setup.ts',
    include: ['envoy/servers/*.test.ts'],
    exclude: [FAULT_RUN],
    maxWorkers: 2,
    sequence: { groupOrder: 2 + alone.length },
  },
};

/** It allows a proxy a few seconds to hear of a change, which one that shares its cores with a second cluster can miss. */
const faultRun = {
  test: {
    ...ownClusters.test,
    name: 'e2e faults',
    include: [FAULT_RUN],
    exclude: [],
    sequence: { groupOrder: 3 + alone.length },
  },
};

export default defineProject({
  test: { ...shared, name: 'e2e', include: sideBySide, maxWorkers: filesAtOnce, sequence: { groupOrder: 1 } },
  plugins: [
    {
      name: 'e2e-alone',
      // oxlint-disable-next-line no-misused-promises -- Vitest awaits this hook, whatever its type says.
      async configureVitest({ vitest, injectTestProjects }) {
        const { project: chosen } = vitest.config;
        if (chosen.length > 0) chosen.push('e2e alone *', ownClusters.test.name, faultRun.test.name);
        await injectTestProjects(process.env.ENVOY_BIN ? [...alone, ownClusters, faultRun] : alone);
      },
    },
  ],
});
