import { cp, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { CHART, helm, parseObjects, renderChart } from '../../support/chart.ts';

const THREE_SERVERS = { init: { expectServers: 3 } };
const NO_SECRET = { secretName: null, secretKey: null };
const MANAGED_ACLS = { acls: { manageSystemACLs: true } };
const HTTPS = ['https://consul.example.com:8501'];
const DEV_CONSUL_WITH_TLS = { enabled: true, tls: { secretName: 'consul-tls' } };

describe.concurrent("consul-k8s's global values", () => {
  test.each([
    ['ACLs', { global: MANAGED_ACLS, acls: THREE_SERVERS }, { acls: { ...THREE_SERVERS, enabled: true } }],
    [
      'ACLs, on the development Consul',
      { global: MANAGED_ACLS, devConsul: { enabled: true } },
      { acls: { enabled: true }, devConsul: { enabled: true } },
    ],
    [
      'a bootstrap token',
      {
        global: { acls: { manageSystemACLs: true, bootstrapToken: { secretName: 'root', secretKey: 'id' } } },
        acls: THREE_SERVERS,
      },
      { acls: { enabled: true, init: { expectServers: 3, bootstrapToken: { secretName: 'root', secretKey: 'id' } } } },
    ],
    [
      "TLS, to the official chart's servers",
      { global: { tls: { enabled: true, caCert: NO_SECRET } } },
      {
        consul: {
          addresses: ['https://consul-server.consul.svc:8501'],
          caCert: { secretName: 'consul-ca-cert', namespace: 'consul' },
        },
      },
    ],
    [
      'TLS with a CA',
      {
        global: { tls: { enabled: true, caCert: { secretName: 'ca', secretKey: 'pem' } } },
        consul: { addresses: HTTPS },
      },
      { consul: { addresses: HTTPS, caCert: { secretName: 'ca', secretKey: 'pem' } } },
    ],
    [
      'TLS, to the development Consul',
      { global: { tls: { enabled: true, verify: false } }, devConsul: DEV_CONSUL_WITH_TLS },
      { devConsul: DEV_CONSUL_WITH_TLS },
    ],
    [
      'nothing, at their defaults',
      {
        global: {
          acls: { manageSystemACLs: false, bootstrapToken: NO_SECRET, replicationToken: NO_SECRET, tolerations: '' },
          tls: { enabled: false, verify: true, httpsOnly: true, caKey: NO_SECRET, serverAdditionalIPSANs: ['::1'] },
          gossipEncryption: { autoGenerate: false, secretName: '', secretKey: '' },
          secretsBackend: { vault: { enabled: false } },
          trustedCAs: [],
        },
      },
      {},
    ],
  ])('ask for %s as ours do', async (_, theirs, ours) => {
    expect((await renderChart(theirs)).objects).toEqual((await renderChart(ours)).objects);
  });

  test.each([
    [{ acls: { manageSystemAcls: true } }, /global.acls.manageSystemAcls is not a known value/],
    [{ acls: { createReplicationToken: true } }, /createReplicationToken cannot be honoured/],
    [{ acls: { partitionToken: { secretName: 'token' } } }, /partitionToken.secretName cannot be honoured/],
    [MANAGED_ACLS, /expectServers is not set.*manageSystemACLs/],
    [{ tls: true }, /global.tls is true, but .* add "tls" to ignoredGlobals/],
    [{ tls: { enable: true } }, /global.tls.enable is not a known value/],
    [{ tls: { enabled: true, enableAutoEncrypt: true } }, /add "tls.enableAutoEncrypt" to ignoredGlobals/],
    [{ tls: { caCert: { secretName: 'ca' } } }, /caCert is read only with global.tls.enabled/],
    [{ gossipEncryption: { autoGenerate: true } }, /runs no Consul agent/],
    [{ gossipEncryption: { secretName: 'gossip' } }, /runs no Consul agent/],
    [{ secretsBackend: { vault: { enabled: true } } }, /come from Kubernetes Secrets/],
    [{ trustedCAs: ['pem'] }, /trustedCAs cannot be honoured.*consul.caCert/],
    [{ enablePodSecurityPolicies: true }, /Pod Security instead/],
    [{ adminPartitions: { enabled: true } }, /needs Consul Enterprise/],
    [{ federation: { enabled: true } }, /sets up no federation/],
    [{ imageConsulDataplane: 'hashicorp/consul-dataplane-fips:2.0.1' }, /FIPS build.*proxy.image/],
    [{ imageK8S: 'hashicorp/consul-k8s-control-plane-fips:2.0.1' }, /the injector has none/],
  ])('%j is refused, with the remedy', async (global, message) => {
    await expect(renderChart({ global })).rejects.toThrow(message);
  });

  test.each([
    [
      { global: { tls: { enabled: true } }, consul: { addresses: ['http://consul.example.com:8500'] } },
      /global.tls.enabled asks for TLS.*give https addresses/,
    ],
    [{ global: { tls: { enabled: true } }, devConsul: { enabled: true } }, /set devConsul.tls.secretName/],
    [{ global: { tls: { enabled: true } }, devConsul: DEV_CONSUL_WITH_TLS }, /global.tls.verify.*RPC port/],
    [
      { global: { tls: { enabled: true, caCert: { secretName: 'a' } } }, consul: { caCert: { secretName: 'b' } } },
      /consul.caCert.secretName is "b", but global.tls.caCert.secretName is "a"/,
    ],
    [
      {
        global: { acls: { bootstrapToken: { secretName: 'a' } } },
        acls: { enabled: true, init: { expectServers: 3, bootstrapToken: { secretName: 'b' } } },
      },
      /acls.init.bootstrapToken.secretName is "b", but global.acls.bootstrapToken.secretName is "a"/,
    ],
    [{ consul: { caCert: { secretName: 'ca' } } }, /consul.caCert asks for TLS/],
    [{ consul: { clientCert: { secretName: 'client' } } }, /consul.clientCert asks for TLS/],
    [{ server: { replicas: 3 } }, /server.replicas describes Consul's servers, but server.enabled is not set/],
  ])('%j cannot be honoured, and is refused', async (values, message) => {
    await expect(renderChart(values)).rejects.toThrow(message);
  });

  test("are read from a parent chart, but for those that are another chart's", async ({ onTestFinished }) => {
    const parent = await mkdtemp(join(tmpdir(), 'parent-'));
    onTestFinished(() => rm(parent, { recursive: true }));
    await writeFile(join(parent, 'Chart.yaml'), 'apiVersion: v2\nname: platform\nversion: 1.0.0\n');
    await cp(CHART, join(parent, 'charts/consul-injector'), { recursive: true });
    const global = {
      ...MANAGED_ACLS,
      tls: { enabled: true, enableAutoEncrypt: true },
      gossipEncryption: { autoGenerate: true },
      storageClass: 'ssd',
      federation: 'of another product',
    };
    const render = async (ignoredGlobals: string[]) => {
      const values = { global, 'consul-injector': { acls: THREE_SERVERS, ignoredGlobals } };
      return parseObjects(await helm(['template', 'consul-injector', parent, '-nconsul-injector', '-f-'], values));
    };
    await expect(render([])).rejects.toThrow(/add "gossipEncryption.autoGenerate" to ignoredGlobals/);
    const honoured = await renderChart({ global: { ...MANAGED_ACLS, tls: { enabled: true } }, acls: THREE_SERVERS });
    expect(await render(['gossipEncryption.autoGenerate', 'tls.enableAutoEncrypt'])).toEqual(honoured.objects);
    expect(await render(['acls', 'tls', 'gossipEncryption'])).toEqual((await renderChart()).objects);
  });

  test("are named in the install's notes if they have no effect", async () => {
    const global = { datacenter: 'east', enabled: true, storageClass: 'ssd', tls: { logLevel: 'debug' } };
    const args = ['install', 'mesh', CHART, '--dry-run=client', '--values=-'];
    const notes = (await helm(args, { global, ignoredGlobals: ['storageClass'] })).split('have no effect:')[1];
    expect(notes.match(/(?<=^- ).*/gm)).toEqual(['global.datacenter', 'global.tls.logLevel']);
  });
});
