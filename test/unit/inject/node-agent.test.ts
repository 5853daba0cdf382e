import { expect, it } from 'vitest';
import { initConfigOf } from '../../../src/mesh/pods/init-config.ts';
import { decideOn, injectPod, podWith } from '../../support/injection.ts';

const args = ['--node-agent'];
const PRIVILEGED_INIT = 'consul-injector/privileged-init';
const RESTRICTED = { 'pod-security.kubernetes.io/enforce': 'restricted' };

const initOf = (pod) => pod.spec.initContainers[2];
const denialOf = (...given: Parameters<typeof decideOn>) => decideOn(...given).problems.map(({ message }) => message);

it('changes only init, which loses its privilege and is told to wait', () => {
  const [before, after] = [injectPod(podWith()), injectPod(podWith(), { args, namespace: { labels: RESTRICTED } })];
  expect(initOf(after).securityContext).toEqual(after.spec.initContainers[0].securityContext);
  expect(initConfigOf(after).redirection).toEqual({ ...initConfigOf(before).redirection, byNodeAgent: true });
  expect(after.spec.initContainers.toSpliced(2, 1)).toEqual(before.spec.initContainers.toSpliced(2, 1));
  expect({ ...after.spec, initContainers: [] }).toEqual({ ...before.spec, initContainers: [] });
});

it.each([
  ['its annotation asks for the privileged init', podWith({ [PRIVILEGED_INIT]: 'true' }), {}],
  ["its namespace's label does", podWith(), { [PRIVILEGED_INIT]: 'true' }],
  ['it has a user namespace', podWith({}, { hostUsers: false }), {}],
  ['it has no transparent proxy', podWith({ 'transparent-proxy': 'false' }), {}],
])('a pod is injected as with no agent if %s', (_, pod, labels) => {
  expect(injectPod(pod, { args, namespace: { labels } })).toEqual(injectPod(pod));
});

it("a pod's annotation overrides its namespace's label, and asks for no agent that is not there", () => {
  const pod = podWith({ [PRIVILEGED_INIT]: 'false' });
  const namespace = { labels: { [PRIVILEGED_INIT]: 'true' } };
  expect(initOf(injectPod(pod, { args, namespace })).securityContext.runAsNonRoot).toBe(true);
  expect(injectPod(pod).spec).toEqual(injectPod(podWith()).spec);
});

it.each([
  [podWith(), [], 'nodeAgent.enabled=true'],
  [podWith({ [PRIVILEGED_INIT]: 'true' }), args, `set ${PRIVILEGED_INIT} to "false"`],
  [podWith({}, { hostUsers: false }), args, 'remove hostUsers: false'],
])('a denial under Pod Security says how to get the agent: %#', (pod, given, remedy) => {
  expect(denialOf(pod, { args: given, namespace: { labels: RESTRICTED } })).toEqual([expect.stringContaining(remedy)]);
});

it("keeps the app off the port of init's proof, only where there is a proof", () => {
  const pod = podWith({ 'connect-service-port': '20761' });
  expect(denialOf(pod, { args })).toEqual([expect.stringContaining("port 20761 is taken by init's test")]);
  expect(decideOn(pod).kind).toBe('inject');
});
