import { execFile } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { mkdtemp, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, type TestContext, test } from 'vitest';
import { KubeClient } from '../../../src/kube/client.ts';
import { kubeconfigAccess } from '../../../src/kube/cluster-access.ts';
import { systemClock as clock } from '../../../src/runtime/clock.ts';
import { rotateCa } from '../../../src/servers/ca-rotation.ts';
import { findServerSet } from '../../../src/servers/server-set.ts';
import { certificatesIn } from '../../../src/tls/key-pair.ts';
import { collectionOf, commandLineOf, renderChart } from '../../support/chart.ts';
import { runCli, startCli } from '../../support/cli.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { eventually } from '../../support/eventually.ts';
import { programPath } from '../../support/programs.ts';

const run = promisify(execFile);
const SECRETS = ['ca-cert', 'ca-key', 'server-cert', 'gossip-encryption-key'];
const OWN_CA = { caCert: { secretName: 'own', secretKey: 'pem' }, caKey: { secretName: 'own', secretKey: 'key' } };
let cp: ControlPlane;

beforeAll(async () => {
  cp = await startControlPlane();
});

afterAll(() => cp?.stop());

/** A namespace in which the keeper runs with the arguments and the rights that the chart gives it. */
async function prepare({ onTestFinished }: TestContext, tls: object = {}) {
  const namespace = await cp.createNamespace();
  const path = `/api/v1/namespaces/${namespace}/secrets`;
  const global = { name: 'c', tls: { enabled: true, ...tls }, gossipEncryption: { autoGenerate: true } };
  const { find } = await renderChart({ global, server: { enabled: true } }, { namespace });
  for (const kind of ['ServiceAccount', 'Role', 'RoleBinding']) {
    await cp.ok('POST', collectionOf(find(kind, 'c-secret-keeper')), find(kind, 'c-secret-keeper'));
  }
  const kubeconfig = await cp.kubeconfigFor(namespace, 'c-secret-keeper');
  const { args } = commandLineOf(find('Deployment', 'c-secret-keeper').spec.template.spec.containers[0]);

  async function read(name: string): Promise<Record<string, string>> {
    const { data = {} } = await cp.ok('GET', `${path}/${name}`);
    return Object.fromEntries(Object.entries<string>(data).map(([key, value]) => [key, atob(value)]));
  }
  async function start(...more: string[]) {
    const place = [`--kubeconfig=${kubeconfig}`, `--namespace=${namespace}`, '--ops-listen=127.0.0.1:0'];
    const keeper = startCli([...args, ...place, ...more]);
    onTestFinished(() => keeper.stop());
    const ops = await eventually(() => /"ops":"([^"]+)"/.exec(keeper.output.stdout)[1]);
    const untilSays = (wanted: RegExp) =>
      eventually(async () => expect(await (await fetch(new URL('/readyz', ops))).text()).toMatch(wanted));
    return { ...keeper, untilSays, untilReady: () => untilSays(/^ok/) };
  }
  return {
    namespace,
    serverSet: find('StatefulSet'),
    start,
    read,
    readAll: () => Promise.all(SECRETS.map((name) => read(`c-${name}`))),
    create: (name: string, stringData: object) => cp.ok('POST', path, { metadata: { name }, stringData }),
    remove: (name: string) => cp.ok('DELETE', `${path}/${name}`),
    certificate: async () => new X509Certificate((await read('c-server-cert'))['tls.crt']),
  };
}

/** Has OpenSSL judge the certificate as a server's and as a client's. */
async function verify(certificate: X509Certificate, ca: string, host: string) {
  const cwd = await mkdtemp(join(cp.dir, 'verify-'));
  await writeFile(join(cwd, 'ca.pem'), ca);
  await writeFile(join(cwd, 'server.pem'), certificate.toString());
  for (const purpose of ['sslserver', 'sslclient']) {
    const checks = ['-purpose', purpose, '-verify_hostname', host];
    expect((await run('openssl', ['verify', '-CAfile', 'ca.pem', ...checks, 'server.pem'], { cwd })).stdout).toMatch(
      'OK',
    );
  }
}

async function opensslCa(...keyOptions: string[]) {
  const cwd = await mkdtemp(join(cp.dir, 'ca-'));
  const files = ['-keyout', 'key', '-out', 'pem'];
  await run('openssl', ['req', '-x509', '-nodes', '-subj', '/CN=own', '-newkey', ...keyOptions, ...files], { cwd });
  return { pem: await readFile(join(cwd, 'pem'), 'utf8'), key: await readFile(join(cwd, 'key'), 'utf8') };
}

describe.concurrent('keep-secrets', () => {
  test('makes each Secret once, even twice at a time, and changes none when it starts again', async (context) => {
    const { namespace, start, readAll, certificate } = await prepare(context, { serverAdditionalIPSANs: ['::1'] });
    const keepers = await Promise.all([start(), start()]);
    for (const keeper of keepers) await keeper.untilReady();
    const made = await readAll();
    const [ca, , , gossip] = made;
    expect(Object.keys(ca)).toEqual(['tls.crt']);
    expect(Buffer.from(gossip.key, 'base64')).toHaveLength(32);
    for (const host of ['server.dc1.consul', `c-server.${namespace}.svc`, `c-server-2.c-server.${namespace}.svc`]) {
      await verify(await certificate(), ca['tls.crt'], host);
    }
    expect((await certificate()).checkIP('::1')).toBeDefined();

    const logs = (await Promise.all(keepers.map((keeper) => keeper.stop()))).map(({ stdout }) => stdout).join('');
    expect(logs.match(/made the (servers' CA|gossip key)/g)).toHaveLength(2);
    expect(logs).not.toContain(gossip.key);
    await (await start()).untilReady();
    expect(await readAll()).toEqual(made);
  });

  test('renews the certificate before it ends, and issues it again for a new name', async (context) => {
    const { start, read, certificate } = await prepare(context);
    const keeper = await start('--cert-lifetime=18s');
    await keeper.untilReady();
    const [first, ca] = [await certificate(), await read('c-ca-cert')];
    await eventually(async () => expect((await certificate()).serialNumber).not.toBe(first.serialNumber), {
      timeout: 60_000,
    });
    const renewedAt = Date.parse((await certificate()).validTo) - 18_000;
    expect(renewedAt).toBeLessThan(Date.parse(first.validTo));
    await keeper.stop();

    const lasting = await start();
    await lasting.untilReady();
    await lasting.stop();
    await (await start('--server-host=consul.example.com')).untilReady();
    await verify(await certificate(), ca['tls.crt'], 'consul.example.com');
  });

  test("takes over a CA of Consul's own making, as consul-k8s leaves it", async (context) => {
    const { start, create, read, certificate } = await prepare(context);
    const cwd = await mkdtemp(join(cp.dir, 'ca-'));
    await run(programPath('consul'), ['tls', 'ca', 'create'], { cwd });
    const [cert, key] = await Promise.all(
      ['', '-key'].map((end) => readFile(join(cwd, `consul-agent-ca${end}.pem`), 'utf8')),
    );
    await create('c-ca-cert', { 'tls.crt': cert });
    await create('c-ca-key', { 'tls.key': key });
    await create('c-gossip-encryption-key', { key: 'theirs' });
    await (await start()).untilReady();
    await verify(await certificate(), cert, 'server.dc1.consul');
    expect(await Promise.all(['c-ca-cert', 'c-ca-key', 'c-gossip-encryption-key'].map(read))).toEqual([
      { 'tls.crt': cert },
      { 'tls.key': key },
      { key: 'theirs' },
    ]);
  });

  test.for([['rsa:2048'], ['ec', '-pkeyopt', 'ec_paramgen_curve:P-384']])(
    "signs with a CA of the user's: %s",
    async (keyOptions, context) => {
      const { start, create, certificate } = await prepare(context, OWN_CA);
      const keeper = await start();
      await keeper.untilSays(/key key of Secret .*\/own does not hold the private key.*Check global.tls.caCert/);
      const ca = await opensslCa(...keyOptions);
      await create('own', ca);
      await keeper.untilReady();
      await verify(await certificate(), ca.pem, 'server.dc1.consul');
    },
  );

  test('names a kind of key that it cannot sign with', async (context) => {
    const { start, create } = await prepare(context, OWN_CA);
    await create('own', await opensslCa('ed25519'));
    await (await start()).untilSays(/its key is ed25519; use RSA, or ECDSA/);
  });

  test('puts back a deleted bundle, but never replaces a lost CA that pods trust', async (context) => {
    const { start, read, remove } = await prepare(context);
    const keeper = await start();
    await keeper.untilReady();
    const [ca, certificate] = [await read('c-ca-cert'), await read('c-server-cert')];
    await remove('c-ca-cert');
    await eventually(async () => expect(await read('c-ca-cert')).toEqual(ca));

    await remove('c-ca-key');
    await remove('c-ca-cert');
    await keeper.stop();
    await (await start()).untilSays(/cannot be issued.*Restore them/);
    await expect(read('c-ca-key')).rejects.toThrow(/not found/);
    expect(await read('c-server-cert')).toEqual(certificate);
  });

  test.for([true, false])('never replaces a gossip key that volumes have, with TLS %s', async (enabled, context) => {
    const { namespace, serverSet, start, read, create, remove } = await prepare(context, { enabled });
    const claims = `/api/v1/namespaces/${namespace}/persistentvolumeclaims`;
    const [{ metadata, spec }] = serverSet.spec.volumeClaimTemplates;
    const name = `${metadata.name}-${serverSet.metadata.name}-0`;
    const untilMarked = () =>
      eventually(async () =>
        expect((await cp.ok('GET', `${claims}/${name}`)).metadata.annotations).toHaveProperty([
          'consul-injector/has-gossip-key',
        ]),
      );
    // A first install has its claims before its key, and may have been cut off after making an empty Secret.
    await cp.ok('POST', claims, { metadata: { name }, spec });
    await create('c-gossip-encryption-key', {});
    const keeper = await start();
    await keeper.untilReady();
    const key = await read('c-gossip-encryption-key');

    await remove('c-gossip-encryption-key');
    await keeper.untilSays(new RegExp(`gossip key is lost.*${name}. Restore`));
    await expect(read('c-gossip-encryption-key')).rejects.toThrow(/not found/);
    await create('c-gossip-encryption-key', key);
    await keeper.untilReady();

    const removeClaim = async () => {
      await cp.ok('PATCH', `${claims}/${name}`, { metadata: { finalizers: null } });
      await cp.ok('DELETE', `${claims}/${name}`);
    };
    await removeClaim();
    await cp.ok('POST', claims, { metadata: { name }, spec });
    await untilMarked();

    await remove('c-gossip-encryption-key');
    await removeClaim();
    await eventually(async () => expect(await read('c-gossip-encryption-key')).toEqual({ key: expect.any(String) }));
  });

  test.for([
    [[], /nothing to keep/],
    [['--server-cert-secret=cert', '--kubeconfig=KUBECONFIG'], /also needs --ca-cert-secret/],
  ] as const)('refuses %j', async ([args, message]) => {
    const result = await runCli(['keep-secrets', ...args.map((arg) => arg.replace('KUBECONFIG', cp.kubeconfig))]);
    expect(result).toMatchObject({ status: 2, stderr: expect.stringMatching(message) });
  });
});

// No server runs here, so these stand for one that loads each certificate at once. The end-to-end test has real ones.
describe.concurrent('a change of the CA', () => {
  async function prepareRotation(context: TestContext, tls?: object) {
    const place = await prepare(context, tls);
    await cp.ok('POST', collectionOf(place.serverSet), place.serverSet);
    const kube = new KubeClient(await kubeconfigAccess([cp.kubeconfig], { env: {}, attended: false }), clock);
    const servers = await findServerSet(kube, [`https://c-server.${place.namespace}.svc:8501`], context.signal);
    const observers = {
      podsLackingACa: async () => [],
      servedSince: async () => [Date.parse((await place.certificate()).validFrom)],
      refreshVolumes: async () => {},
    };
    const rotate = (changed = {}) =>
      rotateCa({ kube, clock, servers, say: () => {}, ...observers, ...changed }, context.signal);
    return { ...place, rotate, trusted: async () => certificatesIn((await place.read('c-ca-cert'))['tls.crt']) };
  }

  test('replaces a CA whose key is lost', async (context) => {
    const { start, remove, rotate, trusted, certificate } = await prepareRotation(context);
    const keeper = await start();
    await keeper.untilReady();
    await remove('c-ca-key');
    await keeper.untilSays(/rotate ca/);

    await rotate();
    const [, next] = await trusted();
    await rotate();
    expect(await trusted()).toEqual([next]);
    await verify(await certificate(), next, 'server.dc1.consul');
  });

  test('waits for client agents to restart, and goes on after a run that was cut off', async (context) => {
    const { namespace, start, rotate, trusted, read } = await prepareRotation(context);
    const pods = `/api/v1/namespaces/${namespace}/pods`;
    const metadata = { name: 'c-client-a', labels: { component: 'client' } };
    await cp.ok('POST', pods, { metadata, spec: { containers: [{ name: 'consul', image: 'consul' }] } });
    await (await start()).untilReady();
    await rotate();
    const [old, next] = await trusted();
    await expect(rotate()).rejects.toThrow(`do not trust the new CA yet: ${namespace}/c-client-a.`);
    await cp.ok('DELETE', `${pods}/c-client-a`);

    const cutOffAfterSwitch = async () => {
      if ((await read('c-ca-key'))['tls.crt'] === next) throw new Error('cut off');
    };
    await expect(rotate({ refreshVolumes: cutOffAfterSwitch })).rejects.toThrow('cut off');
    expect(await trusted()).toEqual([old, next]);
    await rotate();
    expect(await trusted()).toEqual([next]);
    expect(Object.keys(await read('c-ca-key'))).toEqual(['tls.crt', 'tls.key']);
  });

  test("leaves a CA of the user's alone", async (context) => {
    const { rotate } = await prepareRotation(context, OWN_CA);
    await expect(rotate()).rejects.toThrow(/did not make the CA/);
  });
});
