// What a caller sees while a team replaces one workload with another.
import { beforeAll, describe } from 'vitest';
import { resource } from '../../support/config-entries.ts';
import { eventually } from '../../support/eventually.ts';
import { allFrom, answersAt, CALLS, podOf, settledAnswersAt, untilHeld } from '../harness/answers.ts';
import { cluster, fileNamespace, test } from '../harness/fixtures.ts';
import { type MeshConsul, openConsul } from '../harness/mesh-consul.ts';
import { untilForm } from '../harness/stored-routes.ts';
import { containerId, containerStatus, PATIENCE, type Pod } from '../harness/test-namespace.ts';
import { APP_PORT, account, deployment, service } from '../harness/workloads.ts';

/** A move loses calls for well under a second, unless the machine is so busy that each proxy takes seconds to hear. */
const MOST_LOSS_MS = 3000;
const LOAD_INTERVAL_MS = 100;

const namespace = await fileNamespace();
const clientName = namespace.unique('client');
let consul: MeshConsul;
let client: Pod;

type Load = Awaited<ReturnType<typeof namespace.startLoad>>;

async function newName(prefix: string) {
  const name = namespace.unique(prefix);
  await Promise.all([namespace.apply(account(name)), consul.setIntention(clientName, name, 'allow')]);
  return name;
}

/** Calls the host throughout the change, and for some more calls after it. */
async function during(from: Pod, host: string, change: (load: Load) => Promise<unknown>) {
  await settledAnswersAt(namespace, from, host);
  const load = await namespace.startLoad(from, `http://${host}/`);
  try {
    await change(load);
    const outcomes = () => load.answeredBy.length + load.failures.length;
    const enough = outcomes() + 2 * CALLS;
    await eventually(() => {
      if (outcomes() < enough) throw new Error(`the calls to ${host} hang`);
    }, PATIENCE);
  } finally {
    await load.stop();
  }
  return { pods: [...new Set(load.answeredBy)].sort(), failures: load.failures };
}

/** Signals the dataplane and not its Envoy, which goes on with the configuration that it has. */
function signalDataplane(pod: Pod, signal: NodeJS.Signals) {
  const id = containerId(pod, 'consul-dataplane');
  return cluster.run(['ctr', '--namespace=k8s.io', 'tasks', 'kill', `--signal=${signal}`, id]);
}

beforeAll(async () => {
  consul = await openConsul(cluster);
  client = await namespace.startPod(clientName);
});

describe.concurrent('a change of workloads', () => {
  test('fails no call to a second version when the first goes with its Service', async ({ expect }) => {
    const name = await newName('shop');
    await namespace.apply(service('shop-v1'), podOf(name, 'shop-v1'));
    await namespace.untilReady('shop-v1');
    await namespace.apply(service('shop-v2'), podOf(name, 'shop-v2'));
    expect(await untilHeld(namespace, 'shop-v2')).toBe('NotSelected');

    const seen = await during(client, 'shop-v2', async () => {
      await namespace.kubectl('delete', 'service/shop-v1', 'pod/shop-v1');
      // A minute later the second version's Service becomes the home.
      await untilForm(cluster, name, 'shop-v2', 'pods');
    });
    expect(seen).toEqual({ pods: ['shop-v2'], failures: [] });
  });

  test('to another account leaves the calls with the old pod until a new one is ready', async ({ expect }) => {
    const [from, to] = [await newName('old-account'), await newName('new-account')];
    await namespace.apply(service(from), deployment(from, 1));
    const [old] = await namespace.untilRolledOut(from);

    const stuck = await during(client, from, async () => {
      const container = { readinessProbe: { tcpSocket: { port: APP_PORT + 1 } } };
      await namespace.apply(deployment(from, 1, { container, spec: { serviceAccountName: to } }));
      await eventually(async () => {
        const moved = (await namespace.podsOf(from)).find(({ spec }) => spec.serviceAccountName === to);
        expect(containerStatus(moved, 'app').started).toBe(true);
        expect((await consul.entriesOf(moved)).instances).toContain(to);
      }, PATIENCE);
    });
    expect(stuck).toEqual({ pods: [old.metadata.name], failures: [] });

    const { pods, failures } = await during(client, from, async ({ answeredBy }) => {
      await namespace.apply(deployment(from, 1, { spec: { serviceAccountName: to } }));
      const [moved] = await namespace.untilRolledOut(from);
      await eventually(() => expect(answeredBy).toContain(moved.metadata.name), PATIENCE);
    });
    const times = failures.map((failure) => Date.parse(failure.split(' ')[0]));
    const lossMs = times.length === 0 ? 0 : Math.max(...times) - Math.min(...times) + LOAD_INTERVAL_MS;
    console.log(`A move to another account lost ${failures.length} calls, in ${lossMs} ms`);
    expect(pods).toHaveLength(2);
    expect(lossMs, failures.join('\n')).toBeLessThan(MOST_LOSS_MS);
  });

  test('between blue and green sends the preview only to green, also from a proxy that hears late', async ({
    expect,
  }) => {
    const name = await newName('store');
    const live = (side: string) => service(name, { selector: { app: side } });
    await namespace.apply(
      resource('ServiceDefaults', name, { protocol: 'http' }),
      resource('ServiceResolver', name, { connectTimeout: '20s' }),
      resource('ServiceSplitter', name, { splits: [{ weight: 100 }] }),
      resource('ServiceRouter', name, { routes: [{ destination: { requestTimeout: '30s' } }] }),
      live('blue'),
      service('preview', { selector: { app: 'green' } }),
      podOf(name, 'blue'),
      podOf(name, 'green'),
      podOf(clientName, 'late'),
    );
    await namespace.kubectl('wait', 'consul', '--all', '--for=condition=Synced', `--timeout=${PATIENCE.timeout}ms`);
    const late = await namespace.untilReady('late');
    const untilLive = (from: Pod, side: string) =>
      eventually(async () => expect(await answersAt(namespace, from, name)).toEqual(allFrom(side)), PATIENCE);
    await Promise.all([untilLive(client, 'blue'), untilLive(late, 'blue')]);

    async function switchSides(before: string, after: string) {
      await signalDataplane(late, 'SIGSTOP');
      try {
        await namespace.apply(live(after));
        await untilLive(client, after);
        expect(await answersAt(namespace, late, name), 'the late proxy has not heard').toEqual(allFrom(before));
      } finally {
        await signalDataplane(late, 'SIGCONT');
      }
      await untilLive(late, after);
    }
    const onlyGreen = { pods: ['green'], failures: [] };
    const seenPromptly = await during(client, 'preview', async () => {
      const seenLate = await during(late, 'preview', async () => {
        await switchSides('blue', 'green');
        await switchSides('green', 'blue');
      });
      expect(seenLate).toEqual(onlyGreen);
    });
    expect(seenPromptly).toEqual(onlyGreen);
  });
});
