import { execFile } from 'node:child_process';
import { mkdtemp, symlink, writeFile } from 'node:fs/promises';
import { delimiter, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import packageJson from '../../../package.json' with { type: 'json' };
import { aclInit as aclInitCommand } from '../../../src/cli/commands/acl-init.ts';
import { NODE_AGENT_SELECTOR } from '../../../src/mesh/keys.ts';
import { createAuthority } from '../../support/authority.ts';
import { runCli } from '../../support/cli.ts';
import { installCrds } from '../../support/config-entries.ts';
import { type Consul, startConsul } from '../../support/consul.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { freePort } from '../../support/daemon.ts';
import { eventually } from '../../support/eventually.ts';
import { runInProcess } from '../../support/in-process.ts';
import { podWith, serviceNamed } from '../../support/injection.ts';
import { type Installation, installChart, localCommandLine } from '../../support/installation.ts';
import { programPath } from '../../support/programs.ts';
import { examine, findingsOf, withStatus } from './fixture.ts';

const NAMESPACE = 'consul-injector';
const SECRETS = `/api/v1/namespaces/${NAMESPACE}/secrets`;
const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const WEBHOOKS = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations';
/** Has doctor judge the installation as if it ran the default proxy. */
const DATAPLANE = '--proxy=dataplane';
// Paused, or the controller would mend what a test breaks before doctor sees it.
const VALUES = {
  acls: { enabled: true, init: { expectServers: 1 } },
  proxy: { kind: 'builtin' },
  controller: { paused: true },
};

let cluster: ControlPlane;
let consul: Consul;
let installation: Installation;
let method: string;
/** Watching the agents takes half a minute, so these runs go on beside the other tests. */
let watching: Record<'healthy' | 'broken', Promise<any>>;
let neglected: Consul;

const asAdmin = () => [`--kubeconfig=${cluster.kubeconfig}`];
const check = async (id: string, args: string[] = [], env?: Record<string, string>) =>
  (await examine([...asAdmin(), `--check=${id}`, ...args], env))[id];
const findings = async (...args: Parameters<typeof check>) => findingsOf(await check(...args));

async function aclInit() {
  const job = installation.chart().find('Job').spec.template.spec;
  const { args, env } = await localCommandLine(cluster, NAMESPACE, job);
  const { status, stderr } = await runInProcess(
    aclInitCommand,
    [...args.slice(1), `--auth-method-host=${cluster.url}`],
    env,
  );
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
}

/** Makes an object that goes when the test ends. */
async function create(path: string, object: any) {
  const created = await cluster.ok('POST', path, object);
  onTestFinished(async () => {
    await cluster.request('DELETE', `${path}/${created.metadata.name}?gracePeriodSeconds=0`);
  });
  return created;
}

/** Changes an object until the test ends. */
async function alter(path: string, change: (object: any) => void) {
  const original = await cluster.ok('GET', path);
  const replace = async (fields: object) =>
    cluster.ok('PUT', path, { ...fields, metadata: (await cluster.ok('GET', path)).metadata });
  const changed = structuredClone(original);
  change(changed);
  await replace(changed);
  onTestFinished(() => replace(original));
}

async function appNamespace(labels?: Record<string, string>) {
  const namespace = await cluster.createNamespace(undefined, labels);
  await cluster.createAccount(namespace, 'web');
  const pods = `/api/v1/namespaces/${namespace}/pods`;
  return {
    namespace,
    pods,
    addDeployment: (name: string, annotations = {}, spec = {}) => {
      const template = podWith(annotations, spec, { labels: { app: name } });
      return create(`/apis/apps/v1/namespaces/${namespace}/deployments`, {
        metadata: { name },
        spec: {
          selector: { matchLabels: { app: name } },
          template: { metadata: template.metadata, spec: template.spec },
        },
      });
    },
    addPod: (name: string, annotations = {}, spec = {}) => create(pods, podWith(annotations, spec, { name })),
    setStatus: (name: string, status: object) => cluster.ok('PATCH', `${pods}/${name}/status`, { status }),
  };
}

/** One server that keeps its token, one that loses it, and a client that never had one. */
async function neglectAgents() {
  const config = { acl: { enable_token_persistence: false } };
  neglected = await startConsul({ servers: 2, acls: 'unbootstrapped', config });
  const namespace = await cluster.createNamespace();
  const args = [...asAdmin(), `--namespace=${namespace}`, `--consul-address=${neglected.url}`];
  expect((await runInProcess(aclInitCommand, [...args, '--expect-servers=2', '--mesh=false'])).status).toBe(0);
  const { data } = await cluster.ok('GET', `/api/v1/namespaces/${namespace}/secrets/consul-bootstrap-acl-token`);
  const token = atob(data.token);
  await neglected.servers[1].restart();
  await neglected.ready();
  await neglected.addClient('laptop');
  await eventually(async () =>
    expect(await neglected.ok('GET', '/v1/agent/members', undefined, { token })).toHaveLength(3),
  );
  return { args, env: { CONSUL_HTTP_TOKEN: token } };
}

beforeAll(async () => {
  [cluster, consul] = await Promise.all([
    startControlPlane({ controllers: ['serviceaccount-token'] }),
    startConsul({ acls: 'unbootstrapped', tls: true }),
  ]);
  method = `consul-injector-${cluster.clusterId.slice(0, 8)}`;
  await installCrds(cluster);
  installation = await installChart(cluster, { values: VALUES, consul });
  await aclInit();
  consul.token = atob((await cluster.ok('GET', `${SECRETS}/consul-bootstrap-acl-token`)).data.token);
  const broken = neglectAgents().then(({ args, env }) => examine([...args, '--check=agent-tokens'], env));
  watching = { healthy: check('agent-tokens'), broken };
  for (const run of Object.values(watching)) run.catch(() => {});
});

afterAll(async () => {
  await Promise.allSettled(Object.values(watching ?? {}));
  await Promise.all([installation?.stop(), consul?.stop(), neglected?.stop()]);
  await cluster?.stop();
});

const admin = (verb: string, path: string, body?: unknown) => consul.ok(verb, path, body, { token: consul.token });

describe('a healthy installation', () => {
  it('has no finding from a laptop, which learns every setting from the Deployment', async () => {
    const { addPod } = await appNamespace();
    await addPod('web-1');
    const report = await examine([...asAdmin(), '--skip=agent-tokens']);
    expect(Object.values(report).flatMap((result) => result.findings)).toEqual([]);
    expect(Object.values(report).filter(({ status }) => status !== 'passed')).toMatchObject([
      { id: 'webhook-endpoints', status: 'not-applicable' },
      ...[
        'openshift-scc',
        'cilium',
        'snapshots',
        'adoption',
        'consul-grpc',
        'dual-stack',
        'catalog-sync',
        'gateways',
        'ingress-gateways',
        'peering',
        'node-agent',
      ].map((id) => ({
        id,
        status: 'not-applicable',
      })),
    ]);
  });

  it("has none in the injector's pod, where the dry run is left out", async () => {
    const { args, env } = await localCommandLine(
      cluster,
      NAMESPACE,
      installation.chart().find('Deployment').spec.template.spec,
    );
    const inPod = { ...env, KUBERNETES_SERVICE_HOST: '127.0.0.1' };
    const { status, stdout } = await runCli(['doctor', args.at(-1), '--skip=agent-tokens'], { env: inPod });
    expect(stdout).toMatch(/^n\/a +dry-run: .*\n +this pod's account may not create pods/m);
    expect(stdout).toContain('30 passed, 0 failed, 0 could not run, 13 did not apply');
    expect(status).toBe(0);
  });

  it('passes nothing that the caller may not look at', async () => {
    await cluster.grant('default', 'visitor', [{ apiGroups: [''], resources: ['namespaces'], verbs: ['get'] }]);
    const kubeconfig = await cluster.kubeconfigFor('default', 'visitor');
    const address = [`--consul-address=${consul.url}`, `--consul-ca-file=${consul.caFile}`];
    const report = await examine([`--kubeconfig=${kubeconfig}`, `--namespace=${NAMESPACE}`, ...address]);
    expect(withStatus(report, 'passed')).toEqual(['consul-servers', 'server-certificates']);
    expect(withStatus(report, 'could-not-run')).toHaveLength(Object.keys(report).length - 2);
  });

  it('does not pass over tokens when it cannot read whether ACLs are on', async () => {
    const rules = [{ apiGroups: [''], resources: ['namespaces', 'pods', 'nodes'], verbs: ['get', 'list'] }];
    await cluster.grant('default', 'pod-reader', rules);
    const kubeconfig = await cluster.kubeconfigFor('default', 'pod-reader');
    const address = [`--consul-address=${consul.url}`, `--consul-ca-file=${consul.caFile}`];
    const args = [`--kubeconfig=${kubeconfig}`, `--namespace=${NAMESPACE}`, '--check=orphans', ...address];
    const report = await examine(args, { CONSUL_HTTP_TOKEN: consul.token });
    expect(withStatus(report, 'could-not-run')).toEqual(['orphans']);
    expect(JSON.stringify(report.orphans)).toContain('deployments');
  });
});

describe('doctor finds in Kubernetes', () => {
  it('a kubelet that is too old', async () => {
    await create('/api/v1/nodes', {
      metadata: { name: 'old' },
      status: { nodeInfo: { kubeletVersion: 'v1.28.9-eks' } },
    });
    await create('/api/v1/nodes', { metadata: { name: 'new' }, status: { nodeInfo: { kubeletVersion: 'v1.30.0' } } });
    expect(await findings('kubernetes-version')).toEqual(['error: node old runs kubelet v1.28.9-eks']);
  });

  it('a permission that the injector lacks', async () => {
    await alter(`${RBAC}/clusterroles/${installation.name}`, (role) => {
      role.rules = role.rules.filter(({ resources }) => !resources.includes('pods/status'));
    });
    expect(await findings('kubernetes-permissions')).toEqual([
      'error: service account consul-injector/consul-injector may not patch pods/status',
    ]);
  });

  it("a Consul server that is Pending, with the scheduler's reason", async () => {
    const { namespace, pods, setStatus } = await appNamespace();
    const metadata = { name: 'consul-server-1', labels: { app: 'consul', component: 'server' } };
    await create(pods, { metadata, spec: podWith().spec });
    const message = "0/1 nodes are available: 1 node(s) didn't match pod anti-affinity rules.";
    await setStatus(metadata.name, { conditions: [{ type: 'PodScheduled', status: 'False', message }] });
    expect(await findings('consul-pods')).toEqual([
      `error: Consul's server pod ${namespace}/consul-server-1 is Pending: ${message}`,
    ]);
  });

  it('pods that opted in but have no sidecar, each with its reason', async () => {
    const { namespace, pods, addPod } = await appNamespace();
    for (const [name, spec] of Object.entries({ early: {}, nameless: { serviceAccountName: 'default' } })) {
      await create(pods, { metadata: { name }, spec: podWith({}, spec).spec });
    }
    await addPod('on-host', {}, { hostNetwork: true });
    await addPod('opted-out', { 'connect-inject': 'false' });
    await addPod('with-sidecar');
    await cluster.ok('PATCH', `/api/v1/namespaces/${namespace}`, {
      metadata: { labels: { 'consul-injector/inject': 'true' } },
    });
    expect(await findings('missing-sidecars')).toEqual([
      expect.stringMatching(/^error: pod .*\/early opted in but has no sidecar: it was made before/),
      expect.stringMatching(/^error: pod .*\/nameless .* a new one would be denied: .*default/),
      expect.stringMatching(/^info: pod .*\/on-host .*hostNetwork/),
    ]);
  });

  it('pods that are stuck in our init containers, with the cause', async () => {
    const { namespace, addPod, setStatus } = await appNamespace();
    const startedAgo = (seconds: number) => ({ running: { startedAt: new Date(Date.now() - seconds * 1000) } });
    const failed = { terminated: { exitCode: 1, reason: 'Error', message: 'Could not log in to Consul' } };
    const initStates = {
      'a-crashing': { state: { waiting: { reason: 'CrashLoopBackOff' } }, lastState: failed },
      'b-imageless': { state: { waiting: { reason: 'ImagePullBackOff', message: 'no such image' } } },
      'c-slow': { state: startedAgo(600) },
      'd-just-started': { state: startedAgo(-600) },
    };
    for (const [name, init] of Object.entries(initStates)) {
      await addPod(name);
      const common = { image: 'i', imageID: '', ready: false, restartCount: 0 };
      const initContainerStatuses = [
        { ...common, name: 'consul-lifecycle', started: true, state: startedAgo(700) },
        { ...common, name: 'consul-connect-inject-init', ...init },
      ];
      await setStatus(name, { initContainerStatuses });
    }
    const stuck = (name: string) => `error: pod ${namespace}/${name} is stuck in init: consul-connect-inject-init`;
    expect(await findings('stuck-pods')).toEqual([
      `${stuck('a-crashing')} ended with Error (1): Could not log in to Consul`,
      `${stuck('b-imageless')} cannot start: ImagePullBackOff: no such image`,
      `${stuck('c-slow')} has held the pod up for over 1m`,
    ]);
  });

  it('a pod that several Services select, unless they are labelled to be ignored', async () => {
    const { namespace, addPod } = await appNamespace();
    await addPod('web-1');
    const ignored = serviceNamed('web-headless', {}, { 'consul.hashicorp.com/service-ignore': 'true' });
    for (const service of [serviceNamed('web'), serviceNamed('web-metrics'), ignored]) {
      await create(`/api/v1/namespaces/${namespace}/services`, service);
    }
    expect(await findings('several-services')).toEqual([
      `info: pod ${namespace}/web-1 is selected by the Services web, web-metrics, and is in the mesh as web`,
    ]);
  });

  it('a node with no ready agent, before its pods are replaced by ones that need it', async () => {
    const { namespace, addPod } = await appNamespace();
    const redirected = { 'transparent-proxy': 'true' };
    await addPod('web-1', redirected, { nodeName: 'served' });
    await addPod('web-2', redirected, { nodeName: 'bare' });
    await addPod('web-3', { ...redirected, 'consul-injector/privileged-init': 'true' }, { nodeName: 'opted-out' });
    const agents = `/api/v1/namespaces/${NAMESPACE}/pods`;
    const labels = Object.fromEntries(NODE_AGENT_SELECTOR.split(',').map((pair) => pair.split('=')));
    for (const [nodeName, status] of Object.entries({ served: 'True', bare: 'False' })) {
      const spec = { nodeName, serviceAccountName: 'consul-injector', containers: [{ name: 'agent', image: 'agent' }] };
      await create(agents, { metadata: { name: nodeName, labels }, spec });
      await cluster.ok('PATCH', `${agents}/${nodeName}/status`, {
        status: { conditions: [{ type: 'Ready', status }] },
      });
    }
    await alter(`/apis/apps/v1/namespaces/${NAMESPACE}/deployments/consul-injector`, ({ spec }) => {
      spec.template.spec.containers[0].args.push('--node-agent');
    });
    expect(await findings('node-agent', [DATAPLANE])).toEqual([
      `warning: node bare has no ready node agent, so a replacement for pod ${namespace}/web-2 would wait there`,
    ]);
  });

  it('a workload that a restart would change, also as a plugin of kubectl', async () => {
    const { namespace, addPod } = await appNamespace();
    await addPod('web-1');
    expect(await findings('stale-proxies')).toEqual([]);
    const stale = `info: pod/web-1 in namespace ${namespace} is stale: a restart gives it the proxy image proxy:next`;
    expect(await findings('stale-proxies', ['--proxy-image=proxy:next'])).toEqual([stale]);

    const bin = await mkdtemp(join(consul.dir, 'bin-'));
    for (const [name, file] of Object.entries(packageJson.bin)) await symlink(resolve(file), join(bin, name));
    const env = { PATH: bin + delimiter + process.env.PATH, KUBECONFIG: cluster.kubeconfig };
    const args = ['consul-injector', 'doctor', '-A', '--check=stale-proxies', '--proxy-image=proxy:next'];
    expect((await promisify(execFile)(programPath('kubectl'), args, { env })).stdout).toContain(stale);
  });

  it("the pods that need a restart before Consul's old CA can go", async () => {
    const { namespace, pods, addPod } = await appNamespace();
    await addPod('before');
    const { caPem } = await createAuthority();
    const [replica] = installation.replicas;
    await alter(`${SECRETS}/consul-injector-consul-ca`, (secret) => {
      secret.data['tls.crt'] = btoa(consul.caPem + caPem);
    });
    await replica.syncVolumes();
    await eventually(async () => {
      const { spec } = await cluster.ok('POST', `${pods}?dryRun=All`, podWith());
      expect(JSON.stringify(spec)).toContain(caPem.split('\n')[2]);
    });
    await addPod('after');
    expect(await findings('consul-ca')).toEqual([
      `warning: pod ${namespace}/before needs a restart: it lacks 1 of Consul's 2 CA(s)`,
    ]);
  });

  it('a quota that refuses injected pods, until a LimitRange fills in what our containers lack', async () => {
    const { namespace, pods, addDeployment } = await appNamespace();
    const home = `/api/v1/namespaces/${namespace}`;
    const hard = { 'limits.cpu': '8', 'limits.memory': '8Gi', cpu: '8' };
    await create(`${home}/resourcequotas`, { metadata: { name: 'team' }, spec: { hard } });
    // No controller runs here to start the quota's accounts.
    const used = { 'limits.cpu': '0', 'limits.memory': '0', cpu: '0' };
    await cluster.ok('PATCH', `${home}/resourcequotas/team/status`, { status: { hard, used } });
    const containers = [{ name: 'app', image: 'app', resources: { limits: { cpu: '1', memory: '64Mi' } } }];
    const tryPod = async () => (await cluster.request('POST', `${pods}?dryRun=All`, podWith({}, { containers }))).body;
    await eventually(async () => expect((await tryPod()).message).toContain('must specify limits.cpu'));
    expect(await findings('resource-quotas')).toEqual([expect.stringMatching(/^info: ResourceQuota .*\/team/)]);

    await addDeployment('web', {}, { containers });
    const [finding] = (await check('resource-quotas')).findings;
    expect(finding).toMatchObject({ severity: 'warning', message: expect.stringContaining(`${namespace}/team`) });
    expect(finding.remedy.match(/(?<=connectInject\.)[\w.]+/g)).toEqual([
      'initContainer.resources.limits.cpu',
      'lifecycleContainer.resources.limits.cpu',
      'sidecarProxy.resources.limits.cpu',
      'sidecarProxy.resources.limits.memory',
    ]);

    const limits = [{ type: 'Container', default: { cpu: '500m', memory: '256Mi' } }];
    await create(`${home}/limitranges`, { metadata: { name: 'defaults' }, spec: { limits } });
    await eventually(async () => expect((await tryPod()).kind).toBe('Pod'));
    expect(await findings('resource-quotas')).toEqual([]);
  });

  it("an account that lacks OpenShift's SCC, and only where its workload is redirected", async () => {
    expect(await check('openshift-scc', [DATAPLANE])).toMatchObject({ status: 'not-applicable' });
    const { namespace, addDeployment } = await appNamespace();
    const range = '1000700000/10000';
    const annotations = { 'openshift.io/sa.scc.uid-range': range, 'openshift.io/sa.scc.supplemental-groups': range };
    await cluster.ok('PATCH', `/api/v1/namespaces/${namespace}`, { metadata: { annotations } });
    await addDeployment('explicit', { 'transparent-proxy': 'false' }, { serviceAccountName: 'explicit' });
    expect(await findings('openshift-scc', [DATAPLANE])).toEqual([expect.stringMatching(/^info: no workload uses/)]);

    await addDeployment('web');
    expect(await findings('openshift-scc', [DATAPLANE])).toEqual([
      `warning: service account ${namespace}/web may not use the SCC privileged, which transparent proxy needs`,
    ]);
    const scc = { apiGroups: ['security.openshift.io'], resources: ['securitycontextconstraints'], verbs: ['use'] };
    await cluster.grant(namespace, 'web', [{ ...scc, resourceNames: ['privileged'] }], namespace);
    await eventually(async () => expect(await findings('openshift-scc', [DATAPLANE])).toEqual([]));
  });

  it.for([
    [{ 'kube-proxy-replacement': 'true', 'bpf-lb-sock': 'false' }, 'failed'],
    [{ 'kube-proxy-replacement': 'false', 'bpf-lb-sock': 'true' }, 'failed'],
    [{ 'kube-proxy-replacement': 'true', 'bpf-lb-sock-hostns-only': 'true' }, 'passed'],
    [{ 'kube-proxy-replacement': 'false' }, 'passed'],
  ])("whether Cilium balances inside pods, under the injector's own account: %j", async ([data, status]) => {
    await create('/api/v1/namespaces/kube-system/configmaps', { metadata: { name: 'cilium-config' }, data });
    const kubeconfig = await cluster.kubeconfigFor(NAMESPACE, installation.name);
    expect(await check('cilium', [DATAPLANE, `--kubeconfig=${kubeconfig}`])).toMatchObject({ status });
  });

  it("the namespaces that consul-k8s's webhook also covers", async () => {
    const { namespace } = await appNamespace({ mesh: 'both' });
    const webhook = {
      name: 'consul-connect-injector.consul.hashicorp.com',
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      failurePolicy: 'Ignore',
      clientConfig: { url: 'https://127.0.0.1:1/mutate' },
      rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['pods'], operations: ['CREATE'] }],
      namespaceSelector: { matchExpressions: [{ key: 'mesh', operator: 'Exists' }] },
    };
    await create(WEBHOOKS, { metadata: { name: 'consul-connect-injector' }, webhooks: [webhook] });
    expect(await findings('consul-k8s-overlap')).toEqual([
      `warning: namespace ${namespace} is also covered by consul-k8s's webhook consul-connect-injector`,
    ]);
  });
});

describe('doctor finds in Consul', () => {
  /** A Consul with no ACLs and no TLS. */
  let open: Consul;
  let grpcPort: number;
  beforeAll(async () => {
    grpcPort = await freePort();
    open = await startConsul({ config: { ports: { grpc: grpcPort } } });
  });
  afterAll(() => open?.stop());

  it('a server that does not answer, one with no leader, and one whose certificate is not trusted', async () => {
    const leaderless = await startConsul({ servers: 2, started: 1 });
    onTestFinished(() => leaderless.stop());
    const addresses = leaderless.servers.map(({ url }) => `--consul-address=${url}`);
    expect(await findings('consul-servers', addresses)).toEqual([
      `error: the Consul server at ${leaderless.url} has no leader`,
      expect.stringMatching(/^error: Consul does not answer: .*127\.0\.0\.2/),
    ]);
    expect((await check('consul-servers', [`--consul-ca-file=${cluster.caFile}`])).findings).toMatchObject([
      { remedy: expect.stringContaining('--consul-ca-file') },
    ]);
  });

  it('that the injector and Consul disagree on ACLs, and skips what only ACLs need', async () => {
    const ids = ['auth-method', 'agent-tokens', 'consul-permissions'];
    const report = await examine([...asAdmin(), `--consul-address=${open.url}`, ...ids.map((id) => `--check=${id}`)]);
    expect(findingsOf(report['auth-method'])).toEqual(['error: pods are told to log in, but Consul has ACLs off']);
    expect(withStatus(report, 'not-applicable')).toEqual(['consul-permissions', 'agent-tokens']);
  });

  it("no server at the address, and gives both of the official chart's names", async () => {
    const [{ remedy }] = (await check('consul-servers', [`--consul-address=http://127.0.0.1:${await freePort()}`]))
      .findings;
    expect(remedy).toMatch(/RELEASE-consul-server, or consul-server/);
  });

  it("that Consul's Service is missing, has no running pod or lacks the port, from outside the cluster", async () => {
    const { namespace, addPod, setStatus } = await appNamespace();
    const address = [`--consul-address=http://web.${namespace}.svc:8500`];
    const failure = (cause: string) => [expect.stringMatching(`^error: Consul does not answer: .*${cause}`)];
    expect(await findings('consul-servers', address)).toEqual(failure(`there is no Service ${namespace}/web`));
    await create(`/api/v1/namespaces/${namespace}/services`, serviceNamed('web'));
    expect(await findings('consul-servers', address)).toEqual(failure('no running pod is behind Service'));
    await addPod('web-1');
    await setStatus('web-1', { phase: 'Running', podIP: '127.0.0.9', podIPs: [{ ip: '127.0.0.9' }] });
    expect(await findings('consul-servers', address)).toEqual(failure('does not pass port 8500 on to its pods'));
  });

  it("a gRPC port that is closed or is the HTTP port, and names the servers' own", async () => {
    const dial = (port: number) =>
      check('consul-grpc', [DATAPLANE, `--consul-address=${open.url}`, `--consul-grpc-port=${port}`]);
    expect(await dial(grpcPort)).toMatchObject({ status: 'passed' });
    // Older servers do not tell their ports.
    const remedy = open.atLeast(1, 14) ? `(--consul-grpc-port) to ${grpcPort},` : 'Turn ports.grpc on';
    for (const port of [await freePort(), open.port]) {
      expect((await dial(port)).findings).toMatchObject([
        { message: expect.stringMatching(`^proxies cannot reach .*:${port}`), remedy: expect.stringContaining(remedy) },
      ]);
    }
  });

  it('pods that expect ::1 from servers that bind IPv4', async () => {
    expect(await findings('dual-stack', [DATAPLANE])).toEqual([]);
    await alter(`/apis/apps/v1/namespaces/${NAMESPACE}/deployments/${installation.name}`, ({ spec }) => {
      spec.template.spec.containers[0].args.push('--dual-stack');
    });
    const cause = consul.atLeast(1, 22)
      ? 'server server-0 binds 127.0.0.1'
      : `${consul.version} makes only IPv4 listeners`;
    expect(await findings('dual-stack', [DATAPLANE])).toEqual([
      expect.stringMatching(/^error: this cluster's Services have IPv4 addresses, but .* on ::1/),
      `error: pods expect their proxy on ::1, but it listens on 127.0.0.1: Consul ${cause}`,
    ]);
  });

  it('a version that does not fit the proxy image', async () => {
    const image = 'hashicorp/consul-dataplane:2.40.0';
    expect(await findings('consul-version', ['--proxy=dataplane', `--proxy-image=${image}`])).toEqual([
      consul.atLeast(1, 14)
        ? `warning: ${image} is not made for Consul ${consul.version}`
        : `error: Consul ${consul.version} is too old for consul-dataplane`,
    ]);
  });

  it("the instance, node and token of a pod that is gone, and none of a live pod's", async () => {
    const { namespace, pods, addPod } = await appNamespace();
    const Node = `gone-virtual-${cluster.clusterId.slice(0, 8)}`;
    const ours = { 'managed-by': 'consul-injector', 'k8s-cluster-id': cluster.clusterId };
    const BearerToken = await cluster.accountToken(namespace, 'web');
    // The paused controller makes no role for the name's owner.
    await admin('PUT', '/v1/acl/role', {
      Name: `${method}_${namespace}_web`,
      ServiceIdentities: [{ ServiceName: 'web' }],
    });
    for (const name of ['dead', 'alive']) {
      const { uid } = (await addPod(name)).metadata;
      const Meta = { ...ours, 'pod-name': name, 'pod-uid': uid, 'k8s-namespace': namespace };
      const place = { Node: name === 'dead' ? Node : `here-${Node}`, Address: '127.0.0.9', NodeMeta: ours };
      await admin('PUT', '/v1/catalog/register', { ...place, Service: { ID: name, Service: 'web', Meta } });
      const login = { pod: `${namespace}/${name}`, 'pod-uid': uid, cluster: cluster.clusterId };
      await consul.ok('POST', '/v1/acl/login', { AuthMethod: method, BearerToken, Meta: login });
    }
    await cluster.ok('DELETE', `${pods}/dead`);
    expect((await findings('orphans')).sort()).toEqual([
      expect.stringContaining(`warning: orphaned instance dead on ${Node}`),
      expect.stringContaining(`warning: orphaned node ${Node}`),
      expect.stringMatching(/^warning: orphaned token .*\/dead/),
    ]);
    expect(await admin('GET', '/v1/catalog/service/web')).toHaveLength(2);
  });

  it('a reviewer token that expires, is refused or lacks its role, a missing rule and a missing method', async () => {
    const path = `/v1/acl/auth-method/${method}`;
    const stored = await admin('GET', path);
    const ServiceAccountJWT = await cluster.accountToken(NAMESPACE, 'unprivileged');
    await admin('PUT', path, { ...stored, Config: { ...stored.Config, ServiceAccountJWT } });
    await admin('DELETE', `/v1/acl/binding-rule/${(await admin('GET', '/v1/acl/binding-rules'))[0].ID}`);
    expect(await findings('auth-method')).toEqual([
      `error: auth method ${method} has no binding rule, so every login is refused`,
      expect.stringMatching(/^error: auth method .* cannot have tokens reviewed at https:.*forbidden/),
      expect.stringMatching(/^warning: the reviewer token of auth method .* is good only until/),
      `error: the reviewer account ${NAMESPACE}/unprivileged may not create tokenreviews, get serviceaccounts`,
    ]);
    await admin('DELETE', path);
    expect(await findings('auth-method')).toEqual([`error: Consul has no auth method ${method}`]);
    await aclInit();
    expect(await findings('auth-method')).toEqual([]);
  });

  it('the agents with no working token, and none where acl-init has run', async () => {
    expect(await watching.healthy).toMatchObject({ status: 'passed', findings: [] });
    expect(findingsOf((await watching.broken)['agent-tokens'])).toEqual([
      expect.stringContaining('error: Consul client laptop has no working agent token: it has never written its node'),
      expect.stringContaining('error: Consul server server-1 has no working agent token: it has stopped writing'),
    ]);
  });

  it("an injector's token that lacks a right, is unknown, or is missing", async () => {
    const policy = (await admin('GET', '/v1/acl/policies')).find(({ Name }) => Name === `${method}-controller`);
    await admin('PUT', `/v1/acl/policy/${policy.ID}`, { ...policy, Rules: 'node_prefix "" { policy = "write" }' });
    const env = { CONSUL_HTTP_TOKEN: consul.token };
    expect(await findings('consul-permissions', [], env)).toEqual([
      "error: the injector's Consul token lacks service:write, acl:write",
    ]);
    const secret = `${SECRETS}/consul-injector-acl-token`;
    await cluster.ok('PATCH', secret, { stringData: { token: crypto.randomUUID() } });
    expect(await findings('consul-permissions')).toEqual([expect.stringContaining("not know the injector's token")]);
    await cluster.ok('PATCH', secret, { data: null });
    expect(await findings('consul-permissions')).toEqual([expect.stringContaining('the injector has no Consul token')]);
  });
});

describe('with transparent proxy by default, doctor finds', () => {
  it("a platform's policy that refuses the init container, but admits a pod without it", async () => {
    await installation.stopReplicas();
    await installation.startReplica([DATAPLANE]);
    await installation.answering();
    expect(await findings('dry-run', [DATAPLANE])).toEqual([]);

    const admission = '/apis/admissionregistration.k8s.io/v1';
    const metadata = { name: 'no-net-admin' };
    const resourceRules = [{ apiGroups: [''], apiVersions: ['v1'], resources: ['pods'], operations: ['CREATE'] }];
    const expression = `object.spec.?initContainers.orValue([]).all(c, !('NET_ADMIN' in c.?securityContext.?capabilities.?add.orValue([])))`;
    const validations = [{ expression, reason: 'Forbidden', message: 'NET_ADMIN is not allowed' }];
    await create(`${admission}/validatingadmissionpolicies`, {
      metadata,
      spec: { matchConstraints: { resourceRules }, validations },
    });
    await create(`${admission}/validatingadmissionpolicybindings`, {
      metadata,
      spec: { policyName: metadata.name, validationActions: ['Deny'] },
    });
    await eventually(async () =>
      expect((await check('dry-run', [DATAPLANE])).findings).toMatchObject([
        {
          message: expect.stringMatching(/with transparent proxy .* was refused: .*403: .*NET_ADMIN is not allowed/),
          remedy: expect.stringContaining('allow-net-admin'),
        },
      ]),
    );
  });
});

describe("with verify_incoming on Consul's HTTPS port, doctor finds", () => {
  it('that pods are turned away, also when a certificate lets doctor itself in', async () => {
    const clients = await createAuthority();
    const [ca_file, certFile, keyFile] = ['clients.crt', 'client.crt', 'client.key'].map((name) =>
      join(consul.dir, name),
    );
    const { cert, key } = await clients.issue(['doctor']);
    await Promise.all([writeFile(ca_file, clients.caPem), writeFile(certFile, cert), writeFile(keyFile, key)]);
    await consul.servers[0].stop();
    await consul.servers[0].start(
      consul.atLeast(1, 12)
        ? { tls: { https: { ca_file, verify_incoming: true } } }
        : { ca_file, verify_incoming_https: true },
    );
    const refusal = `${consul.url} has verify_incoming on, and got no client certificate that it trusts`;
    expect((await check('consul-servers')).findings).toMatchObject([
      { message: `Consul does not answer: ${refusal}`, remedy: expect.stringContaining('--consul-client-cert-file') },
    ]);
    const certificate = [`--consul-client-cert-file=${certFile}`, `--consul-client-key-file=${keyFile}`];
    await eventually(async () =>
      expect(await findings('consul-servers', certificate)).toEqual([`error: pods cannot call Consul: ${refusal}`]),
    );
  });
});

describe('with no replica to mend it, doctor finds in the webhook', () => {
  beforeAll(() => installation.stopReplicas());

  it('that a pod is refused, or let through with no sidecar', async () => {
    expect(await findings('dry-run')).toEqual([expect.stringMatching(/was refused: .*failed calling webhook/)]);
    await alter(installation.webhookPath, ({ webhooks }) =>
      webhooks.forEach((hook) => (hook.failurePolicy = 'Ignore')),
    );
    await eventually(async () =>
      expect(await findings('dry-run')).toEqual([expect.stringContaining('came back with no sidecar')]),
    );
  });

  it('a Service with no ready endpoint', async () => {
    await alter(installation.webhookPath, ({ webhooks }) => {
      const service = { namespace: NAMESPACE, name: installation.name };
      for (const hook of webhooks) hook.clientConfig = { service, caBundle: hook.clientConfig.caBundle };
    });
    const slice = (name: string, ready: boolean) =>
      create(`/apis/discovery.k8s.io/v1/namespaces/${NAMESPACE}/endpointslices`, {
        metadata: { name, labels: { 'kubernetes.io/service-name': installation.name } },
        addressType: 'IPv4',
        endpoints: [{ addresses: ['192.0.2.1'], conditions: { ready } }],
      });
    await slice('starting', false);
    expect(await findings('webhook-endpoints')).toEqual([expect.stringContaining('has no ready endpoint')]);
    await slice('serving', true);
    expect(await findings('webhook-endpoints')).toEqual([]);
  });

  it("a caBundle that is empty or is another CA's", async () => {
    await alter(installation.webhookPath, ({ webhooks: [first, second] }) => {
      delete first.clientConfig.caBundle;
      second.clientConfig.caBundle = btoa(cluster.caPem);
    });
    expect(await findings('webhook-ca-bundle')).toEqual([
      expect.stringMatching(/^error: webhook annotated\.pods.* has no caBundle$/),
      expect.stringMatching(/^error: the caBundle of webhook namespace\.pods.* has no valid CA/),
    ]);
  });

  it.for([
    ['has expired', -1000, '127.0.0.1', /^error: the certificate in Secret .* expired at/],
    ['is overdue for renewal', 600_000, '127.0.0.1', /^warning: the certificate in Secret .* expires at/],
    ['is for another name', 86_400_000, 'other.test', /^error: the certificate in Secret .* is not for 127\.0\.0\.1$/],
  ] as const)('a certificate that %s', async ([, validForMs, host, expected]) => {
    const { cert } = await (await createAuthority()).issue([host], { validForMs });
    await alter(`${SECRETS}/${installation.name}-tls`, ({ data }) => (data['tls.crt'] = btoa(cert)));
    expect(await findings('webhook-certificate')).toEqual([expect.stringMatching(expected)]);
  });

  it('that it is not registered, and that the Deployment is gone', async () => {
    await cluster.ok('DELETE', installation.webhookPath);
    const unregistered = 'error: no MutatingWebhookConfiguration sends new pods to this injector';
    expect(await findings('webhook-registration')).toEqual([unregistered]);
    await cluster.ok('DELETE', `/apis/apps/v1/namespaces/${NAMESPACE}/deployments/${installation.name}`);
    expect(await findings('webhook-registration', [`--namespace=${NAMESPACE}`])).toEqual([
      `error: namespace ${NAMESPACE} has no Deployment of consul-injector`,
      unregistered,
    ]);
  });
});
