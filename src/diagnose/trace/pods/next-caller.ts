import { nextPodJudge } from '../../next-pod.ts';
import { describeWorkload, type FoundWorkload, isPaused } from '../../workloads.ts';
import { sourceName } from './caller.ts';
import type { Sources } from '../sources.ts';
import { fail, pass, type Verdict, warn } from '../step.ts';
import { howToInject, type TracedPod, tracedPod } from './traced-pod.ts';

/** The caller of a workload with no live pod, such as a CronJob between runs: the pod that it would get next. */
export async function nextCaller(
  sources: Sources,
  workload: FoundWorkload,
): Promise<{ caller?: TracedPod; health: Verdict }> {
  const { namespace, kind, object } = workload;
  const judge = await nextPodJudge(await sources.installation(), namespace, sources.signal);
  const next = await judge(workload);
  const described = describeWorkload(workload);
  const podless = `${described} has no live pod, and its next one`;
  if (next.kind === 'refused') {
    return { health: fail(`${podless} would be refused: ${next.reason}`, 'Mend that, as a rule in its pod template.') };
  }
  const caller = { ...tracedPod(next.pod()), isHypothetical: true };
  if (!caller.mesh)
    return { caller, health: warn(`${podless} would not be injected, and call with no mTLS`, howToInject(caller)) };
  const message = `${podless} would be in the mesh as ${sources.names.of(sourceName(caller))}`;
  const restsByDesign = kind === 'CronJob' || kind === 'Job' || isPaused(object);
  const remedy = `See why it has none in kubectl --namespace ${namespace} describe ${described}.`;
  return { caller, health: restsByDesign ? pass(message) : warn(message, remedy) };
}
