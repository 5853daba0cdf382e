import { OWN_POD_LABEL } from '../../../mesh/keys.ts';
import { findDifferences, findLostServices } from '../../adoption/differences.ts';
import { findObstacles } from '../../adoption/obstacles.ts';
import { readServerSettings } from '../../adoption/server-settings.ts';
import { adoptionSteps, STEP_NAMES, type StepName } from '../../adoption/steps.ts';
import { findTheirServers } from '../../adoption/their-servers.ts';
import { requireDeployment } from '../../installation.ts';
import { type Check, error, type Finding, info, NotApplicable, warning } from '../check.ts';

/** Until the adoption has begun, all findings are `info`: leaving the servers to consul-k8s is no fault. */
export const adoption: Check = {
  id: 'adoption',
  title: "no adoption of consul-k8s's servers has gone wrong",
  async *run(installation, signal) {
    const { kube } = installation;
    const theirs = await findTheirServers(installation, signal);
    if (!theirs) throw new NotApplicable('no server pod of this Consul was made by consul-k8s');
    const { namespace, name, pods, statefulSet } = theirs;
    const notYet = (cause: string, remedy: string): Finding =>
      info(`the servers of consul-k8s cannot be adopted yet: ${cause}`, remedy);
    if (namespace !== installation.namespace) {
      return yield notYet(`they are in namespace ${namespace}`, 'Install this chart in that namespace.');
    }
    const running = await readServerSettings(kube, namespace, pods[0].spec ?? { containers: [] }, signal);
    const steps = adoptionSteps(theirs, running, requireDeployment(installation).release);
    const stepsFrom = (first: StepName): Finding[] =>
      STEP_NAMES.map((step, position) =>
        info(`step ${position + 1} of the adoption: ${steps[step].what}`, steps[step].commands.join(' && ')),
      ).slice(STEP_NAMES.indexOf(first));

    if (!statefulSet) {
      yield warning(
        `the pods of ${namespace}/${name} have no StatefulSet, so a server that stops is not replaced`,
        'Go on with the adoption.',
      );
      return yield* stepsFrom('adopt');
    }
    const template = statefulSet.spec?.template.spec;
    if (template && statefulSet.metadata?.labels?.[OWN_POD_LABEL]) {
      const planned = await readServerSettings(kube, namespace, template, signal);
      const differences = [
        ...findDifferences(theirs, running, statefulSet, planned),
        ...(await findLostServices(kube, theirs, signal)),
      ];
      for (const { what, values, ...its } of differences) {
        yield error(
          `the adopted servers would change: ${what} is ${its.running}, and would be ${its.planned}`,
          `Correct ${values} and upgrade this release, before you lower server.updatePartition. A changed label needs the StatefulSet deleted first, with --cascade=orphan.`,
        );
      }
      return differences.length === 0 ? yield* stepsFrom('roll') : undefined;
    }
    const obstacles = await findObstacles(installation, theirs, running, signal);
    if (obstacles.length > 0) return yield* obstacles.map(({ cause, remedy }) => notYet(cause, remedy));
    if (pods.length < 3) {
      yield info(
        `with ${pods.length} server(s), Consul has no leader while one restarts in the adoption`,
        'Running pods keep their traffic meanwhile. To avoid it, first have consul-k8s run three.',
      );
    }
    if (statefulSet.metadata?.annotations?.['helm.sh/resource-policy'] !== 'keep') return yield* stepsFrom('save');
    // The annotation does not show that the upgrade after it went through, and step 3 must not run without that.
    yield info(
      'step 2 of the adoption has begun, and is safe to repeat',
      'Keep the servers.yaml of step 1. Saved again now, it would turn off the client agents, the UI and DNS.',
    );
    yield* stepsFrom('release');
  },
};
