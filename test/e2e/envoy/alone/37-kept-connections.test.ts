import { expect } from 'vitest';
import { eventually } from '../../../support/eventually.ts';
import { stopConsul } from '../../harness/consul-faults.ts';
import { cluster, test } from '../../harness/fixtures.ts';
import { PATIENCE, type Pod } from '../../harness/test-namespace.ts';
import { APP_PORT, account, pod, service } from '../../harness/workloads.ts';

/** Above the dataplane's own 30 s, so a connection that outlives one of this caller's has outlived that default too. */
const BRIEF_DRAIN = { 'consul.hashicorp.com/envoy-extra-args': '--drain-time-s 35' };

const ECHO = `process.on('SIGTERM', () => process.exit(0));
  net.createServer((socket) => socket.on('error', () => {}).pipe(socket)).listen(${APP_PORT})`;

/** Keeps a connection to each host from its first echo on. /state gives whether each still echoes. */
const HOLDER = `process.on('SIGTERM', () => process.exit(0));
  const held = new Map();
  const echoes = (socket) => new Promise((resolve) => {
    if (socket.destroyed) return resolve(false);
    socket.once('data', () => resolve(true)).once('close', () => resolve(false)).write('x');
  });
  async function stateOf(host) {
    const socket = held.get(host) ?? net.connect(${APP_PORT}, host).on('error', () => {}).setMaxListeners(0);
    const isOpen = await echoes(socket);
    if (isOpen) held.set(host, socket);
    return isOpen ? 'open' : held.has(host) ? 'cut' : 'refused';
  }
  http.createServer(async (request, response) => {
    response.end(JSON.stringify(await Promise.all(process.argv.slice(1).map(stateOf))));
  }).listen(${APP_PORT})`;

test.override({ namespaceLabels: { 'consul.hashicorp.com/transparent-proxy': 'true' } });

test('open connections outlive a replica, a new Service, a new source and a restart of Consul', async ({
  namespace,
  consul,
}) => {
  const [front, brief, store, ledger] = ['front', 'brief', 'store', 'ledger'].map(namespace.unique);
  const ports = [{ port: APP_PORT }];
  const echoing = { container: { command: ['node', '-e', ECHO] } };
  const holding = { command: ['node', '-e', HOLDER, `${store}-0.${store}`, ledger] };
  const replicas = [`${store}-0`, `${store}-1`].map((name) => {
    const { metadata, ...rest } = pod(store, { ...echoing, spec: { hostname: name, subdomain: store } });
    return { ...rest, metadata: { ...metadata, name } };
  });
  for (const source of [front, brief]) {
    for (const destination of [store, ledger]) await consul.setIntention(source, destination, 'allow');
  }
  await namespace.apply(
    ...[front, brief, store, ledger].map(account),
    service(store, { clusterIP: 'None', ports }),
    service(ledger, { ports }),
    ...replicas,
    pod(ledger, echoing),
    pod(front, { container: holding }),
    pod(brief, { container: holding, annotations: BRIEF_DRAIN }),
  );
  const [frontPod, briefPod, ledgerPod, , leaver] = await Promise.all(
    [front, brief, ledger, `${store}-0`, `${store}-1`].map(namespace.untilReady),
  );

  const get = (from: Pod, url: string) => namespace.exec(from, 'wget', '-qO-', url);
  const statesOf = async (from: Pod) => JSON.parse(await get(from, `127.0.0.1:${APP_PORT}/state`));
  const untilStates = (from: Pod, state: string) =>
    eventually(async () => expect(await statesOf(from)).toEqual([state, state]), PATIENCE);
  const oldChainsOf = async (from: Pod) =>
    Number((await get(from, '127.0.0.1:19000/stats?filter=total_filter_chains_draining')).split(': ')[1]);
  /** Makes the change, and waits until it has replaced a filter chain in the pod. */
  async function replaceChain(from: Pod, change: () => Promise<unknown>) {
    const before = await oldChainsOf(from);
    await change();
    await eventually(async () => expect(await oldChainsOf(from)).toBeGreaterThan(before), PATIENCE);
  }
  await Promise.all([untilStates(frontPod, 'open'), untilStates(briefPod, 'open')]);

  await replaceChain(ledgerPod, () => consul.setIntention(namespace.unique('audit'), ledger, 'allow'));
  await replaceChain(ledgerPod, async () => (await stopConsul(cluster))());
  await replaceChain(frontPod, () => namespace.deletePod(leaver));
  await replaceChain(frontPod, () => namespace.apply({ ...service(ledger, { ports }), metadata: { name: 'second' } }));

  await untilStates(briefPod, 'cut');
  await eventually(async () => expect(await oldChainsOf(briefPod)).toBe(0), PATIENCE);
  expect(await statesOf(frontPod)).toEqual(['open', 'open']);
});
