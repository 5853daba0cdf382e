import { realisticPod } from '../support/realistic-pod.ts';
import { startWebhook } from '../support/standalone.ts';
import { RANDOM } from './admission-load.ts';

/** With no cluster, but otherwise as in production: ACLs, transparent proxy, Consul DNS, metrics, and a log line for each pod. */
export async function startProductionWebhook() {
  const serve = await startWebhook(['--acls', '--cluster-dns=10.96.0.10']);
  // Read and dropped, as a log collector would, so that a long run does not fill this process.
  serve.child.stdout.removeAllListeners('data').resume();
  const pod = realisticPod();
  const owner = { ...pod.metadata.ownerReferences[0], uid: RANDOM };
  const ofAnyWorkload = { ...pod, metadata: { ...pod.metadata, ownerReferences: [owner] } };
  return { ...serve, replicas: { ...serve, pod }, strangers: { ...serve, pod: ofAnyWorkload } };
}
