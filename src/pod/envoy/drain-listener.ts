/**
 * A listener of our own in Envoy, which tells the preStop hook that the app has exited. The kubelet signals the
 * dataplane only then, the dataplane has Envoy drain its inbound listeners, and a listener that drains answers with
 * `Connection: close`. Nothing else shows one container that another has ended.
 */
import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { type EnvoyJson, httpConnectionManager } from '../../mesh/envoy/filters.ts';
import { OWN_FILES, type PodVolume } from '../volume/pod-volume.ts';

const NAME = 'consul_injector_drain';

export function drainListener(volume: PodVolume, index: number): EnvoyJson {
  const answerEverything = httpConnectionManager({
    stat_prefix: NAME,
    route_config: {
      virtual_hosts: [
        { name: NAME, domains: ['*'], routes: [{ match: { prefix: '/' }, direct_response: { status: 200 } }] },
      ],
    },
  });
  return {
    name: NAME,
    stat_prefix: NAME,
    address: { pipe: { path: volume.path(OWN_FILES.drainSocket(index)), mode: 0o666 } },
    traffic_direction: 'INBOUND',
    // By default a listener also drains after a call to /healthcheck/fail, which a running app may make.
    drain_type: 'MODIFY_ONLY',
    filter_chains: [{ filters: [answerEverything] }],
  };
}

export async function isDraining(volume: PodVolume, index: number, signal: AbortSignal): Promise<boolean> {
  const socketPath = volume.path(OWN_FILES.drainSocket(index));
  const call = request({ socketPath, agent: false, headers: { connection: 'keep-alive' }, signal }).end();
  const [response] = (await once(call, 'response')) as [IncomingMessage];
  response.destroy();
  return response.headers.connection === 'close';
}
