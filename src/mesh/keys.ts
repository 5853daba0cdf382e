/**
 * Labels, annotations and meta keys that our programs write and read. Users' annotations are in annotations/table.ts.
 */

export const CONSUL_PREFIX = 'consul.hashicorp.com/';
export const OWN_PREFIX = 'consul-injector/';

export const INJECT_ANNOTATION = `${CONSUL_PREFIX}connect-inject`;
export const RECORD_ANNOTATION = `${OWN_PREFIX}record`;
/** Both a label and an annotation. */
export const STATUS_KEY = `${CONSUL_PREFIX}connect-inject-status`;
export const INJECTED = 'injected';
export const VERSION_ANNOTATION = `${CONSUL_PREFIX}connect-k8s-version`;
/** consul-k8s puts this label on the pods that it injects. We never write it. */
export const CONSUL_K8S_MANAGED_BY_LABEL = `${CONSUL_PREFIX}connect-inject-managed-by`;
export const SERVICE_IGNORE_LABEL = `${CONSUL_PREFIX}service-ignore`;
export const NAMESPACE_OPT_IN_LABEL = `${OWN_PREFIX}inject`;
/** Our chart sets this label to `true` on its own pods, which are never injected. */
export const OWN_POD_LABEL = `${OWN_PREFIX}control-plane`;
/** Selects the node agent's pods, as our chart labels them. */
export const NODE_AGENT_SELECTOR = `${OWN_POD_LABEL}=true,app.kubernetes.io/component=node-agent`;
/** Marks the ConfigMaps that hold the stored routes. */
export const ROUTE_LABEL = `${OWN_PREFIX}route`;
export const READINESS_GATE = `${OWN_PREFIX}registered`;
/** The pod condition that says whether the pod takes calls, and if not, why. */
export const ROUTING_CONDITION = `${OWN_PREFIX}takes-calls`;
/**
 * The controller changes this when a running pod's ACL token is gone, and the lifecycle container then logs in again.
 */
export const TOKEN_LOST_ANNOTATION = `${OWN_PREFIX}token-lost`;
/**
 * Set while our gate is closed again. A change of status alone would not make the kubelet read a starting pod anew, and
 * it would call the pod ready for a moment by the gate that it remembers.
 */
export const GATE_CLOSED_ANNOTATION = `${OWN_PREFIX}gate-closed`;
/** The annotations that we write and users do not. */
export const MANAGED_ANNOTATIONS = [
  STATUS_KEY,
  VERSION_ANNOTATION,
  RECORD_ANNOTATION,
  TOKEN_LOST_ANNOTATION,
  GATE_CLOSED_ANNOTATION,
];

export const MANAGED_BY = 'consul-injector';

/** Meta on catalog entries. Users' meta cannot overwrite these. */
export const META = {
  managedBy: 'managed-by',
  clusterId: 'k8s-cluster-id',
  podName: 'pod-name',
  podUid: 'pod-uid',
  namespace: 'k8s-namespace',
  kubernetesService: 'k8s-service-name',
  syntheticNode: 'synthetic-node',
  outboundOnly: 'outbound-only',
  /** Only an address entry has it: the ClusterIP that it stands for. */
  clusterIp: 'k8s-cluster-ip',
} as const;
