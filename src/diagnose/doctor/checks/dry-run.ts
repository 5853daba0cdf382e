import type { V1Pod } from '@kubernetes/client-node';
import { hasStatus, KubeError, NAMESPACE_TERMINATING } from '../../../kube/client.ts';
import { PODS, pathOf, SERVICE_ACCOUNTS } from '../../../kube/resources.ts';
import { ANNOTATIONS } from '../../../mesh/annotations/table.ts';
import { RECORD_ANNOTATION } from '../../../mesh/keys.ts';
import type { NamespaceFacts } from '../../../mesh/routing/cluster-facts.ts';
import { initConfigOf } from '../../../mesh/pods/init-config.ts';
import { type Check, error, type Finding, NotApplicable } from '../check.ts';
import { mayCreatePods } from '../access-review.ts';
import type { Installation } from '../../installation.ts';
import { asInjected, coveredNamespaces, trialPod } from '../trial-pods.ts';

interface TrialAccount {
  namespace: string;
  account: string;
}

/** One of these namespaces, our own if possible, with an account that admission accepts. */
async function findTrialAccount(
  installation: Installation,
  namespaces: NamespaceFacts[],
  signal: AbortSignal,
): Promise<TrialAccount | undefined> {
  const names = namespaces.map(({ name }) => name);
  const deployment = installation.deployment();
  if (deployment?.pod.serviceAccountName && names.includes(installation.namespace)) {
    return { namespace: installation.namespace, account: deployment.pod.serviceAccountName };
  }
  for (const namespace of names) {
    if (!installation.settings.consul.authMethod) return { namespace, account: 'default' };
    const accounts = (await installation.kube.list(SERVICE_ACCOUNTS, { namespace }, signal)).map(
      (found) => found.metadata?.name,
    );
    const account = accounts.find((name) => name !== 'default' && !name?.includes('.'));
    if (account) return { namespace, account };
  }
  return undefined;
}

/** Whether a pod that does not choose gets transparent proxy here. The namespace's labels can turn it off or forbid it. */
function redirectsByDefault(installation: Installation, namespace: NamespaceFacts): boolean {
  const pod = trialPod('app', true);
  delete pod.metadata?.annotations?.[ANNOTATIONS.transparentProxy.key];
  const injected = asInjected(installation, pod, namespace);
  return injected !== undefined && initConfigOf(injected)?.redirection !== undefined;
}

/** Admission refused the pod. A 403 can also mean that the caller may not create pods, which says nothing about them. */
function isRefusedPod(cause: unknown): cause is KubeError {
  if (!(cause instanceof KubeError) || cause.reason === NAMESPACE_TERMINATING) return false;
  return hasStatus(cause, 400, 403, 422, 500) && !cause.message.includes('cannot create resource "pods"');
}

function remedyFor({ message }: KubeError, transparentProxy: boolean): string {
  if (message.includes('failed calling webhook')) {
    return "Check that the injector is ready, and that no firewall or NetworkPolicy keeps the API server from its pods' webhook port. For private GKE, and EKS with an overlay network, see docs/tasks/platforms.md.";
  }
  if (/(failed|exceeded) quota/.test(message)) return 'Raise the quota, or see what the check resource-quotas finds.';
  if (!transparentProxy) return 'Change the policy that refused the pod, or the values that it objects to.';
  return 'Transparent proxy needs an init container that runs as root with NET_ADMIN and NET_RAW. Allow that: on GKE Autopilot with --workload-policies=allow-net-admin, on OpenShift with the SCC privileged. Or install the node agent with nodeAgent.enabled=true. Or set connectInject.transparentProxy.defaultEnabled=false and list the upstreams.';
}

async function tryPod(
  { kube }: Installation,
  { namespace, account }: TrialAccount,
  transparentProxy: boolean,
  signal: AbortSignal,
): Promise<Finding | undefined> {
  const body = trialPod(account, transparentProxy);
  try {
    const call = { method: 'POST', path: pathOf(PODS, { namespace }), query: { dryRun: 'All' }, body } as const;
    const { metadata } = await kube.call<V1Pod>(call, signal);
    if (metadata?.annotations?.[RECORD_ANNOTATION]) return undefined;
    return error(
      `a dry-run pod in namespace ${namespace} came back with no sidecar`,
      "Check that the API server reaches the injector, and the webhook's selectors. With failurePolicy Ignore, a failed call is silent.",
    );
  } catch (cause) {
    if (!isRefusedPod(cause)) throw cause;
    const message = transparentProxy
      ? `a dry-run pod with transparent proxy in namespace ${namespace} was refused: ${cause.message}`
      : `a dry-run pod in namespace ${namespace} was refused: ${cause.message}`;
    return error(message, remedyFor(cause, transparentProxy));
  }
}

export const dryRun: Check = {
  id: 'dry-run',
  title: 'a pod that opts in comes back injected',
  async *run(installation, signal) {
    if (installation.inPod && !(await mayCreatePods(installation.kube, installation.namespace, signal))) {
      throw new NotApplicable("this pod's account may not create pods; run this check with a kubeconfig");
    }
    const covered = await coveredNamespaces(installation, signal);
    const plain = await findTrialAccount(installation, covered, signal);
    if (!plain) throw new Error('no namespace that the webhook covers has a service account to try it with');
    // The pod with no privilege goes first, which tells a webhook that does not answer from a policy against privilege.
    const failure = await tryPod(installation, plain, false, signal);
    if (failure) return yield failure;

    const { proxy, defaults } = installation.settings;
    if (proxy !== 'dataplane' || !defaults.transparentProxy) return;
    const redirecting = covered.filter((namespace) => redirectsByDefault(installation, namespace));
    const redirected = await findTrialAccount(installation, redirecting, signal);
    if (!redirected) throw new Error('no namespace that allows transparent proxy has a service account to try it with');
    const refusal = await tryPod(installation, redirected, true, signal);
    if (refusal) yield refusal;
  },
};
