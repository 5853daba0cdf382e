import { expect, it } from 'vitest';
import { decideOn, injectPod, podWith } from '../../support/injection.ts';

const OUR_CONFIG = ['--config-path', '/consul/connect-inject/state/envoy-0.json'];
const BOUND = 'sidecar-proxy-lifecycle-shutdown-grace-period-seconds';

function proxyWith(annotations: Record<string, string>, spec?: object) {
  const [, { args }, init] = injectPod(podWith(annotations, spec)).spec.initContainers;
  const { services } = JSON.parse(init.env.find(({ name }) => name === 'CONSUL_INJECTOR_INIT').value);
  const split = args.indexOf('--');
  return { dataplane: args.slice(0, split), envoy: args.slice(split + 1), waits: services[0].envoy.waitsAtShutdown };
}

it("turns the flags that the dataplane sets into the dataplane's own, and passes on the rest", () => {
  const given = `--disable-hot-restart --concurrency 4 "--drain-time-s 5" --drain-strategy=gradual
    "--log-level debug" --component-log-level upstream:trace --base-id 7`;
  const { dataplane, envoy } = proxyWith({ 'envoy-extra-args': given });

  expect(dataplane.filter((arg) => /^-envoy-(concurrency|drain)/.test(arg)).sort()).toEqual([
    '-envoy-concurrency=4',
    '-envoy-drain-strategy=gradual',
    '-envoy-drain-time-seconds=5',
  ]);
  expect(envoy.join('|')).toBe(
    [...OUR_CONFIG, '--log-level|debug|--component-log-level|upstream:trace|--base-id|7'].join('|'),
  );
});

it('drains a changed filter chain for an hour, unless the drain is gradual', () => {
  const drainTime = (annotations) => proxyWith(annotations).dataplane.filter((arg) => arg.includes('drain-time'));
  expect(drainTime({})).toEqual(['-envoy-drain-time-seconds=3600']);
  expect(drainTime({ 'envoy-extra-args': '--drain-strategy gradual' })).toEqual([]);
});

it.for([
  ['-l debug', 'write --log-level'],
  ['--log-format %v', 'the dataplane sets --log-format itself'],
  ['--config-yaml={}', 'the dataplane sets --config-yaml itself'],
  ['--base-id 1 --base-id 2', 'has --base-id twice'],
  ['--log-level', 'has no value after --log-level'],
  ['--concurrency many', 'many'],
  ['--drain-strategy slow', 'slow'],
])('denies %s', ([given, reason]) => {
  const decision = decideOn(podWith({ 'envoy-extra-args': given }));
  expect([decision.kind, JSON.stringify(decision)]).toEqual(['deny', expect.stringContaining(reason)]);
});

it('denies --base-id where each of several proxies gets one', () => {
  const several = { 'connect-service': 'a,b', 'connect-service-port': '80,81', 'transparent-proxy': 'false' };
  const decision = decideOn(podWith({ ...several, 'envoy-extra-args': '--base-id 9' }));
  expect([decision.kind, JSON.stringify(decision)]).toEqual(['deny', expect.stringContaining('its own --base-id')]);
});

it("lets the proxy stay for the pod's whole grace period, unless the annotation is 0", () => {
  expect(proxyWith({}, { terminationGracePeriodSeconds: 100 })).toMatchObject({
    dataplane: expect.arrayContaining(['-shutdown-drain-listeners=true', '-shutdown-grace-period-seconds=103']),
    waits: true,
  });
  const { dataplane, waits } = proxyWith({ [BOUND]: '0' });
  expect([dataplane.filter((arg) => arg.startsWith('-shutdown')), waits]).toEqual([[], false]);
});

it("gives way to a user's configuration file, and warns that the proxy then does not wait", () => {
  const annotations = { 'envoy-extra-args': '-c /etc/own.yaml' };
  expect(proxyWith(annotations)).toMatchObject({ envoy: ['-c', '/etc/own.yaml'], waits: false });
  expect(JSON.stringify(decideOn(podWith(annotations)).warnings)).toContain('can cut a response short');
  expect(decideOn(podWith({ ...annotations, [BOUND]: '0' })).warnings).toEqual([]);
});
