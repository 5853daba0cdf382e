import { execFile } from 'node:child_process';
import { mkdir, mkdtemp, symlink, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { helm, parseObjects } from '../../support/chart.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { eventually } from '../../support/eventually.ts';
import { blocksOf } from '../../support/guide-blocks.ts';
import { programPath } from '../../support/programs.ts';

/** CONSUL_K8S_CHART names the folder `charts/consul` of a checkout of consul-k8s. */
const THEIR_CHART = resolve(process.env.CONSUL_K8S_CHART || join(import.meta.dirname, 'stand-in'));

const THEIR_VALUES = {
  global: { name: 'consul', tls: { enabled: true }, acls: { manageSystemACLs: true } },
  syncCatalog: { enabled: true },
};

const object = (apiVersion: string, kind: string, spec: object) => ({
  apiVersion,
  kind,
  metadata: { name: 'web', namespace: 'shop' },
  spec,
});

const USERS_OBJECTS = [
  object('gateway.networking.k8s.io/v1beta1', 'Gateway', {
    gatewayClassName: 'another-controller',
    listeners: [{ name: 'http', port: 80, protocol: 'HTTP' }],
  }),
  object('gateway.networking.k8s.io/v1beta1', 'HTTPRoute', { parentRefs: [{ name: 'web' }] }),
  object('consul.hashicorp.com/v1alpha1', 'MeshService', { name: 'web' }),
  object('consul.hashicorp.com/v1alpha1', 'ServiceIntentions', {
    destination: { name: 'web' },
    sources: [{ name: 'client', action: 'allow' }],
  }),
];

const DIALER = object('consul.hashicorp.com/v1alpha1', 'PeeringDialer', {
  peer: { secret: { name: 'peer', key: 'token', backend: 'kubernetes' } },
});

/**
 * A shell in which a guide's commands run as they are written. With no kubelet and no Consul, it leaves out what
 * needs a running pod: hooks, waiting, and our own program.
 */
async function readersShell(cp: ControlPlane) {
  const cwd = await mkdtemp(join(cp.dir, 'reader-'));
  await Promise.all(['bin', 'hashicorp'].map((folder) => mkdir(join(cwd, folder))));
  await symlink(THEIR_CHART, join(cwd, 'hashicorp/consul'));
  await symlink(resolve('manifests'), join(cwd, 'manifests'));
  for (const name of ['helm', 'kubectl'] as const) await symlink(programPath(name), join(cwd, 'bin', name));
  const [narrowed, ours] = await blocksOf('yaml', 'tasks/migrating.md', 'The steps');
  await writeFile(join(cwd, 'narrowed.yaml'), narrowed);
  await writeFile(join(cwd, 'my-values.yaml'), ours);
  const env = { PATH: `${cwd}/bin:${process.env.PATH}`, HOME: cp.dir, KUBECONFIG: cp.kubeconfig };
  const isHelm3 = (await helm(['version', '--short'])).startsWith('v3');
  return (block: string) => {
    const script = block
      .replaceAll('\\\n', '')
      .replaceAll(/^ *(consul-injector |kubectl .* exec ).*$/gm, '')
      .replaceAll(/ --wait(-for-jobs)?\b/g, '')
      .replaceAll(/helm (install|upgrade|uninstall)/g, '$& --no-hooks')
      .replaceAll(/(helm .*) --force-conflicts/g, isHelm3 ? '$1' : '$&');
    return promisify(execFile)('bash', ['-eo', 'pipefail', '-c', script], { cwd, env });
  };
}

test.for([
  {
    name: 'no TLS or ACLs',
    set: 'global.tls.enabled=false,global.acls.manageSystemACLs=false',
    objects: USERS_OBJECTS,
  },
  { name: 'further CRDs', set: 'global.crds.consulapi.enabled=true', objects: USERS_OBJECTS },
  {
    name: 'peering',
    set: 'global.peering.enabled=true,meshGateway.enabled=true',
    objects: [...USERS_OBJECTS, DIALER],
    turnOff: 'global.peering.enabled=false,meshGateway.enabled=false',
  },
])(
  'beside consul-k8s with $name, no step of the guides deletes a CRD or an object',
  { timeout: 600_000 },
  async ({ set, objects, turnOff }, { annotate }) => {
    // No webhook has a pod to answer it.
    const apiServerArgs = ['--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook'];
    const cp = await startControlPlane({ apiServerArgs });
    onTestFinished(() => cp.stop());
    const shell = await readersShell(cp);
    const kubectl = async (args: string[], input?: object) => {
      const { status, stdout, stderr } = await cp.kubectl(args, input);
      if (status !== 0) throw new Error(`kubectl ${args.join(' ')}: ${stderr}`);
      return stdout;
    };
    await Promise.all(['consul', 'shop'].map((name) => cp.createNamespace(name)));
    await helm(['install', 'consul', THEIR_CHART, '-nconsul', '--no-hooks', '-f-', `--set=${set}`], THEIR_VALUES, cp);
    await kubectl(['wait', 'crd', '--all', '--for=condition=Established']);
    const list = { apiVersion: 'v1', kind: 'List', items: objects };
    await kubectl(['create', '-f-'], list);
    await kubectl(['-nshop', 'create', 'deployment', 'web', '--image=localhost/web']);
    await kubectl(['-nconsul', 'create', 'service', 'externalname', 'db', '--external-name=db.service.consul']);
    await kubectl(['-nconsul', 'label', 'service', 'db', 'consul=true']);

    const liveCrds = async () => {
      const columns = '-ocustom-columns=:metadata.name,:metadata.uid,:metadata.deletionTimestamp';
      const lines = (await kubectl(['get', 'crd', '--no-headers', columns])).trim();
      return lines.split('\n').map((line) => line.replaceAll(/ +/g, ' '));
    };
    const liveObjects = async () =>
      JSON.parse(await kubectl(['get', '-f-', '-ojson'], list)).items.map(({ metadata, spec }) => [metadata.uid, spec]);
    const renderedCrds = async () => {
      const count =
        'helm get manifest consul -n consul | awk "/^kind: CustomResourceDefinition/ {n++} END {print n+0}"';
      return Number((await shell(count)).stdout);
    };
    const [crds, stored, rendered] = [await liveCrds(), await liveObjects(), await renderedCrds()];
    expect(crds).toHaveLength(rendered);
    const follow = async (...blocks: string[]) => {
      for (const block of blocks) {
        // A hook of consul-k8s removes its finished Job, which an upgrade could not change.
        await kubectl(['-nconsul', 'delete', 'job', '--selector=release=consul']);
        await shell(block);
        expect(await liveCrds(), block).toEqual(expect.arrayContaining(crds));
        expect(await liveObjects(), block).toEqual(stored);
      }
    };
    const upgrade = 'helm upgrade consul hashicorp/consul -n consul --reuse-values';

    const generations = () => kubectl(['get', 'crd', '-ojsonpath={.items[*].metadata.generation}']);
    await follow(...(await blocksOf('sh', 'tasks/migrating.md', 'The steps')));
    expect(await generations(), 'our install rewrote a CRD').toBe(crds.map(() => 1).join(' '));

    await follow(...(await blocksOf('sh', 'tasks/catalog-sync.md', 'Take over from consul-k8s')));
    await follow(`${upgrade} --set syncCatalog.enabled=false`);

    const handover = await blocksOf('sh', 'tasks/migrating.md', 'Hand over the config entries');
    const stopsController = handover.findIndex((block) => block.includes('connectInject.enabled=false'));
    await follow(...handover.slice(0, stopsController));
    if (turnOff) {
      await expect(shell(handover[stopsController])).rejects.toThrow(/UPGRADE FAILED.*connectInject.enabled/);
      const replicas = ['-nconsul', 'get', 'deployment/consul-connect-injector', '-ojsonpath={.spec.replicas}'];
      expect(await kubectl(replicas)).toBe('1');
      await follow(`${upgrade} --set ${turnOff}`);
    }
    await follow(...handover.slice(stopsController));
    expect(await renderedCrds()).toBe(0);
    const saved = parseObjects((await shell('cat consul-k8s-objects.yaml')).stdout)[0].items;
    expect(saved.map(({ kind }) => kind).sort()).toEqual(objects.map(({ kind }) => kind).sort());

    await follow(...(await blocksOf('sh', 'tasks/migrating.md', 'The way back')));
    const uninstall = await blocksOf('sh', 'tasks/uninstall.md', 'Uninstall');
    await follow(...uninstall.map((block) => block.replaceAll('-n consul-injector', '-n consul')));
    await annotate(`${rendered} CRDs left the release, and all stayed, with their ${objects.length} objects`);
  },
);

test("the guide takes over consul-k8s's gateways, with their Services and ReplicaSets", {
  timeout: 300_000,
}, async (context) => {
  context.skip(!process.env.CONSUL_K8S_CHART, 'it compares with the chart of consul-k8s, which CONSUL_K8S_CHART names');
  const apiServerArgs = ['--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook'];
  const cp = await startControlPlane({ apiServerArgs, controllers: ['deployment', 'garbagecollector'] });
  onTestFinished(() => cp.stop());
  const shell = await readersShell(cp);
  await Promise.all(['consul', 'shop'].map((name) => cp.createNamespace(name)));
  const values = {
    global: { ...THEIR_VALUES.global, peering: { enabled: true } },
    meshGateway: { enabled: true, replicas: 2 },
    ingressGateways: { enabled: true, gateways: [{ name: 'edge', service: { type: 'LoadBalancer' } }] },
    terminatingGateways: { enabled: true },
  };
  await helm(['install', 'consul', THEIR_CHART, '-nconsul', '--no-hooks', '-f-'], values, cp);
  await cp.kubectl(['wait', 'crd', '--all', '--for=condition=Established']);
  expect(await cp.kubectl(['create', '-f-'], DIALER)).toMatchObject({ status: 0 });
  const selector = encodeURIComponent('component in (mesh-gateway,ingress-gateway,terminating-gateway)');
  const list = async (api: string, plural: string): Promise<any[]> =>
    (await cp.ok('GET', `/${api}/namespaces/consul/${plural}?labelSelector=${selector}`)).items;
  const kept = async () => [
    (await list('api/v1', 'services')).map(({ metadata, spec }) => [metadata.uid, spec.clusterIP, spec.ports]),
    (await list('api/v1', 'serviceaccounts')).map(({ metadata }) => metadata.uid),
  ];
  await eventually(async () => expect(await list('apis/apps/v1', 'replicasets')).toHaveLength(3));
  const [before, theirSets] = [await kept(), await list('apis/apps/v1', 'replicasets')];

  const steps = await Promise.all(
    ['The steps', 'Take over the gateways'].map((part) => blocksOf('sh', 'tasks/migrating.md', part)),
  );
  for (const block of [...steps[0].slice(1, 3), ...steps[1]]) {
    await cp.kubectl(['-nconsul', 'delete', 'job', '--selector=release=consul']);
    await shell(block);
  }

  expect(await kept()).toEqual(before);
  expect(await cp.kubectl(['get', '-f-'], DIALER)).toMatchObject({ status: 0 });
  const ours = await list('apis/apps/v1', 'deployments');
  expect(ours.map(({ spec }) => [spec.template.metadata.labels['consul-injector/gateway'], spec.replicas])).toEqual([
    ['edge', 1],
    ['mesh-gateway', 2],
    ['terminating-gateway', 1],
  ]);
  // Each new Deployment has the old pods to replace.
  await eventually(async () => {
    const sets = await list('apis/apps/v1', 'replicasets');
    expect(sets).toHaveLength(6);
    const old = theirSets.map(({ metadata }) => sets.find((set) => set.metadata.uid === metadata.uid));
    expect(old.map(({ metadata }) => metadata.ownerReferences?.[0].uid)).toEqual(
      ours.map(({ metadata }) => metadata.uid),
    );
  });
});
