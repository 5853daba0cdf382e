// Callers that keep calling, and what their Envoys make of the mesh.
import { expect } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { programPath } from '../../support/programs.ts';
import type { Cluster } from '../harness/cluster.ts';
import { startLoad } from '../harness/load.ts';
import { PATIENCE, type Pod, type TestNamespace } from '../harness/test-namespace.ts';

/** Like `app load`, but one process calls each host in turn. An answer is `HOST POD:PORT`. */
const CALL_IN_TURN = `
const hosts = process.argv.slice(1);
let calls = 0;
const timer = setInterval(() => {
  const [host, at] = [hosts[calls++ % hosts.length], new Date().toISOString()];
  const report = (outcome) => console.log(JSON.stringify({ at, ...outcome }));
  require('http')
    .get('http://' + host + '/where', { agent: false, signal: AbortSignal.timeout(20000) }, async (response) => {
      const body = await require('stream/consumers').text(response).catch(() => '');
      report(response.statusCode === 200 && body ? { pod: host + ' ' + body } : { error: host + ' ' + response.statusCode });
    })
    .on('error', ({ message }) => report({ error: host + ' ' + message }));
}, 200 / hosts.length);
process.stdin.resume().on('end', () => clearInterval(timer));`;

/** Five calls a second to each host, each on a new connection, and none retried. */
export function startCalls(cluster: Cluster, namespace: TestNamespace, { metadata }: Pod, hosts: string[]) {
  const exec = ['exec', '--stdin', `--namespace=${namespace.name}`, metadata.name, '--container=app', '--'];
  return startLoad(cluster.onNode([programPath('kubectl'), ...exec, 'node', '--eval', CALL_IN_TURN, ...hosts]));
}

export type Way = 'virtual' | 'direct';

/** The outbound listener of the pod's Envoy, and how many updates of listeners that has rejected so far. */
export async function outboundListenerOf(namespace: TestNamespace, pod: Pod) {
  const script = 'for path; do wget -qO- "127.0.0.1:19000/$path"; done';
  const paths = ['stats?filter=lds.update_rejected', 'config_dump?resource=dynamic_listeners'];
  const [counter, ...dump] = (await namespace.exec(pod, 'sh', '-c', script, 'sh', ...paths)).split('\n');
  const listener = JSON.parse(dump.join('')).configs.find(({ name }) => name.startsWith('outbound_listener'));
  const ways = new Map<string, Way>();
  for (const { filter_chain_match: match, filters } of listener?.active_state?.listener.filter_chains ?? []) {
    const way = JSON.stringify(filters).includes('passthrough~') ? 'direct' : 'virtual';
    for (const { address_prefix: ip } of match?.prefix_ranges ?? []) ways.set(ip, way);
  }
  const rejected = Number(/^listener_manager\.lds\.update_rejected: (\d+)$/.exec(counter)![1]);
  return { ways, rejected, refusal: listener?.error_state?.details };
}

/** Waits until the pod's Envoy has accepted its last listener, which routes each IP as given. Gives its count of rejections. */
export function untilListenerHas(
  namespace: TestNamespace,
  pod: Pod,
  expected: Record<string, Way>,
  patience = PATIENCE,
) {
  return eventually(async () => {
    const { ways, rejected, refusal } = await outboundListenerOf(namespace, pod);
    const found = Object.fromEntries(Object.keys(expected).map((ip) => [ip, ways.get(ip)]));
    expect({ refusal, ...found }, pod.metadata.name).toEqual({ refusal: undefined, ...expected });
    return rejected;
  }, patience);
}
