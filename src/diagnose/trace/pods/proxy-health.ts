import { loginMetaOf } from '../../../consul/tokens.ts';
import { namesOfToken } from '../../../mesh/owners/roles.ts';
import { LIFECYCLE_CONTAINER, PORTS } from '../../../mesh/pods/contract.ts';
import { askEnvoy, relayHasServer } from './pod-probes.ts';
import type { Sources } from '../sources.ts';
import { checking, fail, pass, type Verdict, warn, worstOf } from '../step.ts';
import { howToRestart, kubectlFor, proxyContainers, type TracedPod } from './traced-pod.ts';

const CONNECTED = 'control_plane.connected_state';

function howToReadLog(pod: TracedPod, container: string | undefined): string {
  return `${kubectlFor(pod)} logs ${pod.name} --container ${container}`;
}

async function checkToken(sources: Sources, pod: TracedPod, index: number): Promise<Verdict> {
  const { mesh, init } = pod;
  if (!mesh || !init?.authMethod) return pass('it needs no token');
  const name = mesh.record.services[index]?.name;
  // A user's own binding rule may give a role whose name says nothing.
  const isAlive = (await sources.tokens(init.authMethod)).some(
    (token) =>
      loginMetaOf(token)['pod-uid'] === mesh.uid && !token.hasNoRights && (namesOfToken(token)[0] ?? name) === name,
  );
  if (isAlive) return pass('its token is alive');
  // The builtin proxy asks Consul about every connection, while Envoy goes on with the configuration that it has.
  return (mesh.record.proxy === 'builtin' ? fail : warn)(
    `Consul no longer has the token of pod ${pod.name}`,
    `The pod logs in again after the controller's next sweep. To have that now, ${howToRestart(pod)}.`,
  );
}

/** Envoy's stream stays open while the relay looks for a server, so both are asked. An earlier release's pod has no relay. */
async function checkEnvoy(sources: Sources, pod: TracedPod, index: number): Promise<Verdict> {
  const relay = pod.init?.consulRelay;
  const [stats, hasServer] = await Promise.all([
    askEnvoy(sources, pod, index, `/stats?filter=${CONNECTED}`),
    relay ? relayHasServer(sources, pod, relay.port) : true,
  ]);
  if (hasServer && stats.includes(`${CONNECTED}: 1`)) return pass('its proxy is connected to Consul');
  const log = howToReadLog(pod, hasServer ? proxyContainers(pod.object)[index]?.name : LIFECYCLE_CONTAINER);
  return warn(
    `the proxy of pod ${pod.name} has lost Consul, and runs on its last configuration`,
    `See why in ${log}, and run consul-injector doctor. To have it connect anew, ${howToRestart(pod)}.`,
  );
}

/** Checks the pod's proxy. `warn` means that the proxy runs, but no longer learns of changes. */
export async function checkProxy(sources: Sources, pod: TracedPod, index: number): Promise<Verdict> {
  const container = proxyContainers(pod.object)[index]?.name;
  const status = pod.object.status?.initContainerStatuses?.find(({ name }) => name === container);
  if (!status?.ready) {
    const reason = status?.state?.waiting?.reason;
    return fail(
      `the proxy of pod ${pod.name} is not ready${reason ? ` (${reason})` : ''}`,
      `See why in ${kubectlFor(pod)} describe pod ${pod.name}, and in ${howToReadLog(pod, container)}.`,
    );
  }
  const checks = [checking(`the token of pod ${pod.name}`, checkToken(sources, pod, index))];
  if (pod.mesh?.record.proxy === 'dataplane') {
    checks.push(
      checking(`Envoy's port ${PORTS.envoyAdmin + index} in pod ${pod.name}`, checkEnvoy(sources, pod, index)),
    );
  }
  return worstOf(...(await Promise.all(checks)));
}
