import { ANNOTATIONS } from '../../../mesh/annotations/table.ts';
import { authorityOf, deliveryOf } from './delivery.ts';
import { podOfInstance, sample } from './instances.ts';
import { checkNetworkPolicies } from '../pods/network-policy.ts';
import { checkAppPort } from '../pods/port.ts';
import { checkProxy } from '../pods/proxy-health.ts';
import type { ProxyInstance } from '../sources.ts';
import { checking, fail, unknown, type Verdict, worstOf } from '../step.ts';
import { ownerOf, redirectsInbound } from '../pods/traced-pod.ts';
import type { MeshCall } from '../destination/destination.ts';

async function checkInstancePort(
  { sources, caller, destination, dialed }: MeshCall,
  instance: ProxyInstance,
): Promise<Verdict> {
  const { ID, Address, Port, Proxy: proxy } = instance.Service;
  const pod = await podOfInstance(sources, instance);
  if (!pod?.mesh)
    return unknown(`the instance ${ID} is no pod that was injected in this cluster, so its app was not checked`);
  const name = proxy?.DestinationServiceName ?? '';
  const configured =
    typeof proxy?.Config?.protocol === 'string' ? proxy.Config.protocol : (await sources.chain(name)).Protocol;
  const authority = authorityOf(dialed);
  const dialedPort = destination.podPorts?.get(Address);
  const app = deliveryOf(instance, { authority, port: dialedPort });
  if (!app)
    return fail(`the proxy of pod ${pod.name} has no port for the Host ${authority}`, 'Dial a port of its Service.');
  const protocol = pod.mesh.record.proxy === 'builtin' ? 'tcp' : (app.protocol ?? configured);
  // Under transparent proxy the rules lead every inbound connection to the listener, wherever that is.
  const bindPort = Number(proxy?.Config?.bind_port ?? Port);
  if (bindPort !== Port && !redirectsInbound(pod, Port)) {
    return fail(
      `the proxy of pod ${pod.name} listens on port ${bindPort}, its bind_port, and callers dial port ${Port}`,
      `Remove bind_port from the ProxyDefaults, or from ${ANNOTATIONS.proxyConfig.key} of ${ownerOf(pod)}.`,
    );
  }
  const index = pod.mesh.record.services.findIndex((service) => service.name === name);
  const [listening, health, policies] = await Promise.all([
    checking(`the app in pod ${pod.name}`, checkAppPort(sources, { ...app, pod, proxy: { name, protocol } })),
    checkProxy(sources, pod, index),
    checkNetworkPolicies(sources, caller, pod, dialedPort ?? Port),
  ]);
  if (health.status === 'pass') return worstOf(listening, ...policies);
  // A proxy that no longer hears from Consul may enforce other intentions than those that were read.
  return worstOf(listening, health.status === 'warn' ? { ...health, status: 'unknown' } : health, ...policies);
}

export async function checkPorts(call: MeshCall, instances: ProxyInstance[]): Promise<Verdict | undefined> {
  if (instances.length === 0) return undefined;
  const probed = sample(instances);
  const verdict = worstOf(
    ...(await Promise.all(probed.map((instance) => checking('the port', checkInstancePort(call, instance))))),
  );
  if (probed.length === instances.length) return verdict;
  return { ...verdict, message: `${verdict.message} (${probed.length} of ${instances.length} pods were looked into)` };
}
