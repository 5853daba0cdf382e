import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster } from './cluster.ts';
import { pod } from './workloads.ts';

const INTERVAL_MS = 100;

/** Asks the API server what a meshed pod of this account would become, and makes none. */
export function tryAdmission(cluster: Cluster, namespace: string, account: string) {
  const trial = { ...pod(account), metadata: { ...pod(account).metadata, name: 'trial' } };
  return cluster.ok('POST', `/api/v1/namespaces/${namespace}/pods?dryRun=All`, trial);
}

/** One admission after another, none of them retried. A pod that comes back without sidecars is a failure too. */
export function startAdmissionLoad(cluster: Cluster, namespace: string, account: string) {
  const admitted: any[] = [];
  const failures: string[] = [];
  const stopping = new AbortController();
  async function admitUntilStopped() {
    while (!stopping.signal.aborted) {
      try {
        const answer = await tryAdmission(cluster, namespace, account);
        if (!answer.spec.initContainers) throw new Error('the pod was not injected');
        admitted.push(answer);
      } catch (error) {
        failures.push(`${new Date().toISOString()} ${String(error)}`);
      }
      await sleep(INTERVAL_MS);
    }
  }
  const ended = admitUntilStopped();
  return {
    admitted,
    failures,
    stop() {
      stopping.abort();
      return ended;
    },
  };
}
