import { realisticPod } from '../support/realistic-pod.ts';
import { startWebhook } from '../support/standalone.ts';

/** With no cluster, but otherwise as in production: ACLs, transparent proxy, Consul DNS, metrics, and a log line for each pod. */
export async function startProductionWebhook() {
  const serve = await startWebhook(['--acls']);
  // Read and dropped, as a log collector would, so that a long run does not fill this process.
  serve.child.stdout.removeAllListeners('data').resume();
  return { ...serve, pod: realisticPod() };
}
