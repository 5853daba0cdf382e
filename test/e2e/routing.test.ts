// With Envoy the caller dials Services by name. With the builtin proxy it lists the same names as upstreams.
import { beforeAll, describe } from 'vitest';
import { eventually } from '../support/eventually.ts';
import { APP_IMAGE } from './harness/addresses.ts';
import { allFrom, answersAt, listeningOn, podOf, settledAnswersAt, untilHeld } from './harness/answers.ts';
import { cluster, fileNamespace, test } from './harness/fixtures.ts';
import { openConsul } from './harness/mesh-consul.ts';
import { proxyKind } from './harness/test-images.ts';
import { PATIENCE } from './harness/test-namespace.ts';
import { APP_PORT, account, job, service } from './harness/workloads.ts';

const METRICS_PORT = 9090;
const SIDECAR_PORT = 8443;

const [namespace, staging] = [await fileNamespace(), await fileNamespace()];
const [wiki, files, clientName] = ['wiki', 'files', 'client'].map(namespace.unique);
const callsByName = proxyKind() === 'dataplane';
const hosts = callsByName ? { site: 'site', files: 'files' } : { site: '127.0.0.1:1234', files: '127.0.0.1:1235' };

let client: any;
const settledAt = (host: string) => settledAnswersAt(namespace, client, host);

/** Runs the migration, which never ends, with the site's labels and no port. */
function migration() {
  const container = { command: ['sh', '-c', 'trap exit TERM; sleep inf & wait'], ports: [] };
  const object = job('migrate', { container, spec: { serviceAccountName: wiki } });
  Object.assign(object.spec.template.metadata.labels, { role: 'site' });
  return object;
}

function filesBehindSidecar() {
  const front = {
    name: 'front',
    image: APP_IMAGE,
    restartPolicy: 'Always',
    args: ['app', 'serve', `${SIDECAR_PORT}`],
    ports: [{ name: 'web', containerPort: SIDECAR_PORT }],
  };
  return podOf(files, 'files', { container: { ports: [] }, spec: { initContainers: [front] } });
}

beforeAll(async () => {
  const consul = await openConsul(cluster);
  for (const name of [wiki, files]) await consul.setIntention(clientName, name, 'allow');
  const site = [
    account(wiki),
    service('site', { selector: { role: 'site' } }),
    podOf(wiki, 'site', { labels: { role: 'site' }, container: listeningOn(METRICS_PORT, APP_PORT) }),
  ];
  await namespace.apply(...site, service('editor'), podOf(wiki, 'editor'), migration());
  await namespace.apply(
    account(files),
    service('files', { ports: [{ port: 80, targetPort: 'web' }] }),
    filesBehindSidecar(),
  );
  const upstreams = { 'consul.hashicorp.com/connect-service-upstreams': `${wiki}:1234,${files}:1235` };
  client = await namespace.startPod(clientName, { annotations: callsByName ? {} : upstreams });
  await Promise.all(['site', 'files'].map(namespace.untilReady));
});

describe.concurrent('every call to a Service reaches its own pod', () => {
  test('although another workload shares the service account', async ({ expect }) => {
    expect(await untilHeld(namespace, 'editor')).toBe('NotSelected');
    expect(await settledAt(hosts.site)).toEqual(allFrom('site'));
  });

  // The builtin proxy calls only names, and the name is the site's.
  test.skipIf(!callsByName)('although it is that other workload', async ({ expect }) => {
    expect(await settledAt('editor')).toEqual(allFrom('editor'));
  });

  test('although another namespace has the same manifests', async ({ expect }) => {
    const staged = [
      account(wiki),
      service('site', { selector: { role: 'site' } }),
      podOf(wiki, 'staged-site', { labels: { role: 'site' } }),
    ];
    await expect(staging.apply(...staged)).rejects.toThrow(`belongs to namespace ${namespace.name}`);
    expect(await settledAt(hosts.site)).toEqual(allFrom('site'));
  });

  test("although a Job has the app's labels", async ({ expect }) => {
    const podName = await eventually(async () => (await namespace.podsOf('migrate'))[0].metadata.name, PATIENCE);
    expect(await untilHeld(namespace, podName)).toBe('NoPort');
    // Calls that the Job took would fail, so one clean round proves nothing unless the next is clean too.
    await settledAt(hosts.site);
    expect(await answersAt(namespace, client, hosts.site)).toEqual(allFrom('site'));
  });

  test("at the Service's target, although the container declares its metrics port first", async ({ expect }) => {
    expect((await namespace.getPod('site')).spec.containers[0].ports[0].containerPort).toBe(METRICS_PORT);
    expect(await settledAt(hosts.site)).toEqual(allFrom('site', APP_PORT));
  });

  test("at the named port of the app's own native sidecar", async ({ expect }) => {
    expect(await settledAt(hosts.files)).toEqual(allFrom('files', SIDECAR_PORT));
  });
});
