import type { V1Pod } from '@kubernetes/client-node';
import { INIT_CONTAINER } from '../../../mesh/pods/contract.ts';
import { serviceAccountOf } from '../../../mesh/pods/mesh-pod.ts';
import { missingPermissions } from '../access-review.ts';
import { requireDataplane } from '../applicability.ts';
import { type Check, info, NotApplicable, warning } from '../check.ts';
import { coveredNamespaces, wantedPods } from '../trial-pods.ts';

const PRIVILEGED_SCC = {
  group: 'security.openshift.io',
  resource: 'securitycontextconstraints',
  name: 'privileged',
  verbs: ['use'],
};

const remedyFor = (namespace: string, account: string): string =>
  `Run oc adm policy add-scc-to-user privileged -n ${namespace} -z ${account}, set nodeAgent.enabled, or turn transparent proxy off and list the upstreams. See docs/tasks/platforms.md#openshift.`;

const hasPrivilegedInit = ({ spec }: V1Pod): boolean =>
  spec?.initContainers?.find(({ name }) => name === INIT_CONTAINER)?.securityContext?.privileged === true;

/** A dry run cannot show this: OpenShift admits a pod by its creator's rights too, and an administrator has them all. */
export const openShiftScc: Check = {
  id: 'openshift-scc',
  title: 'OpenShift lets meshed workloads run the privileged init container',
  async *run(installation, signal) {
    requireDataplane(installation);
    const namespaces = (await coveredNamespaces(installation, signal)).filter(({ uidRange }) => uidRange);
    if (namespaces.length === 0) throw new NotApplicable('no namespace has an OpenShift id range');
    let isNeeded = false;
    for (const facts of namespaces) {
      const namespace = facts.name;
      const pods = (await wantedPods(installation, facts)).filter(hasPrivilegedInit);
      for (const name of new Set(pods.map(serviceAccountOf))) {
        isNeeded = true;
        const required = [{ ...PRIVILEGED_SCC, namespace }];
        if ((await missingPermissions(installation.kube, { namespace, name }, required, signal)).length === 0) continue;
        yield warning(
          `service account ${namespace}/${name} may not use the SCC privileged, which transparent proxy needs`,
          remedyFor(namespace, name),
        );
      }
    }
    const { defaults, nodeAgent } = installation.settings;
    if (isNeeded || nodeAgent || !defaults.transparentProxy) return;
    yield info(
      'no workload uses transparent proxy yet; its service account will need the SCC privileged',
      remedyFor('NAMESPACE', 'ACCOUNT'),
    );
  },
};
