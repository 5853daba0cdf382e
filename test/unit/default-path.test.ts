import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';

async function folderWith(versions: Record<string, string>) {
  const folder = await mkdtemp(join(tmpdir(), 'programs-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  for (const [name, version] of Object.entries(versions)) {
    await writeFile(join(folder, name), `#!/bin/sh\necho ${version}\n`, { mode: 0o755 });
  }
  return folder;
}

async function findIn(...folders: string[]) {
  for (const variable of ['CONSUL_BIN', 'DATAPLANE_BIN', 'ENVOY_BIN']) vi.stubEnv(variable, undefined);
  vi.stubEnv('PATH', folders.join(delimiter)).stubEnv('XDG_CACHE_HOME', await folderWith({}));
  vi.resetModules();
  return (await import('../default-path/programs.ts')).findDefaultPathPrograms();
}

afterEach(() => vi.unstubAllEnvs());

test('the default path takes a current Consul, although an old one comes first on PATH', async () => {
  const old = await folderWith({ consul: 'v1.7.3' });
  const current = await folderWith({ consul: 'v2.0.1', 'consul-dataplane': '2.0.1', envoy: '1.36.4' });
  expect(await findIn(old, current)).toEqual({
    missing: [],
    variables: {
      CONSUL_BIN: join(current, 'consul'),
      DATAPLANE_BIN: join(current, 'consul-dataplane'),
      ENVOY_BIN: join(current, 'envoy'),
    },
  });
});

test('the default path names each program that it lacks', async () => {
  const { missing } = await findIn(await folderWith({ consul: 'v1.7.3', envoy: '1.36.4' }));
  expect(missing).toEqual(['Consul 1.21 or later', 'consul-dataplane']);
});
