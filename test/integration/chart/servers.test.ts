import { execFile } from 'node:child_process';
import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { commandLineOf, renderChart } from '../../support/chart.ts';
import { consulVersion } from '../../support/consul.ts';
import { programPath } from '../../support/programs.ts';
import { VARIANTS } from './variants.ts';

const run = promisify(execFile);
const isCurrentConsul = (await consulVersion()).atLeast(1, 17);
const SERVERS = { enabled: true, replicas: 3 };
const EXTERNAL = { enabled: true, hosts: ['consul.example.com', '2001:db8::1'] };
const ACLS = { manageSystemACLs: true };

const render = (values: object) => renderChart(values, { release: 'mesh', namespace: 'ops' });
const podOf = (workload) => workload.spec.template.spec;
const commandOf = (workload) => commandLineOf(podOf(workload).containers[0]);
const configOf = ({ find }) =>
  JSON.parse(find('ConfigMap', find('StatefulSet').metadata.name + '-agent').data['server.json']);

const SERF_SNAPSHOT = 'data/serf/local.snapshot';

/** Runs the second server's init container in a new folder, on the volume of one that has run. Gives that folder. */
async function configure(find, gossipKey: string, onTestFinished) {
  const root = await mkdtemp(join(tmpdir(), 'server-'));
  onTestFinished(() => rm(root, { recursive: true }));
  for (const folder of ['config', 'generated', 'gossip', 'data', 'data/serf']) await mkdir(join(root, folder));
  const { name } = find('StatefulSet').metadata;
  const members = [`${name}-0 10.0.0.1:8301`, 'node-a 10.0.0.2:8301', 'node-b [fd00::3]:8301', 'gone 10.0.0.4:8301'];
  await writeFile(
    join(root, SERF_SNAPSHOT),
    `${members.map((member) => `alive: ${member}\n`).join('')}not-alive: gone\nclock: 4\n`,
  );
  for (const [file, text] of Object.entries<string>(find('ConfigMap', `${name}-agent`).data)) {
    await writeFile(join(root, 'config', file), text);
  }
  await writeFile(join(root, 'gossip/key'), gossipKey);
  const [program, ...args] = podOf(find('StatefulSet')).initContainers[0].command;
  const PATH = `${dirname(programPath('consul'))}:${process.env.PATH}`;
  const env = { PATH, POD_NAME: `${name}-1`, POD_IP: '127.0.0.2', HOST_IP: '127.0.0.3' };
  await run(
    program,
    args.map((arg) => arg.replace('/consul', root)),
    { env },
  );
  return root;
}

describe.concurrent("the chart's servers", () => {
  test("have consul-k8s's names, selector and claim, none of which can change", async () => {
    const { find } = await render({ server: SERVERS });
    expect(find('StatefulSet', 'mesh-consul-server').spec).toMatchObject({
      serviceName: 'mesh-consul-server',
      podManagementPolicy: 'Parallel',
      volumeClaimTemplates: [
        { metadata: { name: 'data-ops' }, spec: { resources: { requests: { storage: '10Gi' } } } },
      ],
    });
    expect(find('StatefulSet').spec.selector).toEqual({
      matchLabels: { app: 'consul', chart: 'consul-helm', release: 'mesh', component: 'server', hasDNS: 'true' },
    });
    expect(find('StatefulSet').spec.persistentVolumeClaimRetentionPolicy).toBeUndefined();
  });

  test('are named by global.name, also in a release that has fullnameOverride', async () => {
    const { find } = await render({ fullnameOverride: 'ours', global: { name: 'theirs' }, server: SERVERS });
    expect(find('StatefulSet').metadata.name).toBe('theirs-server');
    expect(find('Deployment', 'ours')).toBeDefined();
  });

  test('keep apart by the label of the release that they were adopted from', async () => {
    const { find } = await render({ global: { releaseLabel: 'old' }, server: SERVERS });
    const { affinity } = podOf(find('StatefulSet', 'old-consul-server'));
    const [{ labelSelector }] = affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution;
    expect(labelSelector.matchLabels).toEqual({ app: 'consul', release: 'old', component: 'server' });
  });

  test('are not restarted by an upgrade of the injector, but are by a change of their configuration', async () => {
    const values = VARIANTS.servers;
    const [before, upgraded, configured] = await Promise.all(
      [
        values,
        { ...values, image: { tag: 'next' } },
        { ...values, server: { ...SERVERS, extraConfig: '{"log_json": true}' } },
      ].map(async (each) => (await render(each)).find('StatefulSet').spec.template),
    );
    expect(upgraded).toEqual(before);
    expect(configured).not.toEqual(before);
  });

  test('hold quick elections, unless their CPU is limited', async () => {
    expect(configOf(await render({ server: SERVERS })).performance).toEqual({ raft_multiplier: 1 });
    for (const resources of [{ limits: { cpu: '100m' } }, 'limits:\n  cpu: 100m\n']) {
      expect(configOf(await render({ server: { ...SERVERS, resources } }))).not.toHaveProperty('performance');
    }
  });

  test('are not restarted by a change of their number', async () => {
    const [one, five] = await Promise.all([1, 5].map((replicas) => render({ server: { enabled: true, replicas } })));
    expect(five.find('StatefulSet').spec.template).toEqual(one.find('StatefulSet').spec.template);
  });

  test.each([
    [1, 0],
    [3, 1],
    [5, 1],
  ])('of %i may lose %i to a drain', async (replicas, maxUnavailable) => {
    const { find } = await render({ server: { enabled: true, replicas } });
    expect(find('PodDisruptionBudget', 'mesh-consul-server').spec).toMatchObject({ maxUnavailable });
  });

  test('get TLS and ACLs from global, as do the injector and the ACL Job', async () => {
    const chart = await render({ global: { domain: 'mesh', tls: { enabled: true }, acls: ACLS }, server: SERVERS });
    expect(configOf(chart)).toMatchObject({
      acl: { enabled: true, default_policy: 'deny' },
      ports: { http: -1, grpc: -1 },
      tls: {
        defaults: { verify_outgoing: true },
        internal_rpc: { verify_incoming: true, verify_server_hostname: true },
      },
    });
    const injector = chart.find('Deployment', 'mesh-consul-injector');
    expect(commandOf(injector).args).toContain('--consul-domain=mesh');
    for (const workload of [injector, chart.find('Job')]) {
      expect(commandOf(workload).env.CONSUL_INJECTOR_CONSUL_ADDRESS).toBe('https://mesh-consul-server.ops.svc:8501');
      expect(JSON.stringify(podOf(workload).volumes)).toContain('"mesh-consul-ca-cert"');
    }
    expect(commandOf(chart.find('Job')).args).toEqual(
      expect.arrayContaining(['--expect-servers=3', '--bootstrap-secret=mesh-consul-bootstrap-acl-token']),
    );
    expect(chart.find('CronJob').spec.schedule).toBe('@hourly');
    const naming = chart.objects.filter((object) => JSON.stringify(object).includes('mesh-consul-ca-key'));
    expect(new Set(naming.map(({ metadata }) => metadata.name))).toEqual(new Set(['mesh-consul-secret-keeper']));
  });

  test('follow the values that turn something off', async () => {
    const global = { tls: { enabled: true, verify: false, httpsOnly: false } };
    const config = configOf(await render({ global, server: { ...SERVERS, connect: false }, ui: { enabled: false } }));
    expect(config).toMatchObject({
      ports: { http: 8500, https: 8501 },
      tls: { internal_rpc: { verify_incoming: false } },
      connect: { enabled: false },
    });
    expect(config.ui_config).toBeUndefined();
  });

  test.each([
    [{}, ['/v1/agent/connect/ca/leaf']],
    [
      { server: { ...SERVERS, extraConfig: '{"http_config": {"block_endpoints": ["/v1/kv"]}}' } },
      ['/v1/agent/connect/ca/leaf'],
    ],
    [{ server: { ...SERVERS, extraConfig: '{"http_config": {"block_endpoints": []}}' } }, undefined],
    [{ proxy: { kind: 'builtin' } }, undefined],
  ])("hand out services' keys over HTTP only where that is needed: %j", async (values, blocked) => {
    expect(configOf(await render({ server: SERVERS, ...values })).http_config?.block_endpoints).toEqual(blocked);
  });

  test("keep services' keys from HTTP in development too, and restart no running server for that", async () => {
    const values = { devConsul: { enabled: true } };
    const rendered = await Promise.all([values, { ...values, proxy: { kind: 'builtin' } }].map((each) => render(each)));
    const configs = rendered.map(
      ({ find }) => find('ConfigMap', find('StatefulSet').metadata.name).data['server.json'],
    );
    expect(configs.map((text) => JSON.parse(text).http_config)).toEqual([
      { block_endpoints: ['/v1/agent/connect/ca/leaf'] },
      undefined,
    ]);
    const [blocking, open] = rendered.map(({ find }) => find('StatefulSet'));
    expect(blocking.spec.template).toEqual(open.spec.template);
  });

  test("need no keeper when the Secrets are the user's", async () => {
    const global = { tls: { enabled: true, caCert: { secretName: 'ca' } }, gossipEncryption: { secretName: 'gossip' } };
    const { text, find } = await render({ global, server: { ...SERVERS, serverCert: { secretName: 'cert' } } });
    expect(text).not.toContain('secret-keeper');
    expect(commandOf(find('Deployment')).env.CONSUL_INJECTOR_CONSUL_TLS_SERVER_NAME).toBe('server.dc1.consul');
  });

  test.skipIf(!isCurrentConsul).for(['servers', 'servers with everything set'])(
    'write a configuration that Consul accepts, with no server among its own peers: %s',
    async (variant, { onTestFinished }) => {
      const { find } = await render(VARIANTS[variant]);
      const root = await configure(find, `${Buffer.alloc(32, 0xff).toString('base64')}\n`, onTestFinished);

      const peers = await readFile(join(root, 'generated/peers.hcl'), 'utf8');
      expect(peers.match(/-server-\d/g)).toEqual(['-server-0', '-server-2']);
      expect(await readFile(join(root, 'generated/extra.json'), 'utf8')).not.toMatch(/HOST_IP|HOSTNAME/);
      await writeFile(join(root, 'here.json'), JSON.stringify({ bind_addr: '127.0.0.1', data_dir: root }));
      const sources = ['config/server.json', 'generated', 'here.json'].map((source) => join(root, source));
      expect((await run(programPath('consul'), ['validate', ...sources])).stdout).toContain('Configuration is valid');
    },
  );

  test('join nobody before they have started, and then also the client agents that they knew', async (context) => {
    const rendered = await render({ server: SERVERS });
    const root = await configure(rendered.find, '', context.onTestFinished);
    expect(configOf(rendered)).not.toHaveProperty('rejoin_after_leave');
    expect(await readFile(join(root, SERF_SNAPSHOT), 'utf8')).toMatch(/\nleave\n$/);
    const remembered = await readFile(join(root, 'generated/remembered-agents.hcl'), 'utf8');
    expect(remembered.match(/"[^"]*"/g).sort()).toEqual(['"10.0.0.2:8301"', '"[fd00::3]:8301"']);
  });

  test('take any number of proxies, if their Consul has that setting', async ({ onTestFinished }) => {
    const root = await configure((await render({ server: SERVERS })).find, '', onTestFinished);
    const hasSetting = (await consulVersion()).atLeast(1, 22);
    expect((await readdir(join(root, 'generated'))).includes('balancing.hcl')).toBe(hasSetting);
  });

  test.for(['', '\n'])('do not start with the empty gossip key %j', async (key, { onTestFinished }) => {
    const { find } = await render({ global: { gossipEncryption: { secretName: 'gossip' } }, server: SERVERS });
    await expect(configure(find, key, onTestFinished)).rejects.toMatchObject({
      stderr: expect.stringContaining('holds an empty key'),
    });
  });

  test("are not started by the first release's values", async () => {
    const released = parse(await readFile('test/support/released-values.yaml', 'utf8'));
    const global = { enabled: true, tls: { enabled: true }, acls: ACLS };
    const { find, text } = await render({ ...released, global, acls: { init: { expectServers: 3 } } });
    expect(find('StatefulSet')).toBeUndefined();
    expect(text).toContain('https://consul-server.consul.svc:8501');
  });
});

describe.concurrent('externalServers', () => {
  test('gives the address, ports and CA, and the ACL Job leaves the servers their tokens', async () => {
    const more = { httpsPort: 443, grpcPort: 8503, tlsServerName: 'server.dc1.consul', skipServerWatch: true };
    const { find } = await render({
      global: { tls: { enabled: true, caCert: { secretName: 'ca' } }, acls: ACLS },
      externalServers: { ...EXTERNAL, ...more, k8sAuthMethodHost: 'https://api.example.com' },
    });
    expect(find('StatefulSet')).toBeUndefined();
    expect(commandOf(find('Deployment'))).toMatchObject({
      args: expect.arrayContaining(['--consul-grpc-port=8503', '--skip-server-watch']),
      env: {
        CONSUL_INJECTOR_CONSUL_ADDRESS: 'https://consul.example.com:443,https://[2001:db8::1]:443',
        CONSUL_INJECTOR_CONSUL_TLS_SERVER_NAME: 'server.dc1.consul',
        CONSUL_INJECTOR_CONSUL_CA_FILE: '/secrets/consul-ca/value',
      },
    });
    expect(commandOf(find('Job')).args).toEqual(
      expect.arrayContaining(['--server-tokens=false', '--auth-method-host=https://api.example.com']),
    );
  });

  test("with the system's roots, gives no CA", async () => {
    const { text } = await render({
      global: { tls: { enabled: true } },
      externalServers: { ...EXTERNAL, useSystemRoots: true },
    });
    expect(text).toContain('https://consul.example.com:8501');
    expect(text).not.toContain('CONSUL_CA_FILE');
  });
});

test.concurrent.each([
  [{ server: SERVERS, devConsul: { enabled: true } }, /server.enabled and devConsul.enabled each say where/],
  [{ server: SERVERS, externalServers: EXTERNAL }, /server.enabled and externalServers.enabled each say where/],
  [{ server: SERVERS, consul: { addresses: ['http://elsewhere:8500'] } }, /and consul.addresses each say where/],
  [{ server: { ...SERVERS, bootstrapExpect: 1 } }, /could form two clusters/],
  [{ server: { ...SERVERS, extraConfig: '{"a": 1,}' } }, /extraConfig is not a JSON object/],
  [{ server: { ...SERVERS, extraConfig: '{"acl": {"tokens": {"agent_recovery": "x"}}}' } }, /makes its own/],
  [{ server: { ...SERVERS, annotations: 'a: [' } }, /not valid YAML/],
  [{ server: SERVERS, global: { name: 'c'.repeat(46) } }, /longer than 52/],
  [{ server: SERVERS, global: { gossipEncryption: { autoGenerate: true, secretName: 'a' } } }, /remove one of them/],
  [{ server: SERVERS, global: { tls: { enabled: true, caCert: { secretName: 'ca' } } } }, /set both/],
  [{ server: { ...SERVERS, serverCert: { secretName: 'a' } }, global: { tls: { enabled: true } } }, /name its CA/],
  [{ externalServers: { enabled: true } }, /hosts is empty/],
  [{ externalServers: { enabled: true, hosts: ['exec=discover'] } }, /no command is run/],
  [{ externalServers: EXTERNAL, global: { tls: { enabled: true } } }, /needs the servers' CA/],
])('%j is refused, with the remedy', async (values, message) => {
  await expect(render(values)).rejects.toThrow(message);
});
