import { describe, expect, it } from 'vitest';
import { decideOn, injectPod, podWith } from '../../support/injection.ts';
import { realisticPod } from '../../support/realistic-pod.ts';

const ours = (pod, name) => pod.spec.initContainers.find((container) => container.name === name);
const jsonIn = (container, name) => JSON.parse(container.env.find((variable) => variable.name === name).value);
const redirection = (pod) => jsonIn(ours(pod, 'consul-connect-inject-init'), 'CONSUL_INJECTOR_INIT').redirection;
const forwarder = (pod) => jsonIn(ours(pod, 'consul-lifecycle'), 'CONSUL_INJECTOR_DNS_FORWARDER');
const warningsOn = (pod, around?) => decideOn(pod, around).warnings.map(({ message }) => message);
const withApp = (fields, annotations = {}) =>
  podWith(annotations, { containers: [{ ...podWith().spec.containers[0], ...fields }] });

describe('the patch', () => {
  it('keeps unknown fields at any depth', () => {
    const future = { future: { nested: [1, null] } };
    const app = {
      ...future,
      env: [{ name: 'A', ...future }],
      lifecycle: future,
      readinessProbe: { ...future, httpGet: { ...future, path: '/up', port: 1 } },
    };
    const spec = { ...future, containers: [{ name: 'app', ...app }], dnsConfig: future };
    const pod = { ...podWith({ 'connect-service-upstreams': 'db:1' }, spec, future), ...future };
    const count = (value) =>
      JSON.stringify({ ...value, metadata: { ...value.metadata, annotations: {} } }).split(
        '"future":{"nested":[1,null]}',
      ).length - 1;
    expect(count(injectPod(pod))).toBe(9);
    expect(count(pod)).toBe(9);
  });

  it('never holds the pod, however large', () => {
    const size = (variables) => JSON.stringify(decideOn(realisticPod({ variables })).patch).length;
    expect(size(5000)).toBe(size(1));
  });

  it("passes users' text where the kubelet will not expand it", () => {
    const pod = injectPod(
      withApp(
        { livenessProbe: { httpGet: { path: '/?$(POD_UID)', port: 1 } } },
        { 'envoy-extra-args': "--x '$(HOST_IP); ls'" },
      ),
    );
    expect(ours(pod, 'consul-dataplane').args.slice(-2)).toEqual(['--x', '$$(HOST_IP); ls']);
    expect(JSON.stringify(ours(pod, 'consul-lifecycle').env)).not.toContain('$');
    expect(jsonIn(ours(pod, 'consul-lifecycle'), 'CONSUL_INJECTOR_PROBE_RELAY').probes[0].path).toBe('/?$(POD_UID)');
  });
});

it("moves Envoy's readiness listener aside for an app on its port", () => {
  const pod = injectPod(podWith({ 'connect-service-port': '21000' }));
  expect(ours(pod, 'consul-dataplane').readinessProbe.httpGet.port).toBe(21100);
  expect(ours(pod, 'consul-dataplane').args).toContain('-envoy-ready-bind-port=21100');
  expect(redirection(pod).excludeInboundPorts).toEqual(['21100']);
});

describe('draining', () => {
  it("leaves an app's own hook, and grows the grace period once", () => {
    const hook = { preStop: { exec: { command: ['quit'] } } };
    const { spec } = injectPod(
      podWith(
        {},
        {
          terminationGracePeriodSeconds: 60,
          containers: [{ name: 'a', lifecycle: hook }, { name: 'b' }, { name: 'c' }],
        },
      ),
    );
    expect(spec.containers.map(({ lifecycle }) => lifecycle.preStop.sleep?.seconds ?? lifecycle)).toEqual([hook, 3, 3]);
    expect(spec.terminationGracePeriodSeconds).toBe(63);
  });

  it.each([
    ['a Job', podWith({}, {}, { ownerReferences: [{ kind: 'Job', name: 'once', controller: true }] })],
    ['a grace period of 0', podWith({}, { terminationGracePeriodSeconds: 0 })],
    ['a delay of 0s', podWith({ 'consul-injector/drain-delay': '0s' })],
  ])('is left out for %s', (_, pod) => {
    const { spec } = injectPod(pod);
    expect(spec.containers).toEqual(pod.spec.containers);
    expect(spec.terminationGracePeriodSeconds).toBe(pod.spec.terminationGracePeriodSeconds);
  });
});

describe('resources', () => {
  it('let a default give way to what the pod sets', () => {
    const pod = injectPod(
      podWith({ 'sidecar-proxy-memory-limit': '32Mi', 'consul-injector/init-memory-request': '1Gi' }),
    );
    expect(ours(pod, 'consul-dataplane').resources).toEqual({
      requests: { cpu: '50m', memory: '32Mi' },
      limits: { memory: '32Mi' },
    });
    expect(ours(pod, 'consul-connect-inject-init').resources).toEqual({
      requests: { cpu: '50m', memory: '1Gi' },
      limits: { memory: '1Gi' },
    });
  });

  it('have no defaults in a pod that sets its own as a whole', () => {
    const { spec } = injectPod(podWith({}, { resources: { limits: { memory: '100Mi' } } }));
    expect(spec.initContainers.map(({ resources }) => resources)).toEqual([{}, {}, {}]);
  });
});

it('the relay to Consul cannot share its port with the app', () => {
  const pod = podWith({ 'transparent-proxy': 'false', 'connect-service-port': '20750' });
  expect(decideOn(pod).problems[0].message).toContain('taken by the relay to Consul');
});

describe('user ids', () => {
  const ids = (pod) =>
    pod.spec.initContainers.map(({ securityContext: context }) => `${context.runAsUser}:${context.runAsGroup}`);
  const openShift = (uids, groups?) => ({
    namespace: {
      annotations: { 'openshift.io/sa.scc.uid-range': uids, 'openshift.io/sa.scc.supplemental-groups': groups },
    },
  });
  const explicit = (spec) => podWith({ 'transparent-proxy': 'false' }, spec);

  it("never equal the app's", () => {
    const pod = injectPod(podWith({}, { securityContext: { runAsUser: 5995 } }));
    expect(ids(pod)).toEqual(['5996:5996', '5994:5995', '0:5996']);
    expect(redirection(pod)).toMatchObject({ proxyUid: 5994, lifecycleUid: 5996, lifecycleGid: 5996 });
  });

  it("come from an OpenShift namespace's ranges", () => {
    const pod = injectPod(
      explicit({ securityContext: { runAsUser: 1000669999 } }),
      openShift('1000660000/10000', '7000-7999,9000/10'),
    );
    expect(ids(pod)).toEqual(['1000669998:7999', '1000669997:7998', '1000669998:7999']);
  });

  it.each(['1000/2', 'many'])('cannot come from the range %s', (range) => {
    expect(decideOn(explicit({}), openShift(range)).problems[0].message).toContain(
      `no two free ids for the sidecars in its OpenShift range "${range}"`,
    );
  });
});

describe('under redirection', () => {
  const label = (value) => ({ namespace: { labels: { 'consul.hashicorp.com/transparent-proxy': value } } });

  it('the annotation wins over the namespace, and the namespace over the flag', () => {
    const off = ['--default-transparent-proxy=false'];
    const cases = [
      [{}, { args: off }],
      [{}, { args: off, ...label('true') }],
      [{}, label('false')],
      [{ 'transparent-proxy': 'true' }, label('false')],
    ] as const;
    expect(cases.map(([annotations, around]) => decideOn(podWith(annotations), around).record.transparent)).toEqual([
      undefined,
      true,
      undefined,
      true,
    ]);
  });

  it('only init gets NET_ADMIN', () => {
    const { initContainers } = injectPod(podWith()).spec;
    expect(initContainers.map(({ securityContext }) => securityContext.capabilities.add)).toEqual([
      undefined,
      ['NET_BIND_SERVICE'],
      ['NET_ADMIN', 'NET_RAW'],
    ]);
  });

  it.each([
    [
      { tcpSocket: { port: 'http' }, timeoutSeconds: 4 },
      { kind: 'tcp', port: 8080, timeoutSeconds: 4 },
    ],
    [{ grpc: { port: 9, service: 'a' } }, { kind: 'grpc', port: 9, service: 'a', timeoutSeconds: 1 }],
    [
      { httpGet: { port: 9, path: '/up', scheme: 'HTTPS' } },
      { kind: 'https', port: 9, path: '/up', timeoutSeconds: 1 },
    ],
    [{ httpGet: { port: 9 } }, { kind: 'http', port: 9, path: '/', timeoutSeconds: 1 }],
    [
      { httpGet: { port: 9, path: '/api?do=health' } },
      { kind: 'http', port: 9, path: '/api?do=health', timeoutSeconds: 1 },
    ],
  ])('the probe %j goes through the relay', (probe, relayed) => {
    const pod = injectPod(withApp({ livenessProbe: probe }));
    expect(pod.spec.containers[0].livenessProbe).toEqual({
      httpGet: { path: '/0', port: 20700, scheme: 'HTTP' },
      timeoutSeconds: probe.timeoutSeconds,
    });
    expect(jsonIn(ours(pod, 'consul-lifecycle'), 'CONSUL_INJECTOR_PROBE_RELAY').probes).toEqual([relayed]);
    expect(redirection(pod).excludeInboundPorts).toEqual(['21000', '20700']);
  });

  it('no probe goes through Envoy, so the proxy is registered with no exposed path', () => {
    const probe = { httpGet: { path: '/up', port: 'http' } };
    const pod = withApp({ livenessProbe: probe, startupProbe: structuredClone(probe) });
    expect(decideOn(pod).record.exposed).toBeUndefined();
    expect(injectPod(pod).spec.containers[0]).toMatchObject({
      livenessProbe: { httpGet: { path: '/0', port: 20700 } },
      startupProbe: { httpGet: { path: '/1', port: 20700 } },
    });
  });

  it('probes that are not redirected stay as they are', () => {
    const probes = {
      livenessProbe: { exec: { command: ['true'] } },
      readinessProbe: { tcpSocket: { port: 9 } },
      startupProbe: { tcpSocket: { host: 'db', port: 1 } },
    };
    expect(
      injectPod(withApp(probes, { 'transparent-proxy-exclude-inbound-ports': '9' })).spec.containers[0],
    ).toMatchObject(probes);
  });

  it('what cannot keep its meaning gets a warning', () => {
    const probe = { tcpSocket: { port: 9 } };
    const early = podWith(
      { 'consul-injector/init-before': 'agent' },
      { initContainers: [{ name: 'agent', restartPolicy: 'Always', startupProbe: probe, livenessProbe: probe }] },
    );
    expect(warningsOn(early)).toEqual([
      expect.stringContaining('the livenessProbe of container agent will reach the proxy'),
    ]);
    expect(warningsOn(withApp({ lifecycle: { preStop: { httpGet: { port: 'http' } } } }))).toEqual([
      expect.stringContaining('httpGet preStop hook of container app is redirected'),
    ]);
  });

  it('dual stack moves the proxy to ::1', () => {
    const pod = injectPod(podWith({ 'connect-service-upstreams': 'db:1' }), {
      args: ['--dual-stack'],
    });
    expect(pod.spec.containers[0].env[0].value).toBe('::1');
    expect(forwarder(pod).loopback).toBe('::1');
    expect(ours(pod, 'consul-dataplane').args).toContain('-consul-dns-bind-addr=::1');
  });
});

describe('Consul DNS', () => {
  const dnsConfig = { nameservers: ['1.1.1.1'], searches: ['example.com'], options: [{ name: 'use-vc' }] };

  it.each([undefined, 'None', 'Default'])(
    "is on under dnsPolicy %s, and leaves the pod's settings alone",
    (dnsPolicy) => {
      const given = podWith({}, { dnsPolicy, dnsConfig });
      const pod = injectPod(given);
      expect([pod.spec.dnsPolicy, pod.spec.dnsConfig]).toEqual([dnsPolicy, dnsConfig]);
      expect([redirection(pod).dns, forwarder(pod).domains]).toEqual(['forwarder', ['consul']]);
      expect(warningsOn(given)).toEqual([]);
    },
  );

  it("takes Consul's domains from a flag, which refuses what is no domain", () => {
    const args = ['--consul-domain=mesh.test.', '--consul-domain=alt'];
    expect(forwarder(injectPod(podWith(), { args })).domains).toEqual(['mesh.test', 'alt']);
    for (const text of ['.', 'a/b', '#'])
      expect(() => injectPod(podWith(), { args: [`--consul-domain=${text}`] })).toThrow();
  });

  it.each(['8600', '20751', '20753'])('cannot share its port %s with the app', (port) => {
    expect(decideOn(podWith({ 'connect-service-port': port })).problems[0].message).toContain(
      'taken by Consul DNS, unless',
    );
  });
});
