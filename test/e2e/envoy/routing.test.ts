import { deepStrictEqual } from 'node:assert';
import { beforeAll, describe } from 'vitest';
import { resource } from '../../support/config-entries.ts';
import { eventually } from '../../support/eventually.ts';
import { programPath } from '../../support/programs.ts';
import { allFrom, answersAt, CALLS, listeningOn, podOf, settledAnswersAt, untilHeld } from '../harness/answers.ts';
import { cluster, fileNamespace, test } from '../harness/fixtures.ts';
import { type MeshConsul, openConsul } from '../harness/mesh-consul.ts';
import { untilForm } from '../harness/stored-routes.ts';
import { PATIENCE } from '../harness/test-namespace.ts';
import { APP_PORT, account, deployment, service, UPSTREAM_URL } from '../harness/workloads.ts';

const ADMIN_PORT = 9090;
const ALL_FAILED = { failed: CALLS };

const namespace = await fileNamespace();
const clientName = namespace.unique('client');
let consul: MeshConsul;
let client: any;

const countAt = (host: string, from = client) => answersAt(namespace, from, host);
const settledAt = (host: string, from = client) => settledAnswersAt(namespace, from, host);

/** Gives a new name in Consul, with its account, that the client may call. */
async function callableName(prefix: string) {
  const name = namespace.unique(prefix);
  await namespace.apply(account(name));
  await consul.setIntention(clientName, name, 'allow');
  return name;
}

/** Applies the object as a user would, and gives the warnings. */
async function warningsOnApplying(object: object) {
  const command = `"$0" apply --namespace=${namespace.name} --filename=- 2>&1 >/dev/null`;
  return cluster.run(['sh', '-c', command, programPath('kubectl')], JSON.stringify(object));
}

const untilSharedBy = (host: string, podNames: string[]) =>
  eventually(async () => {
    deepStrictEqual(
      Object.keys(await countAt(host)).sort(),
      podNames.map((podName) => `${podName}:${APP_PORT}`),
    );
  }, PATIENCE);

beforeAll(async () => {
  consul = await openConsul(cluster);
  [client] = await Promise.all([
    namespace.startPod(clientName),
    callableName('to').then((name) => namespace.startPod(name)),
  ]);
});

describe.concurrent('calls by Service name', () => {
  test('to a second port reach it, in the same Service or in one of its own', async ({ expect }) => {
    const name = await callableName('search');
    const [http, admin] = [
      { name: 'http', port: 80, targetPort: APP_PORT },
      { name: 'admin', port: ADMIN_PORT },
    ];
    await namespace.apply(service('search', { ports: [http, admin] }));
    expect(await warningsOnApplying(podOf(name, 'search', { container: listeningOn(APP_PORT, ADMIN_PORT) }))).toBe('');
    expect(await settledAt(`search:${ADMIN_PORT}`)).toEqual(allFrom('search', ADMIN_PORT));
    expect(await settledAt('search')).toEqual(allFrom('search', APP_PORT));

    await namespace.apply(service('search', { ports: [http] }));
    expect(await warningsOnApplying(service('search-admin', { selector: { app: 'search' }, ports: [admin] }))).toBe('');
    expect(await settledAt(`search-admin:${ADMIN_PORT}`)).toEqual(allFrom('search', ADMIN_PORT));
    expect(await settledAt('search')).toEqual(allFrom('search', APP_PORT));
  });

  test('reach the pods that each Service of one name would choose with no mesh', async ({ expect }) => {
    const name = await callableName('reviews');
    const versions = ['reviews-v1', 'reviews-v2'];
    const selector = { role: 'reviews' };
    await namespace.apply(
      service(name, { selector }),
      service('sticky', { selector, sessionAffinity: 'ClientIP' }),
      service('local', { selector, internalTrafficPolicy: 'Local' }),
      ...versions.flatMap((version) => [service(version), podOf(name, version, { labels: selector })]),
    );
    for (const host of [name, 'local']) await untilSharedBy(host, versions);
    for (const version of versions) expect(await settledAt(version), version).toEqual(allFrom(version));
    expect(Object.values(await settledAt('sticky')), 'calls for each pod, with affinity').toEqual([CALLS]);
    // Every pod is on the one node, so only the route shows that kube-proxy picks among them.
    await untilForm(cluster, name, 'local', 'direct');
  });

  test('to a Service with no pods lead where its resolver says', async ({ expect }) => {
    const [oldName, name] = [await callableName('old-store'), await callableName('store')];
    const redirect = resource('ServiceResolver', oldName, { redirect: { service: name } });
    await namespace.apply(service(name), podOf(name, name), service(oldName), redirect);
    expect(await settledAt(oldName)).toEqual(allFrom(name));
    await namespace.kubectl('delete', 'serviceresolver', oldName);
    await eventually(async () => expect(await countAt(oldName)).toEqual(ALL_FAILED), PATIENCE);
  });

  test("to a StatefulSet's pod reach that very pod, while an intention allows it", async ({ expect }) => {
    const name = await callableName('queue');
    const { spec, ...rest } = deployment('queue', 2, { spec: { serviceAccountName: name } });
    const set = {
      ...rest,
      kind: 'StatefulSet',
      spec: { ...spec, serviceName: 'queue', podManagementPolicy: 'Parallel' },
    };
    await namespace.apply(service('queue', { clusterIP: 'None', ports: [{ port: APP_PORT }] }), set);
    for (const podName of ['queue-0', 'queue-1']) {
      expect(await settledAt(`${podName}.queue:${APP_PORT}`)).toEqual(allFrom(podName));
    }
    const { status } = await namespace.getPod('queue-0');
    await expect(cluster.get(`http://${status.podIP}:${APP_PORT}/`), 'without mTLS').rejects.toThrow(
      /ECONNRESET|hang up/,
    );
    await consul.setIntention(clientName, name, 'deny');
    await eventually(async () => expect(await countAt(`queue-0.queue:${APP_PORT}`)).toEqual(ALL_FAILED), PATIENCE);
  });

  test('fail for a listed upstream, as apply says, and arrive from a pod that does not list it', async ({ expect }) => {
    const name = await callableName('listed');
    await namespace.apply(service('listed'), podOf(name, 'listed'));
    const warnings = await warningsOnApplying(podOf(clientName, 'lister', { upstream: name }));
    expect(warnings).toContain('only local port 1234 reaches it and calls to its Service fail');
    const lister = await namespace.untilReady('lister');
    expect(await settledAt(new URL(UPSTREAM_URL).host, lister)).toEqual(allFrom('listed'));
    expect(await settledAt('listed')).toEqual(allFrom('listed'));
    expect(await countAt('listed', lister)).toEqual(ALL_FAILED);
  });

  test("reach an app that listens only on its pod's address, once it is annotated", async ({ expect }) => {
    const name = await callableName('bound');
    const container = {
      command: ['app', 'serve', `${APP_PORT}`, '$(POD_IP)'],
      env: [{ name: 'POD_IP', valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } }],
    };
    await namespace.apply(service('bound'), podOf(name, 'bound', { container }));
    await namespace.untilReady('bound');
    expect(await countAt('bound')).toEqual(ALL_FAILED);
    await namespace.kubectl('annotate', 'pod/bound', 'consul-injector/app-address=pod');
    expect(await settledAt('bound')).toEqual(allFrom('bound'));
  });

  test('are shared with a canary, and never reach the wrong side of a blue-green pair', async ({ expect }) => {
    const name = await callableName('shop');
    const side = (track: string) => service(name, { selector: { track } });
    await namespace.apply(side('blue'), service('preview', { selector: { track: 'green' } }));
    const tracks = { blue: 'blue', canary: 'blue', green: 'green' };
    await namespace.apply(
      ...Object.entries(tracks).map(([podName, track]) => podOf(name, podName, { labels: { track } })),
    );
    await Promise.all([namespace.untilReady('blue'), namespace.untilReady('canary'), untilHeld(namespace, 'green')]);
    const shared = async () => {
      const counts = await settledAt(name);
      expect(Object.keys(counts).sort()).toEqual([`blue:${APP_PORT}`, `canary:${APP_PORT}`]);
      // Each of Envoy's two workers takes turns on its own.
      expect(counts[`canary:${APP_PORT}`]).toBeGreaterThanOrEqual(CALLS / 2 - 2);
    };
    await eventually(shared, PATIENCE);

    expect(await settledAt('preview')).toEqual(allFrom('green'));
    const previewLoad = await namespace.startLoad(client, 'http://preview/');
    const liveLoad = await namespace.startLoad(client, `http://${name}/`);
    try {
      await eventually(() => expect(liveLoad.answeredBy.length).toBeGreaterThan(CALLS), PATIENCE);
      await namespace.kubectl('delete', 'service', name);
      await eventually(() => expect(liveLoad.failures).not.toEqual([]), PATIENCE);
      await namespace.apply(side('blue'));
      await eventually(shared, PATIENCE);
      expect(new Set(liveLoad.answeredBy)).toEqual(new Set(['blue', 'canary']));

      await namespace.apply(side('green'));
      await eventually(async () => expect(await countAt(name)).toEqual(allFrom('green')), PATIENCE);
      await namespace.apply(side('blue'));
      await eventually(shared, PATIENCE);
    } finally {
      await Promise.all([previewLoad.stop(), liveLoad.stop()]);
    }
    expect([new Set(previewLoad.answeredBy), previewLoad.failures]).toEqual([new Set(['green']), []]);
  });

  test.for([0, 1, 2, 3])(
    'follow a Service that turns from a name with %i config entries to another',
    async (count, { expect }) => {
      const [from, to] = [await callableName(`from-${count}`), namespace.unique('to')];
      const entries = [
        { Kind: 'service-defaults', Protocol: 'http' },
        { Kind: 'service-resolver', ConnectTimeout: '20s' },
        { Kind: 'service-router' },
      ];
      for (const entry of entries.slice(0, count)) await consul.ok('PUT', '/v1/config', { ...entry, Name: from });
      const turning = `turning-${count}`;
      await namespace.apply(service(from), service(turning, { selector: { app: from } }), podOf(from, from));
      // As the name's second address, it reaches the caller on an address entry.
      expect(await settledAt(turning)).toEqual(allFrom(from));
      await namespace.apply(service(turning, { selector: { app: to } }));
      await eventually(async () => expect(await countAt(turning)).toEqual(allFrom(to)), PATIENCE);
    },
  );
});
