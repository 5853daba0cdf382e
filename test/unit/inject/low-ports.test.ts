import { expect, it } from 'vitest';
import { uninject } from '../../../src/inject/uninject.ts';
import { applied, decideOn, injectPod, podWith } from '../../support/injection.ts';

const NAME = 'net.ipv4.ip_unprivileged_port_start';
const OURS = { name: NAME, value: '0' };
const THEIRS = { name: 'net.ipv4.tcp_syncookies', value: '1' };
const LOW = { 'connect-service-upstreams': 'db:5432,api:80' };

const undone = (pod) => applied(pod, (uninject(pod) as any).patch);

it.each([
  [LOW, [], [OURS]],
  [LOW, ['--proxy=builtin'], [OURS]],
  [{ 'connect-service-upstreams': 'prepared_query:near:1023' }, [], [OURS]],
  [{ 'proxy-config-map': '{"envoy_stats_bind_addr":"[::]:910"}' }, [], [OURS]],
  [{ 'proxy-config-map': '{"bind_port":443}' }, [], [OURS]],
  [{ 'proxy-config-map': '{"bind_port":443}' }, ['--proxy=builtin'], undefined],
  [{ 'connect-service-upstreams': 'api:1024' }, [], undefined],
  [{ 'connect-service-port': '80' }, [], undefined],
])('a pod with %j, under %j, has the sysctls %j', (annotations, args, sysctls) => {
  expect(injectPod(podWith(annotations), { args }).spec.securityContext?.sysctls).toEqual(sysctls);
});

it.each([undefined, null, {}, { fsGroup: 1 }, { sysctls: null }, { sysctls: [] }, { sysctls: [THEIRS] }])(
  'the security context %j gains only the sysctl, once, and comes back with uninject',
  (securityContext: any) => {
    const original = JSON.parse(JSON.stringify(podWith(LOW, { securityContext })));
    const pod = injectPod(original);
    expect(pod.spec.securityContext).toEqual({
      ...securityContext,
      sysctls: [...(securityContext?.sysctls ?? []), OURS],
    });
    expect(decideOn(pod).patch).toEqual([]);
    expect(undone(pod)).toStrictEqual(original);
  },
);

it('uninject keeps what others have added to the security context since', () => {
  const pod = injectPod(podWith(LOW));
  pod.spec.securityContext = { fsGroup: 1, sysctls: [OURS, THEIRS] };
  expect(undone(pod).spec.securityContext).toEqual({ fsGroup: 1, sysctls: [THEIRS] });
});

it('the sysctl goes with the last low port', () => {
  const pod = injectPod(podWith(LOW));
  pod.metadata.annotations['consul.hashicorp.com/connect-service-upstreams'] = 'api:8081';
  expect(injectPod(pod).spec.securityContext).toBeUndefined();
});

it.each([OURS, { name: NAME.replaceAll('.', '/'), value: '80' }])("the pod's own %j is left alone", (sysctl) => {
  const securityContext = { sysctls: [sysctl] };
  const pod = injectPod(podWith(LOW, { securityContext }));
  expect([pod.spec.securityContext, undone(pod).spec.securityContext]).toEqual([securityContext, securityContext]);
});

it('a pod whose own sysctl forbids the port is denied', () => {
  expect(decideOn(podWith(LOW, { securityContext: { sysctls: [{ name: NAME, value: '81' }] } }))).toMatchObject({
    kind: 'deny',
    problems: [{ message: expect.stringMatching(/port 80 for the upstream "api", .* is 81; choose a higher port/) }],
  });
});

it.each(['prometheus-scrape-port', 'merged-metrics-port', 'sidecar-proxy-lifecycle-graceful-port'])(
  'a low %s is denied',
  (annotation) => {
    expect(decideOn(podWith({ 'enable-metrics': 'true', [annotation]: '90' }))).toMatchObject({
      kind: 'deny',
      problems: [{ message: expect.stringMatching(`${annotation}: .*1024`) }],
    });
  },
);

it('sysctls that are no list are named', () => {
  expect(decideOn(podWith(LOW, { securityContext: { sysctls: OURS } })).problems).toMatchObject([
    { message: 'spec.securityContext.sysctls has a map where Kubernetes wants a list' },
  ]);
});
