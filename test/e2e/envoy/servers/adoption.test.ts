// Needs consul-k8s itself, in one version: CONSUL_K8S_CHART names its folder charts/consul, and CONSUL_K8S_BIN its
// program consul-k8s-control-plane.
import { mkdir, mkdtemp, symlink, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { eventually } from '../../../support/eventually.ts';
import { blocksOf } from '../../../support/guide-blocks.ts';
import { programPath } from '../../../support/programs.ts';
import { REGISTRY } from '../../harness/addresses.ts';
import { CHART, injectorValues, RELEASE_NAMESPACE, untilInjecting } from '../../harness/installation.ts';
import { inRelease } from '../../harness/operator.ts';
import { ownCluster } from '../../harness/own-cluster.ts';
import { loadImage } from '../../harness/program-image.ts';
import { openServers, serverPods, untilServersReady, untilVoting } from '../../harness/servers.ts';
import { startWrites } from '../../harness/steady-writes.ts';
import { createTestNamespace, PATIENCE } from '../../harness/test-namespace.ts';

const { CONSUL_K8S_CHART, CONSUL_K8S_BIN } = process.env;
const own = CONSUL_K8S_CHART && CONSUL_K8S_BIN ? await ownCluster({ nodeCount: 1 }) : undefined;
const cluster = own?.cluster;

const ROOMY = { limits: { cpu: '2', memory: '512Mi' } };
/** As the guide leaves it before its last stage: its injector is off. */
const THEIR_VALUES = {
  global: {
    name: 'consul',
    image: `${REGISTRY}/consul-with-entrypoint:1`,
    imageK8S: `${REGISTRY}/consul-k8s-control-plane:1`,
    tls: { enabled: true },
    gossipEncryption: { autoGenerate: true },
    acls: { manageSystemACLs: true, resources: ROOMY },
  },
  server: { replicas: 3, affinity: '', resources: ROOMY },
  dns: { enabled: true },
  connectInject: { enabled: false },
};

async function installConsulK8s() {
  await Promise.all([
    loadImage(cluster, THEIR_VALUES.global.image, {
      busybox: true,
      programs: { consul: programPath('consul'), curl: '/usr/bin/curl' },
      scripts: { 'docker-entrypoint.sh': '#!/bin/sh\nexec "$@"\n' },
    }),
    loadImage(cluster, THEIR_VALUES.global.imageK8S, {
      busybox: true,
      programs: { 'consul-k8s-control-plane': CONSUL_K8S_BIN },
      config: { User: '100' },
    }),
  ]);
  const place = ['consul', resolve(CONSUL_K8S_CHART), `--namespace=${RELEASE_NAMESPACE}`, '--create-namespace'];
  await cluster.helm(['install', ...place, '--values=-'], JSON.stringify(THEIR_VALUES));
}

/** A shell on the node, in which the guide's commands run as they are written. */
async function readersShell() {
  const folder = await mkdtemp(join(cluster.folder, 'reader-'));
  await Promise.all(['bin', 'hashicorp'].map((name) => mkdir(join(folder, name))));
  await symlink(resolve(CONSUL_K8S_CHART), join(folder, 'hashicorp/consul'));
  await symlink(resolve(CHART, '..'), join(folder, 'manifests'));
  for (const name of ['helm', 'kubectl'] as const) await symlink(programPath(name), join(folder, 'bin', name));
  const program = `#!/bin/sh\nexec '${resolve('node_modules/.bin/tsx')}' '${resolve('src/cli/main.ts')}' "$@"\n`;
  await writeFile(join(folder, 'bin/consul-injector'), program, { mode: 0o755 });
  await writeFile(join(folder, 'my-values.yaml'), (await blocksOf('yaml', 'tasks/migrating.md', 'The steps'))[1]);
  await writeFile(join(folder, 'harness.json'), JSON.stringify(injectorValues(own.image)));
  return (script: string) => {
    console.log(`${new Date().toISOString()} $ ${script}`);
    return cluster.run(['sh', '-c', `cd "$0" && PATH="$0/bin:$PATH" && ${script}`, folder]);
  };
}

/** What must come through unchanged: each object's identity, and each Secret's content. */
async function lastingObjects() {
  const secrets = ['ca-cert', 'ca-key', 'gossip-encryption-key', 'bootstrap-acl-token'].map(
    (name) => `secret/consul-${name}`,
  );
  const services = ['server', 'ui', 'dns'].map((name) => `service/consul-${name}`);
  const claims = [0, 1, 2].map((ordinal) => `pvc/data-consul-consul-server-${ordinal}`);
  const { items } = JSON.parse(await inRelease(cluster, 'get', ...secrets, ...services, ...claims, '--output=json'));
  return items.map(({ metadata, data }) => [metadata.name, metadata.uid, data]);
}

test.skipIf(!own)(
  "consul-k8s's servers are adopted by doctor's steps, and its release is removed, under steady calls and writes",
  { timeout: 1_200_000 },
  async () => {
    await installConsulK8s();
    const theirPods = await untilServersReady(cluster);
    const [shell, consul] = await Promise.all([readersShell(), openServers(cluster)]);
    await shell(
      'helm install consul-injector manifests/chart -n consul -f my-values.yaml -f harness.json --set connectInject.replicas=1 --wait --wait-for-jobs',
    );
    const namespace = await createTestNamespace(cluster, { mesh: 'consul-injector' });
    await untilInjecting(cluster, namespace.name);
    await consul.setIntention('client', 'web', 'allow');
    await consul.setIntention('newcomer', 'web', 'allow');
    await consul.ok('PUT', '/v1/kv/colour', 'blue');
    const [, client] = await Promise.all([
      namespace.startPod('web'),
      namespace.startPod('client', { upstream: 'web' }),
    ]);
    await eventually(async () => expect(await namespace.call(client)).toBe('web'), PATIENCE);
    await untilVoting(consul, theirPods);

    const secretsOfTokens = async () => (await consul.ok('GET', '/v1/acl/tokens')).map(({ SecretID }) => SecretID);
    const data = () =>
      Promise.all(
        ['kv/colour', 'connect/intentions', 'connect/ca/roots'].map((path) => consul.ok('GET', `/v1/${path}`)),
      );
    const [objects, tokens, stored] = [await lastingObjects(), await secretsOfTokens(), await data()];
    const report = JSON.parse(await shell('consul-injector doctor -n consul --check adoption -o json'));
    const steps: string[] = report.checks[0].findings.map(({ remedy }) => remedy);
    expect(steps, JSON.stringify(report)).toHaveLength(6);

    const [calls, writes] = [await namespace.startLoad(client), startWrites(consul)];
    const uidsOf = (pods: any[]): string[] => pods.map(({ metadata }) => metadata.uid);
    let written: Awaited<ReturnType<typeof writes.stop>>;
    try {
      for (const step of steps.slice(0, 4)) await shell(step);
      expect(uidsOf(await serverPods(cluster))).toEqual(uidsOf(theirPods));
      for (const step of steps.slice(4)) await shell(step);
    } finally {
      written = await writes.stop();
      await calls.stop();
    }
    console.log(`${calls.answeredBy.length} calls and ${written.written} writes`);
    // Consul refuses a write in the moment in which a leader that stops hands over. The writer is told, so none is lost.
    const failures = written.failures.filter((failure) => !failure.includes('leadership transfer in progress'));
    expect
      .soft({ ...written, failures, calls: calls.failures })
      .toMatchObject({ failures: [], lostKeys: [], fewestVoters: 2, calls: [] });

    expect(await shell('helm list -n consul --short')).toBe('consul-injector\n');
    const ourPods = await untilServersReady(cluster);
    expect(ourPods.filter(({ metadata }) => metadata.labels['consul-injector/control-plane'])).toHaveLength(3);
    await untilVoting(consul, ourPods);
    expect(await lastingObjects()).toEqual(objects);
    expect(await secretsOfTokens()).toEqual(expect.arrayContaining(tokens));
    expect(await data()).toEqual(stored);

    // Its readiness gate may wait, if the injector took a change of leader for an outage.
    const newcomer = await namespace.startPod('newcomer', { upstream: 'web' });
    await eventually(async () => expect(await namespace.call(newcomer)).toBe('web'), PATIENCE);
  },
);
