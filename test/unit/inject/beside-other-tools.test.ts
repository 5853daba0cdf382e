import { describe, expect, it } from 'vitest';
import { misplacedAnnotations } from '../../../src/inject/misplaced-annotations.ts';
import { uninject } from '../../../src/inject/uninject.ts';
import { applied, decideOn, injectPod, podWith } from '../../support/injection.ts';
import released from '../../support/released-pod.json';

const INJECT = 'consul.hashicorp.com/connect-inject';
const messages = (findings) => findings.map(({ message }) => message);

describe('another mesh', () => {
  it.each([
    ['Istio', { labels: { 'istio-injection': 'enabled' } }],
    ['Istio', { labels: { 'istio.io/rev': 'canary' } }],
    ["Istio's ambient mode", { labels: { 'istio.io/dataplane-mode': 'ambient' } }],
    ['Linkerd', { annotations: { 'linkerd.io/inject': 'enabled' } }],
    ['Kuma', { labels: { 'kuma.io/sidecar-injection': 'enabled' } }],
    [
      'Open Service Mesh',
      {
        labels: { 'openservicemesh.io/monitored-by': 'osm' },
        annotations: { 'openservicemesh.io/sidecar-injection': 'enabled' },
      },
    ],
    ['AWS App Mesh', { labels: { 'appmesh.k8s.aws/sidecarInjectorWebhook': 'enabled' } }],
  ])('%s is warned of in its namespace, until the pod opts out as the warning says', (mesh, namespace) => {
    const pod = podWith();
    const { code, warnings } = decideOn(pod, { namespace });
    expect([code, messages(warnings)]).toEqual([undefined, [expect.stringContaining(`asks for ${mesh};`)]]);
    const [, field, key, value] = /the (label|annotation) (\S+)=(\w+)/.exec(warnings[0].message);
    pod.metadata[`${field}s`][key] = value;
    expect(decideOn(pod, { namespace })).toMatchObject({ kind: 'inject', warnings: [] });
  });

  it.each([
    ['Istio', 'istio-proxy'],
    ['Linkerd', 'linkerd-init'],
    ['Kuma', 'kuma-sidecar'],
    ['Open Service Mesh', 'osm-init'],
    ['AWS App Mesh', 'proxyinit'],
  ])('%s injects after us, and our containers go when we are called again', (mesh, name) => {
    const pod = injectPod(podWith());
    pod.spec.initContainers.push({ name });
    const { reason, patch } = decideOn(pod);
    expect(reason).toMatch(new RegExp(`^${mesh} has injected it;.*leave out ${name}$`));
    expect(applied(pod, patch)).toEqual(podWith({}, { initContainers: [{ name }] }));
  });
});

describe("the app's own Prometheus annotations", () => {
  const own = { 'prometheus.io/scrape': 'true', 'prometheus.io/port': '9102', 'prometheus.io/path': '/stats' };
  const merging = { 'enable-metrics': 'true', 'enable-metrics-merging': 'true' };
  const https = { 'prometheus.io/scheme': 'https' };
  const mergedFrom = (pod) => /service-metrics-url=(\S+)/.exec(pod.spec.initContainers[1].args.join(' '))?.[1];

  it.each([
    [{}, 'http://127.0.0.1:9102/stats', []],
    [{ 'service-metrics-port': '81', 'service-metrics-path': '/m' }, 'http://127.0.0.1:81/m', []],
    [{ 'prometheus.io/port': '20200' }, 'http://127.0.0.1:8080/metrics', []],
    [https, 'https://127.0.0.1:9102/stats', [expect.stringMatching(/over HTTPS.*service-metrics-port$/)]],
    [{ ...https, 'service-metrics-port': '81' }, 'http://127.0.0.1:81/stats', []],
  ])('with %j, are merged from %s', (more, url, warnings) => {
    const pod = podWith({ ...merging, ...own, ...more });
    expect([mergedFrom(injectPod(pod)), messages(decideOn(pod).warnings)]).toEqual([url, warnings]);
  });

  it("describe the proxy's listener afterwards, and come back with uninject", () => {
    const original = podWith({ ...merging, ...own, ...https });
    const pod = injectPod(original);
    expect(pod.metadata.annotations).toMatchObject({
      'prometheus.io/port': '20200',
      'prometheus.io/path': '/metrics',
      'prometheus.io/scheme': 'http',
    });
    expect(decideOn(pod).patch).toEqual([]);
    expect(applied(pod, (uninject(pod) as any).patch)).toEqual(original);
  });

  it('are not replaced in silence where merging is not set', () => {
    expect(messages(decideOn(podWith({ ...own, 'enable-metrics': 'true' })).warnings)).toEqual([
      expect.stringMatching(/enable-metrics-merging: .*set this to "true"/),
    ]);
  });

  it('cannot be merged from the port that serves the merge', () => {
    expect(messages(decideOn(podWith({ ...merging, 'service-metrics-port': '20100' })).problems)).toEqual([
      expect.stringContaining('port 20100 serves the merged metrics'),
    ]);
  });
});

describe('a copy of an injected pod', () => {
  it('with no record loses the probes and the nameserver that need our containers, and is not injected afterwards', () => {
    const around = { namespace: { labels: { 'consul-injector/inject': 'true' } } };
    const given = { metadata: { name: 'copy' }, spec: structuredClone(released.injected.spec) };
    const copy = applied(given, decideOn(given, around).patch);
    expect([
      copy.spec.initContainers,
      copy.spec.containers[0].readinessProbe,
      copy.spec.containers[0].startupProbe,
    ]).toEqual([undefined, undefined, undefined]);
    expect(copy.spec.dnsConfig.nameservers).toEqual(['10.250.0.1']);
    expect(decideOn(copy, around)).toMatchObject({ code: 'pod-copy', patch: [] });
  });

  it('with its record and no labels joins as a caller, unless it names its service', () => {
    const copyOf = (annotations) => {
      const { metadata, spec } = injectPod(podWith(annotations));
      return decideOn({ metadata: { name: 'copy', annotations: metadata.annotations }, spec });
    };
    expect(copyOf({})).toMatchObject({ kind: 'inject', kubernetesServices: [], record: { namedBy: 'fallback' } });
    expect(copyOf({ 'connect-service': 'web' }).code).toBe('pod-copy');
  });
});

describe('an annotation on the workload and not on its template', () => {
  const UPSTREAMS = 'consul.hashicorp.com/connect-service-upstreams';
  const optedIn = { labels: { 'consul-injector/inject': 'true' } };

  it.each([
    ['opts in', { [INJECT]: 'true', [UPSTREAMS]: 'db:1' }, {}, {}, [INJECT, UPSTREAMS]],
    ['opts out', { [INJECT]: 'false' }, {}, optedIn, [INJECT]],
    ['lists upstreams', { [UPSTREAMS]: 'db:1' }, { [INJECT]: 'true' }, {}, [UPSTREAMS]],
    ['is on the template too', { [INJECT]: 'true' }, { [INJECT]: 'true' }, {}, []],
    ['asks for what the namespace gives', { [INJECT]: 'true' }, {}, optedIn, []],
    ['opts out of nothing', { [INJECT]: 'false', [UPSTREAMS]: 'db:1' }, {}, {}, []],
  ])('that %s is warned of only if moving it changes the pod', (_, annotations, onTemplate, namespace, keys) => {
    const template = podWith({}, {}, { annotations: onTemplate });
    const workload = { metadata: { annotations }, spec: { template } };
    const found = misplacedAnnotations(workload, ['spec', 'template'], decideOn(template, { namespace }));
    expect(found.map(({ path }) => path.at(-1))).toEqual(keys);
  });
});
