import { describe, expect, it } from 'vitest';
import { decideOn, injectPod, podWith } from '../../support/injection.ts';

const withResources = (resources, annotations = {}) =>
  podWith(annotations, { containers: [{ name: 'app', resources }] });
const messages = (findings) => findings.map(({ message }) => message);

/** The request and limit of the lifecycle, init and proxy containers. */
function amountsIn(pod, resource: string) {
  const [lifecycle, proxy, init] = pod.spec.initContainers;
  return [lifecycle, init, proxy].map(
    ({ resources: { requests, limits } }) => `${requests?.[resource] ?? '-'}/${limits?.[resource] ?? '-'}`,
  );
}

describe("our defaults give way to a LimitRange's", () => {
  const app = withResources({ requests: { cpu: '200m', memory: '256Mi' }, limits: { memory: '256Mi' } });

  it.each([
    ['min', { min: { cpu: '100m' } }, 'cpu', ['100m/-', '100m/-', '100m/-']],
    ['min above our limit', { min: { memory: '200Mi' } }, 'memory', ['200Mi/200Mi', '200Mi/200Mi', '200Mi/-']],
    ['max', { max: { memory: '128Mi' } }, 'memory', ['24Mi/128Mi', '64Mi/128Mi', '64Mi/128Mi']],
    ['default limit', { default: { cpu: 0.02 } }, 'cpu', ['10m/20m', '20m/20m', '20m/20m']],
    ['ratio', { maxLimitRequestRatio: { memory: 2 } }, 'memory', ['75Mi/150Mi', '75Mi/150Mi', '64Mi/128Mi']],
    ['max for a pod', { type: 'Pod', max: { memory: '384Mi' } }, 'memory', ['24Mi/-', '64Mi/-', '64Mi/-']],
    ['tight max for a pod', { type: 'Pod', max: { memory: '300Mi' } }, 'memory', ['12Mi/-', '32Mi/-', '32Mi/-']],
    ['nothing for a claim', { type: 'PersistentVolumeClaim', min: { cpu: 1 } }, 'cpu', ['10m/-', '50m/-', '50m/-']],
  ])('%s', (_, entry, resource, expected) => {
    const around = { limits: [{ type: 'Container', ...entry }] };
    const pod = injectPod(app, around);
    expect(amountsIn(pod, resource)).toEqual(expected);
    expect(decideOn(pod, around)).toMatchObject({ patch: [], warnings: [] });
  });
});

it('an annotation out of bounds is reported, and the pod is admitted once it is changed or removed', () => {
  const around = { limits: [{ type: 'Container', min: { cpu: '100m' } }] };
  expect(messages(decideOn(podWith({ 'sidecar-proxy-cpu-request': '20m' }), around).problems)).toEqual([
    'consul.hashicorp.com/sidecar-proxy-cpu-request: LimitRange bounds allows a container at least 100m of cpu; change this annotation, or remove it',
  ]);
  expect(amountsIn(injectPod(podWith({ 'sidecar-proxy-cpu-request': '0.1' }), around), 'cpu')[2]).toBe('0.1/-');
  expect(decideOn(podWith(), around).kind).toBe('inject');
});

it('a pod that fills its bound is told that there is no room, until it is smaller', () => {
  const around = { limits: [{ type: 'Pod', max: { cpu: '1' } }] };
  expect(messages(decideOn(withResources({ limits: { cpu: '1' } }), around).problems)).toEqual([
    expect.stringContaining('allows a pod at most 1000m of cpu, which leaves no room'),
  ]);
  expect(decideOn(withResources({ limits: { cpu: '900m' } }), around).kind).toBe('inject');
});

it('a memory limit below what a container needs is warned of, until the LimitRange is raised', () => {
  const warningsWith = (memory) =>
    messages(decideOn(podWith(), { limits: [{ type: 'Container', default: { memory } }] }).warnings);
  expect(warningsWith('32Mi')).toEqual([
    expect.stringMatching(/sidecar-proxy-memory-limit: a LimitRange lowers this to 32Mi/),
  ]);
  expect(warningsWith('64Mi')).toEqual([]);
});

it('a Guaranteed pod stays so once it has the annotations that the warning names', () => {
  const fixed = { requests: { cpu: '1000m' }, limits: { cpu: 1, memory: '1Gi' } };
  const [warning] = messages(decideOn(withResources(fixed)).warnings);
  const annotations = {};
  for (const [, prefix, resource] of warning.matchAll(/(\S+-(cpu|memory))-request and -limit/g)) {
    annotations[`${prefix}-request`] = annotations[`${prefix}-limit`] = resource === 'cpu' ? '250m' : '150Mi';
  }
  const mended = withResources(fixed, annotations);
  expect(decideOn(mended).warnings).toEqual([]);
  expect(amountsIn(injectPod(mended), 'cpu')).toEqual(Array(3).fill('250m/250m'));
  expect(amountsIn(injectPod(mended), 'memory')).toEqual(Array(3).fill('150Mi/150Mi'));
});
