// One server and one client live through all of this. The upgrade shortens the sweep, and the rollback restores it.
import { X509Certificate } from 'node:crypto';
import { beforeAll, expect } from 'vitest';
import { createAuthority } from '../../support/authority.ts';
import { eventually } from '../../support/eventually.ts';
import { startAdmissionLoad, tryAdmission } from '../harness/admission-load.ts';
import { cluster, fileNamespace, test } from '../harness/fixtures.ts';
import {
  CONSUL_SERVER_NAME,
  CONSUL_SERVICE,
  CONSUL_TLS_SECRET,
  RELEASE,
  RELEASE_NAMESPACE,
  upgradeMesh,
} from '../harness/installation.ts';
import { entriesAs, type MeshConsul, NO_ENTRIES, openConsul } from '../harness/mesh-consul.ts';
import {
  installedValues,
  releasePods,
  runDoctor,
  untilMounted,
  untilReplicasReplaced,
  untilSwept,
} from '../harness/operator.ts';
import { containerStatus, PATIENCE, type Pod } from '../harness/test-namespace.ts';
import { proxyKind } from '../harness/test-images.ts';
import { account, deployment, service } from '../harness/workloads.ts';

const SWEEP_SECONDS = 2;
const TWO_SWEEPS_AND_A_MINUTE = { timeout: (2 * SWEEP_SECONDS + 60) * 1000, interval: 500 };
const PROXY = proxyKind() === 'dataplane' ? 'consul-dataplane' : 'consul-proxy';
const TLS_SECRET_PATH = `/api/v1/namespaces/${RELEASE_NAMESPACE}/secrets/${CONSUL_TLS_SECRET}`;

const namespace = await fileNamespace();
const [server, client] = ['server', 'client'].map(namespace.unique);
const { image } = await installedValues(cluster);
const imageTagged = (tag: string) => `${image.registry}/${image.repository}:${tag}`;

const podOf = async (name: string) => (await namespace.untilRolledOut(name))[0];
const bothPods = () => Promise.all([podOf(server), podOf(client)]);
const variableOf = ({ spec }, name: string) =>
  spec.initContainers.flatMap(({ env = [] }) => env).find((variable) => variable.name === name)?.value;
const untilCallsWork = async () => {
  const caller = await podOf(client);
  await eventually(() => namespace.call(caller), PATIENCE);
};

/** Gives the new pod, once the old one has gone. */
async function restart(name: string) {
  await namespace.kubectl('rollout', 'restart', `deployment/${name}`);
  return podOf(name);
}

/** The client calls the server all through `work`, and no call may fail. Gives how many were answered. */
async function underLoad(work: () => Promise<unknown>) {
  const load = await namespace.startLoad(await podOf(client));
  try {
    await work();
  } finally {
    await load.stop();
  }
  expect(load.failures).toEqual([]);
  return load.answeredBy.length;
}

async function tokensOf(consul: MeshConsul, { metadata }: Pod): Promise<any[]> {
  return (await consul.ok('GET', '/v1/acl/tokens')).filter(({ Description }) => Description.includes(metadata.uid));
}

/** Each instance, check and token of a pod, with the index of its last change. */
async function modifyIndexes(consul: MeshConsul, pod) {
  const names = entriesAs(pod.metadata.labels.app).instances;
  const found = (await Promise.all(names.map((name) => consul.ok('GET', `/v1/health/service/${name}`)))).flat();
  const entries = [...found.flatMap(({ Service, Checks }) => [Service, ...Checks]), ...(await tokensOf(consul, pod))];
  expect(entries.map(({ ModifyIndex }) => typeof ModifyIndex)).toEqual(Array(5).fill('number'));
  return entries.map(({ ID, CheckID, AccessorID, ModifyIndex }) => `${ID ?? CheckID ?? AccessorID} ${ModifyIndex}`);
}

/** Replaces the injector's pods by `change`, and shows that nobody noticed. Gives the first and last pods admitted. */
async function changeInjector(consul: MeshConsul, change: () => Promise<unknown>) {
  const state = async () =>
    Promise.all(
      (await bothPods()).map(async (pod) => ({
        containers: [...pod.status.initContainerStatuses, ...pod.status.containerStatuses].map((c) => c.containerID),
        entries: await modifyIndexes(consul, pod),
      })),
    );
  const before = await state();
  const admissions = startAdmissionLoad(cluster, namespace.name, server);
  const answered = await underLoad(async () => {
    await change();
    await untilReplicasReplaced(cluster);
    await untilSwept(cluster);
  }).finally(() => admissions.stop());
  expect(admissions.failures).toEqual([]);
  expect(await state()).toEqual(before);
  const { admitted } = admissions;
  const given = (pod) => [pod.spec.initContainers[0].image, variableOf(pod, 'CONSUL_INJECTOR_PRESTOP_RETRIES')];
  return {
    given: [admitted[0], admitted.at(-1)].map(given),
    tally: `${admitted.length} admissions and ${answered} requests`,
  };
}

/** Waits, no longer than is promised, until a pod whose token was just lost is back. Gives the seconds that it took. */
async function untilHealed(consul: MeshConsul, before) {
  const lostAt = Date.now();
  const { name, uid, labels } = before.metadata;
  const caller = await podOf(client);
  const after = await eventually(async () => {
    const pod = await namespace.getPod(name);
    const restartCount = containerStatus(before, PROXY).restartCount + 1;
    expect(containerStatus(pod, PROXY)).toMatchObject({ restartCount, ready: true });
    expect(await consul.entriesOf(pod)).toEqual(entriesAs(labels.app));
    await namespace.call(caller);
    return pod;
  }, TWO_SWEEPS_AND_A_MINUTE);
  const seconds = Math.round((Date.now() - lostAt) / 1000);

  expect(containerStatus(after, 'app')).toEqual(containerStatus(before, 'app'));
  const query = `fieldSelector=involvedObject.uid=${uid},reason=TokenLost`;
  const { items } = await cluster.ok('GET', `/api/v1/namespaces/${namespace.name}/events?${query}`);
  expect(items).toMatchObject([{ type: 'Warning' }]);
  return seconds;
}

/** Puts these CAs in the injector's Secret, and waits until new pods get them. */
async function trust(...authorities: string[]) {
  const bundle = authorities.join('');
  await cluster.ok('PATCH', TLS_SECRET_PATH, { stringData: { 'ca.crt': bundle } });
  const replicas = await releasePods(cluster, 'injector');
  await Promise.all(replicas.map((replica) => untilMounted(cluster, replica, '/secrets/consul-ca/value', bundle)));
  const written = authorities.map((pem) => new X509Certificate(pem).toString()).join('');
  await eventually(async () => {
    expect(variableOf(await tryAdmission(cluster, namespace.name, server), 'CONSUL_CACERT_PEM')).toBe(written);
  }, PATIENCE);
  return written;
}

async function podsThatNeedARestart() {
  const { status, findings } = await runDoctor(cluster, 'consul-ca');
  expect(status).toBe(findings.length > 0 ? 'failed' : 'passed');
  const ours = new RegExp(`${namespace.name}/(\\S+) needs a restart`);
  return findings.flatMap(({ message }) => ours.exec(message)?.[1] ?? []);
}

beforeAll(async () => {
  await (await openConsul(cluster)).setIntention(client, server, 'allow');
  await namespace.apply(account(server), service(server), deployment(server, 1));
  await namespace.apply(account(client), service(client), deployment(client, 1, { upstream: server }));
  await bothPods();
  await untilCallsWork();
});

test('an upgrade fails no admission or request, and leaves running pods as they are', async ({ consul, annotate }) => {
  await cluster.run(['ctr', '--namespace=k8s.io', 'images', 'tag', '--force', ...[image.tag, 'next'].map(imageTagged)]);
  const { given, tally } = await changeInjector(consul, () =>
    upgradeMesh(cluster, {
      image: { tag: 'next' },
      controller: { sweepInterval: `${SWEEP_SECONDS}s` },
      // With the dataplane, metrics are part of a pod's registration.
      connectInject: { lifecycleContainer: { preStopRetries: 7 }, metrics: { defaultEnabled: true } },
    }),
  );
  await annotate(tally);
  expect(given).toEqual([
    [imageTagged(image.tag), '5'],
    [imageTagged('next'), '7'],
  ]);
});

test("Consul's server CA is replaced with no failed request and no restart of the injector", async ({ consul }) => {
  const containersOfInjector = async () =>
    (await releasePods(cluster, 'injector')).map(({ status }) => status.containerStatuses[0].containerID);
  const injector = await containersOfInjector();
  const oldCa = atob((await cluster.ok('GET', TLS_SECRET_PATH)).data['ca.crt']);
  const { caPem: newCa, issue } = await createAuthority();

  const both = await trust(oldCa, newCa);
  const oldPods = await bothPods();
  expect(new Set(await podsThatNeedARestart())).toEqual(new Set(oldPods.map(({ metadata }) => metadata.name)));
  const newPods = await Promise.all([restart(server), restart(client)]);
  expect(newPods.map((pod) => variableOf(pod, 'CONSUL_CACERT_PEM'))).toEqual([both, both]);
  expect(await podsThatNeedARestart()).toEqual([]);
  await untilCallsWork();

  await underLoad(async () => {
    const { cert, key } = await issue([`${CONSUL_SERVICE}.${RELEASE_NAMESPACE}.svc`, CONSUL_SERVER_NAME]);
    await cluster.ok('PATCH', TLS_SECRET_PATH, { stringData: { 'tls.crt': cert, 'tls.key': key } });
    await untilMounted(cluster, (await releasePods(cluster, 'consul'))[0], '/consul/tls/tls.crt', cert);
    await consul.ok('PUT', '/v1/agent/reload');

    const onlyNew = await trust(newCa);
    const hook = await namespace.followLog(newPods[0], 'consul-lifecycle');
    expect(variableOf(await restart(server), 'CONSUL_CACERT_PEM')).toBe(onlyNew);
    expect(await hook.whole, 'a pod from before the switch still reaches Consul').not.toContain('could not');
  });
  await (await openConsul(cluster)).untilEntries(newPods[0], NO_ENTRIES);
  expect(await containersOfInjector()).toEqual(injector);
});

test('a pod whose token is deleted gets a warning and is soon back, its app not restarted', async ({
  consul,
  annotate,
}) => {
  const pod = await podOf(server);
  const [{ AccessorID }] = await tokensOf(consul, pod);
  await consul.ok('DELETE', `/v1/acl/token/${AccessorID}`);
  await annotate(`back after ${await untilHealed(consul, pod)} s`);
});

test('after an older snapshot is restored, a younger pod is soon back and a dead one gone', async ({
  consul,
  annotate,
}) => {
  const [elder, dead] = await bothPods();
  const snapshot = await consul.saveSnapshot();
  const younger = await restart(client);
  await consul.untilEntries(dead, NO_ENTRIES);

  await consul.ok('PUT', '/v1/snapshot', snapshot);
  await annotate(`back after ${await untilHealed(consul, younger)} s`);
  expect(await consul.entriesOf(dead)).toEqual(NO_ENTRIES);
  expect(containerStatus(await podOf(server), PROXY), 'its token is in the snapshot').toEqual(
    containerStatus(elder, PROXY),
  );
});

test("a rollback fails no admission or request, and leaves the later version's pods as they are", async ({
  consul,
  annotate,
}) => {
  for (const { spec } of await bothPods()) expect(spec.initContainers[0].image).toBe(imageTagged('next'));
  const { given, tally } = await changeInjector(consul, () =>
    cluster.helm(['rollback', RELEASE, `--namespace=${RELEASE_NAMESPACE}`]),
  );
  await annotate(tally);
  expect(given).toEqual([
    [imageTagged('next'), '7'],
    [imageTagged(image.tag), '5'],
  ]);
});
