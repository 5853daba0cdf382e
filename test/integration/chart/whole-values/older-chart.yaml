# For an older consul-k8s, with parts that this chart lacks, and values of parts that are off.
global:
  imageK8S: hashicorp/consul-k8s-control-plane:0.49.0
  imageEnvoy: envoyproxy/envoy:v1.23.1
  tls: {verify: false}
  metrics: {enableAgentMetrics: true}
  federation: {enabled: false}
server: {replicas: 3}
client: {grpc: true, exposeGossipPorts: true}
ui: {service: {nodePort: {http: 30080}}, ingress: {ingressClassName: nginx}}
controller: {enabled: true}
connectInject: {imageConsul: "consul:1", cni: {multus: true}}
syncCatalog: {toK8S: false, cleanupNodeOnRemoval: true}
meshGateway: {enabled: true, replicas: 2}
ingressGateways: {enabled: true, gateways: [{name: edge}]}
prometheus: {enabled: true}
