// What the chart renders for client agents, the UI and DNS.
import { execFile } from 'node:child_process';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { collectionOf, renderChart } from '../../support/chart.ts';
import { consulVersion } from '../../support/consul.ts';
import { startControlPlane } from '../../support/control-plane.ts';
import { programPath } from '../../support/programs.ts';

const PLAIN = { global: { name: 'consul' }, server: { enabled: true }, client: { enabled: true } };
const SAFE = {
  ...PLAIN,
  global: {
    name: 'consul',
    tls: { enabled: true },
    gossipEncryption: { autoGenerate: true },
    acls: { manageSystemACLs: true },
  },
  ui: { ingress: { enabled: true, hosts: [{ host: 'consul.example.com' }] } },
};
const PRODUCTION = parse(await readFile(join(import.meta.dirname, 'whole-values/production.yaml'), 'utf8'));
const [plain, safe, production] = await Promise.all([PLAIN, SAFE, PRODUCTION].map((values) => renderChart(values)));
const { atLeast } = await consulVersion();

const agentOf = (chart: typeof plain) => chart.find('DaemonSet').spec.template;

describe.concurrent('client agents, the UI and DNS', () => {
  test('are objects that the API server accepts', async ({ onTestFinished }) => {
    const cluster = await startControlPlane();
    onTestFinished(() => cluster.stop());
    await cluster.createNamespace('consul-injector');
    const objects = [plain, safe, production].flatMap((chart) => chart.objects);
    const ours = objects.filter(({ metadata }) => /-(client.*|ui|dns)$/.test(metadata.name));
    expect(ours.map(({ kind }) => kind)).toEqual(expect.arrayContaining(['DaemonSet', 'Ingress', 'Deployment']));
    for (const object of ours) {
      const collection = collectionOf(object).replace(/sss$/, 'sses');
      await cluster.ok('POST', `${collection}?dryRun=All&fieldValidation=Strict`, object);
    }
  });

  test.skipIf(!atLeast(1, 14))('have a configuration that Consul accepts', async ({ onTestFinished }) => {
    for (const chart of [plain, safe]) {
      const dir = await mkdtemp(join(tmpdir(), 'client-'));
      onTestFinished(() => rm(dir, { recursive: true }));
      await writeFile(join(dir, 'client.json'), chart.find('ConfigMap', 'consul-client-config').data['client.json']);
      await writeFile(join(dir, 'x.json'), JSON.stringify({ bind_addr: '127.0.0.1', data_dir: dir }));
      const { stdout } = await promisify(execFile)(programPath('consul'), ['validate', dir]);
      expect(stdout).toContain('Configuration is valid');
    }
  });

  test("give an agent the CA's certificate and the gossip key, and no other Secret or account token", () => {
    const { volumes, automountServiceAccountToken } = agentOf(safe).spec;
    const secrets = volumes.flatMap(({ secret }) => secret?.secretName ?? []);
    expect(secrets).toEqual(['consul-ca-cert', 'consul-gossip-encryption-key']);
    expect(automountServiceAccountToken).toBe(false);
  });

  test.each([
    [{}, ['/v1/agent/connect/ca/leaf']],
    [{ client: { enabled: true, extraConfig: '{"http_config": {"block_endpoints": []}}' } }, undefined],
    [{ proxy: { kind: 'builtin' } }, undefined],
  ])("hand out services' keys over HTTP only where that is needed: %j", async (values, blocked) => {
    const { data } = (await renderChart({ ...PLAIN, ...values })).find('ConfigMap', 'consul-client-config');
    expect(JSON.parse(data['client.json']).http_config?.block_endpoints).toEqual(blocked);
  });

  test('open no plain port with TLS', () => {
    const hostPorts = (chart: typeof plain) => agentOf(chart).spec.containers[0].ports.flatMap((p) => p.hostPort ?? []);
    expect([hostPorts(plain), hostPorts(safe)]).toEqual([
      [8502, 8500],
      [8502, 8501],
    ]);
    expect(safe.find('Service', 'consul-ui').spec.ports).toEqual([{ name: 'https', port: 443, targetPort: 8501 }]);
    const [{ backend }] = safe.find('Ingress').spec.rules[0].http.paths;
    expect(backend.service).toEqual({ name: 'consul-ui', port: { name: 'https' } });
  });

  test('have Services that select their pods, also with the label of an earlier release', () => {
    const [server, client] = [production.find('StatefulSet').spec.template, agentOf(production)];
    const selectorOf = (name: string) => production.find('Service', name).spec.selector;
    expect(selectorOf('east-dns')).toEqual({ app: 'consul', release: 'earlier', hasDNS: 'true' });
    expect(server.metadata.labels).toMatchObject({ ...selectorOf('east-dns'), ...selectorOf('east-ui') });
    expect(client.metadata.labels).toMatchObject(selectorOf('east-dns'));
    const [apart] = server.spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution;
    expect(server.metadata.labels).toMatchObject(apart.labelSelector.matchLabels);
  });

  test('fill in only the variables that node meta writes as consul-k8s does', async () => {
    const chart = await renderChart({ ...PLAIN, client: { enabled: true, nodeMeta: { note: '${NODE} $(NODE)' } } });
    expect(agentOf(chart).spec.containers[0].args).toContain('-node-meta=note:$(NODE) $$(NODE)');
  });

  test.each([
    [{ client: { enabled: true } }, /no servers to join/],
    [{ ...PLAIN, client: { enabled: true, extraConfig: '{"a"' } }, /client.extraConfig is not a JSON object/],
    [{ ...PLAIN, ui: { ingress: { enabled: true } } }, /ui.ingress.hosts is empty/],
    [{ client: { enabled: true, join: ['a'] }, global: { tls: { enabled: true } } }, /name its Secret/],
    [
      { client: { enabled: true, join: ['a'] }, global: { gossipEncryption: { autoGenerate: true } } },
      /give the key of yours/,
    ],
  ])('refuse %j', async (values, message) => {
    await expect(renderChart(values)).rejects.toThrow(message);
  });
});
