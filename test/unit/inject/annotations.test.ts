import { expect, it } from 'vitest';
import { ANNOTATION_ENTRIES } from '../../../src/mesh/annotations/table.ts';
import { INERT_ANNOTATIONS } from '../../../src/mesh/annotations/inert.ts';
import { readMeshPod } from '../../../src/mesh/pods/mesh-pod.ts';
import { applied, decideOn, entriesOf, podWith, serviceNamed } from '../../support/injection.ts';

const services = [serviceNamed('web'), serviceNamed('other', { selector: { tier: 'front' } })];

/** All that an annotation can change: the pod, and its entries in Consul. */
function outcomeOf(annotations: Record<string, string>) {
  const app = { ...podWith().spec.containers[0], readinessProbe: { httpGet: { path: '/up', port: 8080 } } };
  const spec = { containers: [app], initContainers: [{ name: 'migrate' }], volumes: [{ name: 'own' }] };
  const given = podWith(annotations, spec, { labels: { app: 'web', tier: 'front' } });
  const decision = decideOn(given, { args: ['--node-agent'], services });
  if (decision.kind !== 'inject') return { kind: decision.kind } as any;
  const pod = applied(given, decision.patch);
  const named = (name) => pod.spec.initContainers.find((container) => container.name === name);
  const variable = (container, name) => container.env.find((entry) => entry.name === name).value;
  const [init, lifecycle, proxy] = ['consul-connect-inject-init', 'consul-lifecycle', 'consul-dataplane'].map(named);
  const entries = entriesOf((readMeshPod({ ...pod, status: { podIP: '10.0.0.7' } }) as any).pod, services);
  return {
    kind: 'inject',
    pod,
    app: pod.spec.containers[0],
    init,
    lifecycle,
    proxy,
    config: JSON.parse(variable(init, 'CONSUL_INJECTOR_INIT')),
    hook: (name) => variable(lifecycle, `CONSUL_INJECTOR_PRESTOP_${name}`),
    flag: (name) => proxy.args.find((arg) => arg.startsWith(`-${name}=`))?.slice(name.length + 2),
    service: entries[0].service,
    sidecar: entries[1].service.Proxy,
  };
}

const metrics = { 'enable-metrics': 'true' };
const merging = { ...metrics, 'enable-metrics-merging': 'true' };
const tls = {
  ...metrics,
  'prometheus-ca-path': '/cas',
  'prometheus-cert-file': '/cert',
  'prometheus-key-file': '/key',
};
const resource = (key, container, side, name, value) => [
  key,
  value,
  (o) => o[container].resources[side]?.[name],
  value,
];
const resources = (prefix, container) => [
  resource(`${prefix}-cpu-request`, container, 'requests', 'cpu', '0'),
  resource(`${prefix}-cpu-limit`, container, 'limits', 'cpu', '2'),
  resource(`${prefix}-memory-request`, container, 'requests', 'memory', '99Mi'),
  resource(`${prefix}-memory-limit`, container, 'limits', 'memory', '1Gi'),
];

/** Key, value, where to look, what must be found there, and the annotations that it needs beside it. */
const EFFECTS: any[][] = [
  ['connect-inject', 'false', (o) => o.kind, 'skip'],
  ['consul-injector/privileged-init', 'true', (o) => o.init.securityContext.runAsUser, 0],
  ['consul-injector/app-address', 'pod', (o) => o.sidecar.LocalServiceAddress, '10.0.0.7'],
  ['connect-service', 'store', (o) => o.service.Service, 'store'],
  ['connect-service-port', '0x50', (o) => [o.service.Port, o.sidecar.LocalServicePort], [80, 80]],
  ['connect-service-default-port', 'http', (o) => o.service.Port, 8080, { 'connect-service-port': '81,http' }],
  [
    'connect-service-upstreams',
    'my-db.svc.dc2.dc:1234',
    (o) => [o.app.env?.[1], o.sidecar.Upstreams],
    [
      { name: 'MY_DB.SVC.DC2.DC_CONNECT_SERVICE_PORT', value: '1234' },
      [{ DestinationType: 'service', DestinationName: 'my-db', Datacenter: 'dc2', LocalBindPort: 1234 }],
    ],
  ],
  ['kubernetes-service', 'other', (o) => o.service.Meta['k8s-service-name'], 'other'],
  ['service-tags', ' a\\,b,,$POD_NAME', (o) => o.service.Tags, ['a,b', 'web-1']],
  ['service-meta-instance', '$POD_NAME', (o) => o.service.Meta.instance, 'web-1'],
  ['proxy-config-map', '{"protocol":"http"}', (o) => o.sidecar.Config, { protocol: 'http' }],
  ['consul-injector/prestop-timeout', '1m30s', (o) => o.hook('TIMEOUT'), '90s'],
  ['consul-injector/prestop-attempt-timeout', '500ms', (o) => o.hook('ATTEMPT_TIMEOUT'), '500ms'],
  ['consul-injector/prestop-retries', '0', (o) => o.hook('RETRIES'), '0'],
  [
    'consul-injector/drain-delay',
    '7.2s',
    (o) => [o.app.lifecycle.preStop.sleep.seconds, o.pod.spec.terminationGracePeriodSeconds],
    [8, 38],
  ],
  ['consul-injector/init-timeout', '5s', (o) => o.config.timeoutMs, 5000],
  ['consul-injector/init-before', 'migrate', (o) => o.pod.spec.initContainers[0].name, 'migrate'],
  ...resources('sidecar-proxy', 'proxy'),
  ...resources('consul-injector/init', 'init'),
  ...resources('consul-injector/lifecycle', 'lifecycle'),
  [
    'connect-inject-mount-volume',
    'app',
    (o) => o.app.volumeMounts,
    [{ name: 'consul-connect-inject-data', mountPath: '/consul/connect-inject' }],
  ],
  [
    'consul-sidecar-user-volume',
    '[{"name":"logs","emptyDir":{}}]',
    (o) => o.pod.spec.volumes.at(-1),
    { name: 'logs', emptyDir: {} },
  ],
  [
    'consul-sidecar-user-volume-mount',
    '[{"name":"own","mountPath":"/own"}]',
    (o) => o.proxy.volumeMounts[1],
    { name: 'own', mountPath: '/own' },
  ],
  ['consul-envoy-proxy-concurrency', '8', (o) => o.flag('envoy-concurrency'), '8'],
  ['envoy-extra-args', '--service-zone "a b"', (o) => o.proxy.args.slice(-2), ['--service-zone', 'a b']],
  ['sidecar-proxy-lifecycle-shutdown-grace-period-seconds', '7', (o) => o.flag('shutdown-grace-period-seconds'), '7'],
  [
    'sidecar-proxy-lifecycle-graceful-port',
    '30000',
    (o) => [o.flag('graceful-port'), o.config.services[0].shutdownUrl],
    ['30000', 'http://127.0.0.1:30000/graceful_shutdown'],
  ],
  ['sidecar-proxy-lifecycle-graceful-shutdown-path', '/quit', (o) => o.flag('graceful-shutdown-path'), '/quit'],
  ['sidecar-proxy-lifecycle-graceful-startup-path', '/go', (o) => o.flag('graceful-startup-path'), '/go'],
  [
    'sidecar-proxy-startup-failure-seconds',
    '45',
    (o) => [o.config.proxyTimeoutMs, o.proxy.livenessProbe.initialDelaySeconds],
    [45_000, 165],
  ],
  [
    'sidecar-proxy-liveness-failure-seconds',
    '9',
    (o) => o.proxy.livenessProbe,
    {
      httpGet: { path: '/ready', port: 21000 },
      initialDelaySeconds: 240,
      periodSeconds: 1,
      failureThreshold: 9,
      terminationGracePeriodSeconds: 1,
    },
  ],
  ['sidecar-initial-probe-check-delay-seconds', '4', (o) => o.config.proxyTimeoutMs, 124_000],
  ['sidecar-probe-period-seconds', '3', (o) => o.config.proxyTimeoutMs, 360_000],
  ['sidecar-probe-failure-threshold', '6', (o) => o.config.proxyTimeoutMs, 6000],
  ['sidecar-probe-check-timeout-seconds', '2', (o) => o.proxy.readinessProbe.timeoutSeconds, 2],
  ['transparent-proxy', 'false', (o) => [o.config.redirection, o.sidecar.Mode], [undefined, undefined]],
  [
    'transparent-proxy-overwrite-probes',
    'false',
    (o) => [o.app.readinessProbe.httpGet.port, o.sidecar.Expose],
    [8080, undefined],
  ],
  [
    'transparent-proxy-exclude-inbound-ports',
    '1, 5-9',
    (o) => o.config.redirection.excludeInboundPorts,
    ['21000', '20700', '1', '5:9'],
  ],
  [
    'transparent-proxy-exclude-outbound-ports',
    '7000:7010',
    (o) => o.config.redirection.excludeOutboundPorts,
    ['7000:7010'],
  ],
  [
    'transparent-proxy-exclude-outbound-cidrs',
    '10.0.0.0/8,fd00::1',
    (o) => o.config.redirection.excludeOutboundCidrs,
    ['10.0.0.0/8', 'fd00::1'],
  ],
  ['transparent-proxy-exclude-uids', '0,10-20', (o) => o.config.redirection.excludeUids, ['0', '10-20']],
  [
    'consul-dns',
    'false',
    (o) => [o.pod.spec.dnsConfig, o.flag('consul-dns-bind-port'), o.config.redirection.dns],
    [undefined, undefined, false],
  ],
  [
    'enable-metrics',
    'true',
    (o) => [o.pod.metadata.annotations['prometheus.io/scrape'], o.sidecar.Config],
    ['true', { envoy_prometheus_bind_addr: '0.0.0.0:20200' }],
  ],
  [
    'prometheus-scrape-port',
    '9102',
    (o) => [
      o.pod.metadata.annotations['prometheus.io/port'],
      o.sidecar.Config.envoy_prometheus_bind_addr,
      o.config.redirection.excludeInboundPorts[1],
    ],
    ['9102', '0.0.0.0:9102', '9102'],
    metrics,
  ],
  [
    'prometheus-scrape-path',
    '/m',
    (o) => [o.pod.metadata.annotations['prometheus.io/path'], o.flag('telemetry-prom-scrape-path')],
    ['/m', '/m'],
    metrics,
  ],
  ['prometheus-ca-file', '/ca', (o) => o.flag('telemetry-prom-ca-certs-path'), '/ca', tls],
  ['prometheus-ca-path', '/others', (o) => o.flag('telemetry-prom-ca-certs-path'), '/others', tls],
  ['prometheus-cert-file', '/c', (o) => o.flag('telemetry-prom-cert-file'), '/c', tls],
  ['prometheus-key-file', '/k', (o) => o.flag('telemetry-prom-key-file'), '/k', tls],
  [
    'enable-metrics-merging',
    'true',
    (o) => o.flag('telemetry-prom-service-metrics-url'),
    'http://127.0.0.1:8080/metrics',
    metrics,
  ],
  ['merged-metrics-port', '9103', (o) => o.flag('telemetry-prom-merge-port'), '9103', merging],
  [
    'service-metrics-port',
    '9',
    (o) => o.flag('telemetry-prom-service-metrics-url'),
    'http://127.0.0.1:9/metrics',
    merging,
  ],
  [
    'service-metrics-path',
    '/s',
    (o) => o.flag('telemetry-prom-service-metrics-url'),
    'http://127.0.0.1:8080/s',
    merging,
  ],
];

it.each(EFFECTS)('%s=%s takes effect', (key, value, look, expected, beside = {}) => {
  expect(look(outcomeOf({ ...beside, [key]: value }))).toEqual(expected);
  expect(look(outcomeOf(beside))).not.toEqual(expected);
});

it('shows the effect of every declared annotation', () => {
  const shown = EFFECTS.map(([key]) => (key.includes('/') ? key : `consul.hashicorp.com/${key}`));
  expect(ANNOTATION_ENTRIES.map(([, { key }]) => key).filter((key) => !shown.includes(key))).toEqual([]);
});

it.each([
  ['enable-sidecar-proxy-lifecycle', 'not needed'],
  ['enable-sidecar-proxy-lifecycle-shutdown-drain-listeners', 'not needed'],
  ['sidecar-proxy-lifecycle-startup-grace-period-seconds', 'not needed'],
  ['enable-consul-dataplane-as-sidecar', 'not needed'],
  ['use-proxy-health-check', 'not needed'],
  ['connect-service-tags', 'retired'],
  ['connect-service-protocol', 'retired'],
  ['connect-sync-period', 'retired'],
  ['consul-namespace', 'not supported'],
  ['telemetry-collector', 'not supported'],
  ['gateway-kind', 'not supported'],
])('%s is admitted with a warning that it is %s', (name, verdict) => {
  const key = `consul.hashicorp.com/${name}`;
  const { kind, warnings } = decideOn(podWith({ [key]: '1' }));
  expect([kind, warnings.map(({ message }) => message)]).toEqual(['inject', [`${key}: ${INERT_ANNOTATIONS.get(key)}`]]);
  expect(warnings[0].message).toContain(`: ${verdict}`);
});

it('takes a default from its flag, and lets an empty envoy-extra-args replace it', () => {
  const args = ['--default-envoy-extra-args=--log-level debug', '--default-init-memory-limit='];
  const ours = (annotations) =>
    decideOn(podWith(annotations), { args }).patch.find(({ path }) => path === '/spec/initContainers').value;
  expect(ours({})[1].args.slice(-2)).toEqual(['--log-level', 'debug']);
  expect(ours({})[2].resources.limits).toBeUndefined();
  expect(ours({ 'envoy-extra-args': '' })[1].args).not.toContain('--log-level');
});
