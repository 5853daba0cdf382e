/**
 * The nodes that a cluster can have. Their addresses exist only inside its own network namespaces, so every run uses
 * the same ones. Pods have an IPv6 address too, so that its redirection can be tested. It works within a node, and
 * Services have none.
 */
export const NODES = ['node', 'node-2', 'node-3', 'node-4'].map((name, index) => ({
  name,
  ip: `10.250.0.${index + 1}`,
  podCidr: `10.244.${index * 4}.0/22`,
  podCidrV6: `fd00:244:0:${index}::/64`,
}));
export type NodeAddresses = (typeof NODES)[number];

export function nodeNamed(name: string) {
  const node = NODES.find((candidate) => candidate.name === name);
  if (!node) throw new Error(`There is no node ${name}, only ${NODES.map((known) => known.name).join(', ')}.`);
  return node;
}

/** Every cluster has this node. It also runs the control plane and DNS. */
export const FIRST_NODE = NODES[0];
export const NODE_IP = FIRST_NODE.ip;
/** Holds the pod range of every node. */
export const POD_CIDR = '10.244.0.0/16';
export const SERVICE_CIDR = '10.96.0.0/16';
export const API_SERVICE_IP = '10.96.0.1';
export const API_SERVER = `https://${NODE_IP}:6443`;

/** No such registry exists: images are loaded straight into the nodes. */
export const REGISTRY = 'e2e.test';
export const PAUSE_IMAGE = `${REGISTRY}/pause:1`;
/** BusyBox, and `app` of app.ts, which serves on port 8080 unless told otherwise. */
export const APP_IMAGE = `${REGISTRY}/app:1`;
