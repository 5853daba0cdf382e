// Whole values files for consul-k8s. CONSUL_K8S_VALUES names a folder of others to try in place of ours.
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { CHART_DEFAULTS, renderChartDefaults } from '../../../scripts/chart-defaults.ts';
import { CHART, helm, parseObjects, renderChart } from '../../support/chart.ts';

const FOLDER = process.env.CONSUL_K8S_VALUES ?? join(import.meta.dirname, 'whole-values');

/** What to try for a text that cannot be changed at will. */
const OTHER_TEXTS = ['NodePort', 'ClusterIP', 'debug', 'Ignore', '7Gi', '7m', 'other', '30999', false, true];

/** Without the notes' date, and with the paths that they name as having no effect. */
async function install(values: object) {
  const printed = await helm(['install', 'consul', CHART, '--dry-run=client', '--values=-'], values);
  const [manifest, notes] = printed.slice(printed.indexOf('\nMANIFEST:')).split('\nNOTES:');
  const lines = notes.split('These values have no effect:')[1]?.match(/(?<=^- ).*/gm) ?? [];
  return { manifest: manifest.replace('MANIFEST:', ''), named: lines.flatMap((line) => line.split(', ')) };
}

/** Each key that holds something, as its path and its value. A list is one value. */
function leavesOf(values: object, above: string[] = []): [string[], any][] {
  return Object.entries(values).flatMap(([key, value]): [string[], any][] => {
    if (value === null || value.length === 0) return [];
    if (typeof value === 'object' && !Array.isArray(value)) return leavesOf(value, [...above, key]);
    return [[[...above, key], value]];
  });
}

function withValue(values: object, path: string[], value: unknown) {
  const copy = structuredClone(values);
  path.slice(0, -1).reduce((parent, key) => parent[key], copy)[path.at(-1)] = value;
  return copy;
}

/** Undefined leaves the key out, which shows nothing for a value that is at its default. */
function changesOf(value: any): unknown[] {
  if (typeof value === 'boolean') return [!value];
  if (typeof value === 'number') return [value + 1, value - 1];
  return [undefined, ...(Array.isArray(value) ? [['other']] : [`${value}x`, 'other: x', ...OTHER_TEXTS])];
}

/** Whether some change of the key changes the objects, is named in the notes, or is refused for what it asks. */
async function isHeeded(values: object, base: Awaited<ReturnType<typeof install>>, [path, value]: [string[], any]) {
  const isAmong = (named: string[]) => named.some((each) => `${path.join('.')}.`.startsWith(`${each}.`));
  if (isAmong(base.named)) return true;
  for (const change of changesOf(value)) {
    const outcome = await install(withValue(values, path, change)).catch((error: Error) => error);
    // The schema's refusal of our change says nothing about the key, but a template's has read it.
    if (outcome instanceof Error) {
      if (outcome.message.includes('execution error') && !outcome.message.includes('not a known value')) return true;
    } else if (outcome.manifest !== base.manifest || isAmong(outcome.named)) return true;
  }
  return false;
}

describe.concurrent('a whole values file', async () => {
  test.each(await readdir(FOLDER))(
    '%s renders, and each key has an effect or is named as having none',
    // Helm runs at least once for each key.
    { timeout: 600_000 },
    async (file) => {
      const values = parse(await readFile(join(FOLDER, file), 'utf8'));
      if (!values.externalServers?.enabled) values.server = { enabled: true, ...values.server };
      const base = await install(values);
      expect(parseObjects(base.manifest)).not.toEqual([]);
      expect(await install(values)).toEqual(base);
      const ignored: string[] = [];
      for (const leaf of leavesOf(values)) if (!(await isHeeded(values, base, leaf))) ignored.push(leaf[0].join('.'));
      expect(ignored).toEqual([]);
    },
  );
});

describe.concurrent('values beside server.enabled', () => {
  test.each([
    [{ server: { replica: 3 } }, /replica\b/],
    [{ client: { enable: true } }, /enable\b/],
    [{ ui: { ingress: { host: 'a' } } }, /host\b/],
    [{ meshGateway: { enable: true } }, /enable\b/],
    [{ servers: {} }, /servers/],
    [{ global: { datacentre: 'east' } }, /global.datacentre is not a known value.*ignoredGlobals/],
    [{ global: { gossipEncrypton: { autoGenerate: true } } }, /global.gossipEncrypton is not a known value/],
    [{ global: { federation: { enable: true } } }, /global.federation.enable is not a known value/],
    [{ global: { tls: { enabled: 'false' } } }, /global.tls.enabled is not a known value, or not of its type/],
    [{ global: { enterpriseLicense: { secretName: 'license' } } }, /secretName cannot be honoured.*Enterprise/],
    [{ server: { snapshotAgent: { enabled: true } } }, /cannot be honoured.*server.snapshots.enabled/],
    [{ server: { serverCert: { secretName: 'tls' } } }, /cannot be honoured.*global.tls.enabled/],
    [
      { global: { enableConsulNamespaces: true }, connectInject: { consulNamespaces: { mirroringK8S: false } } },
      /mirroringK8S is false/,
    ],
    [
      { global: { enableConsulNamespaces: true }, connectInject: { consulNamespaces: { mirroringK8SPrefix: 'a-' } } },
      /remove the prefix/,
    ],
  ])('%j is refused', async (values: any, message) => {
    await expect(renderChart({ ...values, server: { enabled: true, ...values.server } })).rejects.toThrow(message);
  });

  test('turn peering on in the servers, and the notes say who may peer', async () => {
    const global = { peering: { enabled: true }, tls: { enabled: true } };
    const args = ['install', 'consul', CHART, '--dry-run=client', '--values=-'];
    const printed = await helm(args, { global, server: { enabled: true } });
    expect(printed).toMatch(/"peering": {\s+"enabled": true/);
    expect(printed).toContain('the ExportedServices count in these namespaces');
    expect(printed).not.toContain('have no effect');
    expect((await install({ global })).named).toEqual([]);
    await expect(install({ global: { peering: global.peering }, server: { enabled: true } })).rejects.toThrow(
      /global.peering.enabled needs TLS/,
    );
    await expect(install({ global: { peering: { enable: true } }, server: { enabled: true } })).rejects.toThrow(
      /global.peering.enable is not a known value/,
    );
  });

  test('are not named while they have an effect', async () => {
    const values = parse(await readFile(join(import.meta.dirname, 'whole-values/production.yaml'), 'utf8'));
    expect([(await install(values)).named, (await install({})).named]).toEqual([[], []]);
  });
});

test("the templates' copy of the defaults is that of values.yaml", async () => {
  expect(await readFile(CHART_DEFAULTS, 'utf8'), 'run `npm run generate`').toBe(renderChartDefaults());
});
