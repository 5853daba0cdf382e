import { readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { defineProject } from 'vitest/config';

const MINUTE = 60_000;
const root = fileURLToPath(new URL('.', import.meta.url));
const shared = { root, globalSetup: 'harness/global-setup.ts', testTimeout: 6 * MINUTE, hookTimeout: 6 * MINUTE };

const sideBySide = ['*.test.ts', ...(process.env.ENVOY_BIN ? ['envoy/*.test.ts'] : [])];

/** Files in alone/ disturb the whole installation. Each is a project, to run by itself, in the order of their names. */
const alone = readdirSync(`${root}/alone`)
  .filter((file) => file.endsWith('.test.ts'))
  .sort()
  .map((file, index) => ({
    test: {
      ...shared,
      name: `e2e alone ${file.replace('.test.ts', '')}`,
      include: [`alone/${file}`],
      sequence: { groupOrder: 2 + index },
    },
  }));

export default defineProject({
  test: { ...shared, name: 'e2e', include: sideBySide, maxWorkers: 4, sequence: { groupOrder: 1 } },
  plugins: [
    {
      name: 'e2e-alone',
      // oxlint-disable-next-line no-misused-promises -- Vitest awaits this hook, whatever its type says.
      async configureVitest({ vitest, injectTestProjects }) {
        if (vitest.config.project.length > 0) vitest.config.project.push('e2e alone *');
        await injectTestProjects(alone);
      },
    },
  ],
});
