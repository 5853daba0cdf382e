import { skippedWithoutInjection } from './applicability.ts';
import type { Check } from './check.ts';
import { adoption } from './checks/adoption.ts';
import { agentTokens } from './checks/agent-tokens.ts';
import { authMethod } from './checks/auth-method.ts';
import { cilium } from './checks/cilium.ts';
import { closedPorts } from './checks/closed-ports.ts';
import { consulAddress } from './checks/consul-address.ts';
import { consulCa } from './checks/consul-ca.ts';
import { consulGrpc } from './checks/consul-grpc.ts';
import { consulK8sOverlap } from './checks/consul-k8s-overlap.ts';
import { consulPermissions } from './checks/consul-permissions.ts';
import { consulPods } from './checks/consul-pods.ts';
import { consulServers } from './checks/consul-servers.ts';
import { consulVersion } from './checks/consul-version.ts';
import { dryRun } from './checks/dry-run.ts';
import { dualStack } from './checks/dual-stack.ts';
import { kubernetesPermissions } from './checks/kubernetes-permissions.ts';
import { kubernetesVersion } from './checks/kubernetes-version.ts';
import { missingSidecars } from './checks/missing-sidecars.ts';
import { nameOwners } from './checks/name-owners.ts';
import { nodeAgent } from './checks/node-agent.ts';
import { openShiftScc } from './checks/openshift-scc.ts';
import { orphans } from './checks/orphans.ts';
import { refusedPods } from './checks/refused-workloads.ts';
import { resourceQuotas } from './checks/resource-quotas.ts';
import { serverCertificates } from './checks/server-certificates.ts';
import { serverVotes } from './checks/server-votes.ts';
import { severalServices } from './checks/several-services.ts';
import { snapshots } from './checks/snapshots.ts';
import { stuckPods } from './checks/stuck-pods.ts';
import { upstreams } from './checks/upstreams.ts';
import { webhookCaBundle } from './checks/webhook-ca-bundle.ts';
import { webhookCertificate } from './checks/webhook-certificate.ts';
import { webhookEndpoints } from './checks/webhook-endpoints.ts';
import { webhookRegistration } from './checks/webhook-registration.ts';
import { heldPods, staleProxies, unservedCalls } from './checks/workloads.ts';

/** Doctor's checks, in the order they run: causes before their effects, and the slow `agent-tokens` last. */
export const checksWith = (ofFeatures: Check[]): Check[] =>
  [
    kubernetesVersion,
    webhookRegistration,
    kubernetesPermissions,
    webhookCertificate,
    webhookCaBundle,
    webhookEndpoints,
    dryRun,
    openShiftScc,
    resourceQuotas,
    cilium,
    consulK8sOverlap,
    consulPods,
    consulServers,
    serverVotes,
    serverCertificates,
    snapshots,
    adoption,
    consulAddress,
    consulVersion,
    consulGrpc,
    dualStack,
    consulPermissions,
    authMethod,
    ...ofFeatures,
    missingSidecars,
    refusedPods,
    nodeAgent,
    stuckPods,
    severalServices,
    upstreams,
    nameOwners,
    heldPods,
    unservedCalls,
    closedPorts,
    staleProxies,
    consulCa,
    orphans,
    agentTokens,
  ].map(skippedWithoutInjection);
