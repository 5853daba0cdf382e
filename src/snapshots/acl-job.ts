import type { V1Job } from '@kubernetes/client-node';
import type { KubeClient } from '../kube/client.ts';
import type { Resource } from '../kube/resources.ts';
import { OWN_POD_LABEL } from '../mesh/keys.ts';
import type { Clock } from '../runtime/clock.ts';

const JOBS: Resource<V1Job> = { apiVersion: 'batch/v1', plural: 'jobs' };
const POLL_MS = 1000;
const KEPT_SECONDS = 3600;

/** The newest Job that runs `acl-init` in the namespace. */
export async function findAclJob(kube: KubeClient, namespace: string, signal: AbortSignal): Promise<V1Job | undefined> {
  const labelSelector = `${OWN_POD_LABEL}=true,app.kubernetes.io/component=acl-init`;
  const createdAt = ({ metadata }: V1Job): number => Date.parse(String(metadata?.creationTimestamp));
  const jobs = await kube.list(JOBS, { namespace, labelSelector }, signal);
  return jobs.filter(({ metadata }) => !metadata?.generateName).sort((a, b) => createdAt(b) - createdAt(a))[0];
}

/** A Job runs only once, so this runs a copy. The copy goes after an hour, or with the original. */
function copyOf({ metadata: { name = '', uid = '', labels } = {}, spec }: V1Job): V1Job {
  const template = structuredClone(spec?.template ?? {});
  const isUserLabel = ([key]: [string, string]): boolean => !/(^|\/)(controller-uid|job-name)$/.test(key);
  const podLabels = Object.fromEntries(Object.entries(template.metadata?.labels ?? {}).filter(isUserLabel));
  template.metadata = { ...template.metadata, labels: podLabels };
  const ownerReferences = [{ apiVersion: JOBS.apiVersion, kind: 'Job', name, uid }];
  return {
    metadata: { generateName: `${name}-`, labels, ownerReferences },
    spec: { template, backoffLimit: spec?.backoffLimit, ttlSecondsAfterFinished: KEPT_SECONDS },
  };
}

/** Waits until the new run has succeeded. It throws as soon as one of the run's pods has failed. */
export async function runAclJobAgain(kube: KubeClient, job: V1Job, clock: Clock, signal: AbortSignal): Promise<void> {
  const namespace = job.metadata?.namespace;
  const name = (await kube.create(JOBS, namespace, copyOf(job), signal)).metadata?.name ?? '';
  for (;;) {
    const running = await kube.get(JOBS, { namespace, name }, signal);
    if (running?.status?.succeeded) return;
    if (!running || running.status?.failed) {
      throw new Error(
        `the snapshot is restored, but the ACL Job failed; see: kubectl -n ${namespace} logs job/${name}`,
      );
    }
    await clock.sleep(POLL_MS, signal);
    signal.throwIfAborted();
  }
}
