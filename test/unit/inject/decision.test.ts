import { describe, expect, it } from 'vitest';
import { applied, decideOn, injectPod, podWith, serviceNamed } from '../../support/injection.ts';

const messages = (findings) => findings.map(({ message }) => message);
const plain = () => podWith({}, {}, { annotations: undefined });
const IGNORED = { 'consul.hashicorp.com/service-ignore': 'true' };
const optedIn = (value: string) => ({ labels: { 'consul-injector/inject': value } });

describe('opting in', () => {
  it.each([
    ['the annotation', podWith(), {}, 'annotation'],
    ['the annotation, spelt as Go allows', podWith({ 'connect-inject': 'T' }), {}, 'annotation'],
    ["the namespace's label", plain(), { namespace: optedIn('true') }, 'namespace'],
    ["the namespace's label, in other meshes' word", plain(), { namespace: optedIn('enabled') }, 'namespace'],
    ['the flag', plain(), { args: ['--default-inject=true'] }, 'default'],
    ['the annotation against the namespace', podWith(), { namespace: optedIn('false') }, 'annotation'],
    ['an earlier injection', injectPod(plain(), { args: ['--default-inject=true'] }), {}, 'record'],
  ])('goes by %s', (_, pod, around, optIn) => {
    expect(decideOn(pod, around)).toMatchObject({ kind: 'inject', optIn });
  });

  it.each([
    ['nothing asks', plain(), {}, 'not-opted-in'],
    [
      'the namespace is disabled',
      plain(),
      { namespace: optedIn('disabled'), args: ['--default-inject=true'] },
      'not-opted-in',
    ],
    ['the pod says no', podWith({ 'connect-inject': 'false' }), { namespace: optedIn('true') }, 'opted-out'],
    [
      'the namespace says no',
      plain(),
      { namespace: optedIn('false'), args: ['--default-inject=true'] },
      'not-opted-in',
    ],
    [
      'only the flag asks',
      { ...plain(), spec: { hostNetwork: true } },
      { args: ['--default-inject=true'] },
      'host-network',
    ],
  ])('skips quietly where %s', (_, pod, around, code) => {
    expect(decideOn(pod, around)).toMatchObject({ kind: 'skip', code, asked: false, patch: [], warnings: [] });
  });

  it("names a value of the namespace's label that means nothing, unless the pod decides for itself", () => {
    const namespace = optedIn('yes');
    const warning = 'label consul-injector/inject of namespace shop is ignored: "yes" is not "true" or "false"';
    expect(messages(decideOn(plain(), { namespace }).warnings)).toEqual([warning]);
    expect(messages(decideOn(plain(), { namespace, args: ['--default-inject=true'] }).warnings)).toEqual([warning]);
    expect(decideOn(podWith(), { namespace }).warnings).toEqual([]);
  });

  it('points out an opt-in that is misspelt, or a label', () => {
    const pod = podWith(
      {},
      {},
      {
        annotations: { 'consul.hashicorp.io/connect-inject': 'true' },
        labels: { 'consul.hashicorp.com/connect-inject': 'true' },
      },
    );
    expect(messages(decideOn(pod).warnings)).toEqual([
      'consul.hashicorp.com/connect-inject has no effect as a label; make it an annotation',
      'consul.hashicorp.io/connect-inject: unknown annotation; did you mean consul.hashicorp.com/connect-inject?',
    ]);
  });
});

describe('a pod that asks and cannot be injected', () => {
  const onlyOs = (operator, values) => ({
    affinity: {
      nodeAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: {
          nodeSelectorTerms: [{ matchExpressions: [{ key: 'kubernetes.io/os', operator, values }] }],
        },
      },
    },
  });

  it.each([
    ['system-namespace', podWith(), { namespace: { name: 'kube-system' } }],
    [
      'denied-namespace',
      podWith({ 'connect-inject': 'yes' }),
      { args: ['--deny-namespace=shop', '--allow-namespace=shop'] },
    ],
    ['unlisted-namespace', podWith(), { args: ['--allow-namespace=bank'] }],
    ['own-pod', podWith({}, {}, { labels: { 'consul-injector/control-plane': 'true' } }), {}],
    ['injected-by-consul-k8s', podWith({ 'connect-inject-status': 'injected' }), {}],
    [
      'injected-by-consul-k8s',
      podWith({}, {}, { labels: { 'consul.hashicorp.com/connect-inject-managed-by': 'x' } }),
      {},
    ],
    ['service-ignore', podWith({}, {}, { labels: IGNORED }), {}],
    ['host-network', podWith({}, { hostNetwork: true }), {}],
    ['windows', podWith({}, { os: { name: 'windows' } }), {}],
    ['windows', podWith({}, { nodeSelector: { 'kubernetes.io/os': 'windows' } }), {}],
    ['windows', podWith({}, onlyOs('In', ['windows'])), {}],
    ['windows', podWith({}, onlyOs('NotIn', ['linux'])), {}],
    ['static-pod', podWith({ 'kubernetes.io/config.mirror': 'abc' }), {}],
  ])('is skipped as %s, with the reason as a warning', (code, pod, around) => {
    const decision = decideOn(pod, around);
    expect(decision).toMatchObject({ kind: 'skip', code, asked: true, patch: [] });
    expect(messages(decision.warnings)).toEqual([`the pod is not injected: ${decision.reason}`]);
  });

  it('is injected if it only keeps off Windows', () => {
    expect(decideOn(podWith({}, onlyOs('NotIn', ['windows']))).kind).toBe('inject');
  });
});

describe('naming', () => {
  const headless = serviceNamed('a-headless', { clusterIP: 'None' });
  const asDefault = (metadata = {}) => podWith({}, { serviceAccountName: undefined }, metadata);
  const ownedBy = (kind, name) =>
    asDefault({ labels: { 'pod-template-hash': '5f48' }, ownerReferences: [{ kind, name, controller: true }] });

  it.each([
    [
      'the annotation',
      podWith({ 'connect-service': 'store' }),
      { services: [serviceNamed('front')] },
      'store',
      'annotation',
    ],
    ['the account, with ACLs', podWith(), { args: ['--acls'], services: [serviceNamed('front')] }, 'web', 'account'],
    ['the Service', podWith(), { services: [serviceNamed('front')] }, 'front', 'service'],
    [
      'the Service named like the account',
      podWith(),
      { services: [serviceNamed('a'), serviceNamed('web', { clusterIP: 'None' })] },
      'web',
      'service',
    ],
    [
      'the first Service that is not headless',
      podWith(),
      { services: [serviceNamed('c'), headless, serviceNamed('b')] },
      'b',
      'service',
    ],
    [
      'the Service that is not ignored',
      podWith(),
      { services: [serviceNamed('web', {}, IGNORED), headless] },
      'a-headless',
      'service',
    ],
    [
      'the Service that the pod picks',
      podWith({ 'kubernetes-service': 'c' }),
      { services: [serviceNamed('b'), serviceNamed('c')] },
      'c',
      'service',
    ],
    [
      'the account, where each Service is ignored',
      podWith(),
      { services: [serviceNamed('front', {}, IGNORED)] },
      'web',
      'fallback',
    ],
    ['the Deployment', ownedBy('ReplicaSet', 'shop-5f48'), {}, 'shop', 'fallback'],
    ['the CronJob', ownedBy('Job', 'report-29000000'), {}, 'report', 'fallback'],
    ['the Job with a date in its name', ownedBy('Job', 'migrate-20250101'), {}, 'migrate-20250101', 'fallback'],
    [
      'the Rollout',
      asDefault({
        labels: { 'rollouts-pod-template-hash': '6c9' },
        ownerReferences: [{ kind: 'ReplicaSet', name: 'quotes-6c9', controller: true }],
      }),
      {},
      'quotes',
      'fallback',
    ],
    [
      'the DeploymentConfig',
      podWith(
        { 'openshift.io/deployment-config.name': 'shop' },
        { serviceAccountName: undefined },
        { ownerReferences: [{ kind: 'ReplicationController', name: 'shop-3', controller: true }] },
      ),
      {},
      'shop',
      'fallback',
    ],
    ['the Job', ownedBy('Job', 'migrate-2'), {}, 'migrate-2', 'fallback'],
    ["the template's workload", asDefault(), { workload: { kind: 'StatefulSet', name: 'db' } }, 'db', 'fallback'],
    ['the bare pod', asDefault({ name: undefined, generateName: 'probe-' }), {}, 'probe', 'fallback'],
  ])('takes %s', (_, pod, around, name, namedBy) => {
    expect(decideOn(pod, around).record).toMatchObject({ services: [{ name }], namedBy });
  });

  it('names the label that settles several Services', () => {
    expect(messages(decideOn(podWith(), { services: [serviceNamed('b'), serviceNamed('c')] }).warnings)).toEqual([
      'several Services select this pod (b, c); it joins as "b". Label the others consul.hashicorp.com/service-ignore=true, or set consul.hashicorp.com/connect-service',
    ]);
  });

  it.each([
    [podWith({ 'connect-service': 'store' }), /"store" differs from the service account "web"/],
    [podWith({ 'connect-service': 'store' }, { serviceAccountName: '' }), /account "default".*named "store"/],
    [asDefault(), /account "default", which gets no Consul token/],
    [podWith({}, { serviceAccountName: 'web.v2' }), /"web.v2" cannot be a Consul identity/],
  ])('with ACLs, denies a pod that could not log in as its service (%#)', (pod, message) => {
    expect(messages(decideOn(pod, { args: ['--acls'] }).problems)).toEqual([expect.stringMatching(message)]);
  });
});

describe('the port', () => {
  const withPorts = (...lists) => podWith({}, { containers: lists.map((ports, n) => ({ name: `c${n}`, ports })) });
  const to = (targetPort) => ({ services: [serviceNamed('web', { ports: [{ port: 80, targetPort }] })] });

  it.each([
    ["the Service's target", withPorts([{ containerPort: 81 }]), to(82), 82],
    [
      "else the first container's first TCP port",
      withPorts([{ containerPort: 53, protocol: 'UDP' }, { containerPort: 81 }], [{ containerPort: 83 }]),
      {},
      81,
    ],
    ["else any container's", withPorts([], [{ containerPort: 83 }]), {}, 83],
    ['none for "0"', podWith({ 'connect-service-port': '0' }), {}, 0],
    ['none for "-1"', podWith({ 'connect-service-port': '-1' }), {}, 0],
    ['else none', withPorts([]), {}, 0],
  ])('is %s', (_, pod, around, port) => {
    expect(decideOn(pod, around).record.services[0].port).toBe(port);
  });

  it('is warned of if it is declared only for UDP, until it is declared for TCP too', () => {
    const udp = { name: 'dns', containerPort: 53, protocol: 'UDP' };
    const warningsWith = (...ports) =>
      messages(decideOn(podWith({ 'connect-service-port': 'dns' }, { containers: [{ name: 'app', ports }] })).warnings);
    expect(warningsWith(udp)).toEqual([expect.stringContaining('port 53 is declared only for UDP')]);
    expect(warningsWith(udp, { containerPort: 53 })).toEqual([]);
  });
});

describe('a denial', () => {
  it('lists every problem, each with the annotation, the value and the form', () => {
    const pod = podWith({
      'connect-inject': 'yes',
      'connect-service-upstreams': 'db,cache:none',
      'sidecar-proxy-cpu-limit': 'lots',
      'consul-injector/prestop-timeout': '10',
    });
    expect(messages(decideOn(pod).problems)).toEqual([
      'consul.hashicorp.com/connect-inject: "yes" is not a boolean; write "true" or "false"',
      'consul.hashicorp.com/connect-service-upstreams: "db" has no port; write name:port, such as db:5432. in "cache:none", "none" is not a port; write a number from 1 to 65535 or a container port\'s name',
      'consul.hashicorp.com/sidecar-proxy-cpu-limit: "lots" is not a quantity; write one such as 100m, 0.5 or 128Mi',
      'consul-injector/prestop-timeout: "10" is not a duration; write a number and a unit, such as 500ms, 10s or 2m',
    ]);
  });

  const manyMeta = Object.fromEntries(Array.from({ length: 57 }, (_, n) => [`service-meta-k${n}`, 'v']));
  const manyUpstreams = (count) => Array.from({ length: count }, (_, n) => `s${n}:${30000 + n}`).join();
  const twoServices = { 'connect-service': 'a,b', 'connect-service-port': '1,2' };

  it.each([
    [
      podWith({}, { containers: [{ name: 'consul-dataplane' }] }),
      /container consul-dataplane has a name that the injector uses/,
    ],
    [
      podWith({}, { volumes: [{ name: 'consul-connect-inject-data' }] }),
      /volume consul-connect-inject-data has a name/,
    ],
    [podWith({ 'connect-service-port': '20000' }), /port 20000 is taken by the proxy's public listener/],
    [podWith({ 'connect-service-upstreams': 'db:8080' }), /port 8080 of "db" is also used by the app/],
    [podWith({ 'connect-service-upstreams': 'db:19000' }), /used by Envoy's admin interface/],
    [
      podWith({ 'enable-metrics': 'true', 'prometheus-scrape-port': '20100' }),
      /prometheus-scrape-port: port 20100 cannot serve/,
    ],
    [podWith({ 'enable-metrics': 'true', 'prometheus-cert-file': '/c' }), /prometheus-ca-file: is missing/],
    [podWith({ 'connect-service': 'consul' }), /kept for Consul's servers/],
    [podWith({ 'connect-service': 'a b' }), /"a b" is not a Consul name/],
    [podWith({ ...twoServices, 'connect-service': 'a,A', 'transparent-proxy': 'false' }), /lists a name twice/],
    [podWith({ 'connect-service': 'a,b', 'transparent-proxy': 'false' }), /2 services need a port each/],
    [podWith(twoServices), /transparent-proxy: a pod with several services cannot be redirected/],
    [podWith({ 'service-meta-a.b': 'c' }), /service-meta-a.b: Consul refuses this key/],
    [podWith({ 'service-meta-a': 'é'.repeat(300) }), /600 bytes; Consul takes at most 512/],
    [podWith(manyMeta), /service-meta-k56: is more meta than Consul takes/],
    [podWith({ 'sidecar-proxy-cpu-request': '2', 'sidecar-proxy-cpu-limit': '500m' }), /"2" is above the limit "500m"/],
    [podWith({ 'consul-sidecar-user-volume': '{"name":"a"}' }), /has another form; write a list of volumes/],
    [podWith({ 'consul-sidecar-user-volume-mount': '[{"name":"a","mountPath":"/a"}]' }), /the pod has no volume "a"/],
    [podWith({ 'transparent-proxy-exclude-outbound-cidrs': '10.0.0.0/8 -j ACCEPT' }), /is not an address or CIDR/],
    [podWith({ 'transparent-proxy-exclude-inbound-ports': '9:1' }), /"9:1" is not a port or a range/],
    [podWith({ 'transparent-proxy-exclude-uids': 'root' }), /"root" is not a user id/],
    [podWith({ 'connect-service-upstreams': manyUpstreams(501) }), /lists 501 upstreams; the most is 500/],
    [
      podWith(
        { 'connect-service-upstreams': manyUpstreams(500) },
        { containers: Array.from({ length: 41 }, (_, n) => ({ name: `c${n}` })) },
      ),
      /too large/,
    ],
    [podWith({ 'service-tags': 'x'.repeat(300_000) }), /is longer than 262144 characters/],
    [podWith({ 'consul-injector/record': '{"v":1}' }), /record: is damaged at cluster/],
    [podWith({ 'consul-injector/record': '{"v":2}' }), /has version 2, from a later release/],
    [podWith({ 'consul-injector/init-before': 'z,'.repeat(1001) }), /lists 1001 items; the most is 1000/],
    [podWith({}, { initContainers: Array.from({ length: 1000 }, () => ({ name: 'z' })) }), /has 1001 containers/],
    [podWith({}, { containers: null }), /a pod needs a container/],
    [podWith({}, { containers: 'app' }), /^spec.containers has a string where Kubernetes wants a list$/],
    [
      podWith({ 'connect-inject': true as any }),
      /connect-inject"\] is the boolean true where Kubernetes wants a string/,
    ],
  ])('meets what could never start: %# %s', (pod, message) => {
    expect(messages(decideOn(pod).problems ?? [])).toEqual([expect.stringMatching(message)]);
  });

  it('meets an upstream that the builtin proxy cannot reach', () => {
    const { problems } = decideOn(podWith({ 'connect-service-upstreams': 'db:1:dc2' }), { args: ['--proxy=builtin'] });
    expect(messages(problems)).toEqual([expect.stringContaining('"db" is beyond the builtin proxy')]);
  });
});

describe('a warning', () => {
  const fixed = { limits: { cpu: '1', memory: '1Gi' } };

  it.each([
    [podWith({ 'connect-service-upstream': 'db:1' }), /did you mean consul.hashicorp.com\/connect-service-upstreams\?/],
    [podWith({ 'drain-delay': '1s' }), /did you mean consul-injector\/drain-delay\?/],
    [podWith({ 'consul-injector/frobnicate': '1' }), /unknown annotation; it has no effect/],
    [podWith({ 'service-ignore': 'true' }), /make it a label/],
    [podWith({ 'service-meta-pod-uid': 'x' }), /the injector sets this key itself/],
    [podWith({ 'proxy-config-map': '{' }), /proxy-config-map: ignored: "\{" is not JSON/],
    [podWith({ 'kubernetes-service': 'later' }), /no Service "later" selects this pod yet/],
    [
      podWith({ 'connect-service-upstreams': 'db.prod:1', 'transparent-proxy': 'false' }),
      /global.enableConsulNamespaces/,
    ],
    [
      podWith({ 'connect-service-upstreams': '3scale:1', 'transparent-proxy': 'false' }),
      /gets no environment variables/,
    ],
    [podWith({ 'connect-service-upstreams': 'db:1' }), /only local port 1 reaches it and calls to its Service fail/],
    [podWith({ 'consul-injector/init-before': 'vault' }), /no init container "vault"/],
    [podWith({ 'prometheus-scrape-port': '9999' }), /has no effect without consul.hashicorp.com\/enable-metrics$/],
    [
      podWith({ 'transparent-proxy': 'false', 'transparent-proxy-exclude-uids': '1' }),
      /no effect without transparent proxy/,
    ],
    [podWith({}, { terminationGracePeriodSeconds: 2 }), /is 2, and the preStop hook may need 4s/],
    [podWith({ 'consul-injector/prestop-timeout': '1m' }), /is 30, and the preStop hook may need 1m/],
    [podWith({}, { containers: [{ name: 'app', resources: fixed }] }), /loses its Guaranteed QoS class/],
  ])('meets what starts but may surprise: %# %s', (pod, message) => {
    const decision = decideOn(pod);
    expect(decision.kind).toBe('inject');
    expect(messages(decision.warnings)).toEqual([expect.stringMatching(message)]);
  });

  it('says that the builtin proxy cannot redirect', () => {
    const decision = decideOn(podWith({ 'transparent-proxy': 'true' }), { args: ['--proxy=builtin'] });
    expect(decision.record.transparent).toBeUndefined();
    expect(messages(decision.warnings)).toEqual([
      'consul.hashicorp.com/transparent-proxy: has no effect with the builtin proxy',
    ]);
  });
});

describe('a pod that was injected before', () => {
  const args = ['--acls'];
  const original = podWith({ 'connect-service-upstreams': 'db:5432' });

  it('is brought up to date in another namespace and cluster', () => {
    const there = { args, namespace: { name: 'bank' }, clusterId: 'ffffffff-1' };
    const restored = injectPod(injectPod(original, { args }), there);
    const fresh = injectPod(original, there);
    expect(JSON.stringify(restored)).not.toMatch(/shop|0c1d2e3f/);
    expect(restored).toEqual(fresh);
  });

  it('loses our containers where it is no longer to be injected', () => {
    const injected = injectPod(original, { args });
    expect(applied(injected, decideOn(injected, { args: ['--deny-namespace=shop'] }).patch)).toEqual(original);
  });

  it('keeps later edits to what we rewrote', () => {
    const app = { name: 'app', readinessProbe: { httpGet: { path: '/old', port: 80 } } };
    const pod = injectPod({ ...original, spec: { ...original.spec, containers: [app] } }, { args });
    pod.spec.containers[0].readinessProbe.httpGet.path = '/new';
    pod.spec.containers[0].env[0].value = 'localhost';

    const second = injectPod(pod, { args, namespace: { name: 'bank' } });
    expect(second.spec.containers[0].env).toEqual(pod.spec.containers[0].env);
    expect(second.spec.initContainers[0].env.at(-1).value).toContain('"path":"/new"');
    expect(second.metadata.annotations['consul-injector/record']).toContain('"path":"/new"');
  });

  it("keeps a mirror's image and a LimitRange's limits in a container that it must rebuild, until our settings change", () => {
    const pod = injectPod(original, { args });
    const theirs = { image: 'mirror.example/ours:1', resources: { limits: { cpu: '1' } } };
    Object.assign(pod.spec.initContainers[0], theirs);
    pod.spec.containers.push({ name: 'agent', livenessProbe: { tcpSocket: { port: 8200 } } });

    const [lifecycle] = injectPod(pod, { args }).spec.initContainers;
    expect(lifecycle).toMatchObject(theirs);
    expect(lifecycle.env.at(-1).name).toBe('CONSUL_INJECTOR_PROBE_RELAY');
    expect(injectPod(pod, { args: [...args, '--image=ours:2'] }).spec.initContainers[0].image).toBe('ours:2');
  });

  it('keeps what other webhooks changed, and covers the containers that they added', () => {
    const pod = injectPod(podWith({ 'connect-service-upstreams': 'db:5432', 'consul-injector/init-before': 'vault' }), {
      args,
    });
    pod.spec.initContainers[1].image = 'mirror.example/dataplane:1';
    pod.spec.initContainers.unshift({ name: 'first' });
    pod.spec.initContainers.push({ name: 'vault' });
    pod.spec.volumes.push({ name: 'secrets', emptyDir: {} });
    pod.spec.dnsConfig = { options: [{ name: 'edns0' }] };
    pod.spec.containers.push({ name: 'agent', readinessProbe: { httpGet: { path: '/up', port: 8200 } } });

    const second = injectPod(pod, { args });
    expect(second.spec.initContainers.map(({ name }) => name)).toEqual([
      'first',
      'vault',
      'consul-lifecycle',
      'consul-dataplane',
      'consul-connect-inject-init',
    ]);
    expect(second.spec.initContainers[3].image).toBe('mirror.example/dataplane:1');
    expect(second.spec).toMatchObject({
      terminationGracePeriodSeconds: 33,
      volumes: pod.spec.volumes,
      dnsConfig: pod.spec.dnsConfig,
    });
    expect(second.spec.containers[0]).toEqual(pod.spec.containers[0]);
    expect(second.spec.containers[1]).toEqual({
      name: 'agent',
      env: pod.spec.containers[0].env,
      lifecycle: { preStop: { sleep: { seconds: 3 } } },
      readinessProbe: { httpGet: { path: '/0', port: 20700, scheme: 'HTTP' } },
    });
    expect(decideOn(second, { args }).patch).toEqual([]);
  });
});
