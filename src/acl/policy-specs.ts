import { createHash } from 'node:crypto';
import { MANAGED_MARK, ownerMark } from '../consul/owner-mark.ts';
import { shortId } from '../mesh/catalog/names.ts';

/** A policy that acl-init makes. The policy and its token carry the description, which marks them as ours. */
export interface PolicySpec {
  name: string;
  description: string;
  rules: string;
}

const digest = (text: string): string => createHash('sha256').update(text).digest('hex');

/** A server's policy names no cluster, because several clusters may share the server, and it outlives them. */
export function agentPolicy(node: string, datacenter: string): PolicySpec {
  const readable = node.replace(/[^\w-]/g, '-').slice(0, 80);
  return {
    name: `consul-injector-agent-${readable}-${shortId(digest(`${datacenter}/${node}`))}`,
    description: `Agent token of ${node} in ${datacenter}. ${MANAGED_MARK}`,
    // `$` is escaped because HCL reads on through quotes after `${`.
    rules: `node ${JSON.stringify(node).replaceAll('$', '\\u0024')} { policy = "write" }
service_prefix "" { policy = "read" }
`,
  };
}

/**
 * The injector may write all nodes: ACL rules match by prefix, and our nodes' names differ only in their suffix. The
 * description identifies the policy and its token in existing installations, so it must not change with the rules.
 */
export function injectorPolicy(clusterId: string, featureRules = ''): PolicySpec {
  return {
    name: `consul-injector-${shortId(clusterId)}-controller`,
    description: `Registers pods and deletes their tokens. ${ownerMark(clusterId)}`,
    rules: `acl = "write"
agent_prefix "" { policy = "read" }
mesh = "write"
node_prefix "" { policy = "write" }
service_prefix "" {
  policy = "write"
  intentions = "write"
}
${featureRules}`,
  };
}

/** The injector's policy where only catalog sync runs. Turning injection on later widens it, and the token stays. */
export function syncOnlyPolicy(clusterId: string, node: string): PolicySpec {
  return {
    ...injectorPolicy(clusterId),
    rules: `node ${JSON.stringify(node)} { policy = "write" }
node_prefix "" { policy = "read" }
service_prefix "" { policy = "write" }
`,
  };
}

export function dnsPolicy(clusterId: string): PolicySpec {
  return {
    name: `consul-injector-${shortId(clusterId)}-dns`,
    description: `Lets the anonymous token answer DNS queries. ${ownerMark(clusterId)}`,
    rules: `node_prefix "" { policy = "read" }
service_prefix "" { policy = "read" }
`,
  };
}
