import { existsSync } from 'node:fs';
import { describeExplanation, type Explanation, statusOf } from '../../inject/explanation.ts';
import { type DecidedWorkload, decideManifests } from '../../manifest/decisions.ts';
import { nameOf } from '../../manifest/objects.ts';
import { describePlace, type Diagnostic, Report } from '../../manifest/report.ts';
import { oneOf, parseObjectName } from '../../mesh/values/scalars.ts';
import { systemClock } from '../../runtime/clock.ts';
import { UsageError } from '../../runtime/errors.ts';
import { silentLogger } from '../../runtime/logger.ts';
import { CLUSTER_FLAGS, connectToCluster } from '../wiring/cluster-connection.ts';
import { defineCommand } from '../command.ts';
import { CONSUL_DESCRIPTION_FLAGS, describeConsul } from '../wiring/consul-connection.ts';
import { defaulted, optional } from '../flags/flag.ts';
import { INJECTION_FLAGS, injectionSettings } from '../flags/injection-flags.ts';
import { deployedFlags } from '../flags/deployed-flags.ts';
import { consulNamespacesOf, NAMESPACE_FLAGS } from '../flags/namespace-flags.ts';
import { explainLivePod } from '../../diagnose/explain/live-pod.ts';
import { unlessForbidden } from '../../diagnose/forbidden.ts';
import { findInjectors, flagSourceOf, type InjectorDeployment } from '../../diagnose/injector-deployment.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { ConsulNamespaces } from '../../mesh/namespaces/names.ts';
import { parseWorkload } from '../../diagnose/workloads.ts';
import type { Workload } from '../../mesh/pods/workload.ts';
import { readManifestFiles } from '../wiring/manifest-files.ts';

/** `pods/web.yaml` is a file, even where it is missing. */
function liveWorkload(operand: string): Workload | undefined {
  const isFile = /\.(?:ya?ml|json)$/.test(operand) || existsSync(operand);
  return isFile ? undefined : parseWorkload(operand);
}

async function deployedNamespaces(
  kube: KubeClient,
  [only, ...others]: InjectorDeployment[],
  signal: AbortSignal,
): Promise<ConsulNamespaces | undefined> {
  if (!only || others.length > 0) return undefined;
  return consulNamespacesOf(deployedFlags(NAMESPACE_FLAGS, await flagSourceOf(kube, only, signal)));
}

function explainWorkload({ workload, namespace, decision, routing, problems, warnings }: DecidedWorkload): Explanation {
  const toNote = (diagnostic: Diagnostic): Explanation['warnings'][number] => ({
    message: diagnostic.message,
    place: describePlace(diagnostic),
  });
  return {
    kind: workload.kind,
    name: nameOf(workload),
    namespace,
    place: describePlace({ file: workload.document.file, line: workload.value.line }),
    ...statusOf(decision, routing),
    problems: problems.map(toNote),
    warnings: warnings.map(toNote),
  };
}

export const explain = defineCommand({
  name: 'explain',
  summary: 'Say whether manifests or live pods (pod/NAME, deployment/NAME) are injected, as which service, and why',
  operands: '[FILE|KIND/NAME...]',
  flags: {
    output: defaulted('FORM', oneOf('text', 'json'), 'text', 'text or json'),
    ...CLUSTER_FLAGS,
    namespace: optional('NAME', parseObjectName, 'The namespace of the live pods, or of documents that name none', {
      shownDefault: "the context's for live pods, else default",
    }),
    ...CONSUL_DESCRIPTION_FLAGS,
    ...INJECTION_FLAGS,
  },
  async run(flags, terminal, operands) {
    const consul = describeConsul(flags, { clock: systemClock, logger: silentLogger });
    const settings = injectionSettings(flags, consul, { clusterId: '' });
    const pods = operands.flatMap((operand) => liveWorkload(operand) ?? []);
    const report = new Report();
    let explanations: Explanation[] = [];
    if (pods.length === 0) {
      const input = await readManifestFiles(operands, terminal, report);
      explanations = decideManifests(input, flags.namespace ?? 'default', settings, report).map(explainWorkload);
    } else {
      if (pods.length < operands.length) throw new UsageError('give either files or live pods, not both');
      const cluster = await connectToCluster(flags, terminal.env);
      const injectors = (await findInjectors(cluster.kube, undefined, terminal.signal).catch(unlessForbidden)) ?? [];
      const consulNamespaces =
        settings.consulNamespaces ?? (await deployedNamespaces(cluster.kube, injectors, terminal.signal));
      const live = { ...settings, consulNamespaces };
      for (const pod of pods)
        explanations.push(await explainLivePod(pod, { ...cluster, injectors }, live, terminal.signal));
    }
    terminal.stderr.write(report.toString());
    if (report.hasErrors) return 1;
    const text = explanations.map(describeExplanation).join('\n') || 'The input has no Pod or workload.\n';
    terminal.stdout.write(flags.output === 'json' ? `${JSON.stringify(explanations, null, 2)}\n` : text);
    return explanations.some(({ problems }) => problems.length > 0) ? 1 : 0;
  },
});
