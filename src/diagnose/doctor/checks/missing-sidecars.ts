import { type Decision, decide } from '../../../inject/decide.ts';
import type { SkipCode } from '../../../inject/opt-in.ts';
import { INJECTED, RECORD_ANNOTATION, STATUS_KEY } from '../../../mesh/keys.ts';
import { type Check, error, type Finding, info } from '../check.ts';
import { livePods, nameOf } from '../../live-pods.ts';
import { covers, injectingEntries } from '../webhook-entries.ts';

/** These pods are outside the mesh, or in another, by someone's choice. */
const DELIBERATE_SKIPS: SkipCode[] = ['own-pod', 'injected-by-consul-k8s', 'service-ignore', 'pod-copy'];

function findingFor(pod: string, decision: Decision, isCovered: boolean): Finding | undefined {
  const lacking = `${pod} opted in but has no sidecar`;
  if (decision.kind === 'skip') {
    if (!decision.asked || DELIBERATE_SKIPS.includes(decision.code)) return undefined;
    return info(`${lacking}: ${decision.reason}`, 'Change that, or opt the pod out.');
  }
  if (!isCovered) {
    return info(
      `${lacking}: the webhook does not cover its namespace`,
      "Widen the webhook's namespaceSelector, unless the namespace is another injector's.",
    );
  }
  if (decision.kind === 'inject') {
    return error(
      `${lacking}: it was made before it opted in, or while the webhook was not called`,
      'Restart its workload, as with kubectl rollout restart.',
    );
  }
  const problems = decision.problems.map(({ message }) => message).join('; ');
  return error(`${lacking}, and a new one would be denied: ${problems}`, 'Mend that first, then restart its workload.');
}

export const missingSidecars: Check = {
  id: 'missing-sidecars',
  title: 'every pod that opted in has its sidecar',
  async *run(installation, signal) {
    const namespaces = await installation.reads.namespaces();
    const services = await installation.reads.serviceIndex();
    const entries = await injectingEntries(installation, signal);
    for await (const pod of livePods(installation.kube, { labelSelector: `${STATUS_KEY}!=${INJECTED}` }, signal)) {
      const namespace = namespaces.get(pod.metadata?.namespace ?? '');
      if (!namespace || pod.metadata?.annotations?.[RECORD_ANNOTATION]) continue;
      const decision = decide(
        { pod, namespace, servicesSelecting: (labels) => services.selecting(namespace.name, labels) },
        installation.settings,
      );
      const isCovered = entries.length === 0 || entries.some((entry) => covers(entry, namespace));
      const isMerelyDefault = decision.kind === 'inject' && decision.optIn === 'default' && !isCovered;
      const finding = isMerelyDefault ? undefined : findingFor(nameOf(pod), decision, isCovered);
      if (finding) yield finding;
    }
  },
};
