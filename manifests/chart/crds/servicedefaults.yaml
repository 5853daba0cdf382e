# Made from scripts/crd-fields.ts by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: servicedefaults.consul.hashicorp.com
spec:
  group: consul.hashicorp.com
  scope: Namespaced
  names:
    kind: ServiceDefaults
    plural: servicedefaults
    singular: servicedefaults
    shortNames:
      - service-defaults
    categories:
      - consul
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Synced
          type: string
          jsonPath: .status.conditions[?(@.type=="Synced")].status
        - name: Last Synced
          type: date
          jsonPath: .status.lastSyncedTime
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Synced")].message
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          description: A service-defaults config entry in Consul.
          properties:
            spec:
              type: object
              description: Settings of the service that the resource is named after.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                protocol:
                  type: string
                  description: tcp, http, http2 or grpc. Routers, splitters and intentions with permissions need more than tcp. With any
                    but tcp, Envoy ends requests after 15s unless localRequestTimeoutMs and the ServiceResolver's
                    requestTimeout are set.
                upstreamConfig:
                  type: object
                  description: "Limits, timeouts and health checks for its own calls: defaults, and overrides by name."
                  x-kubernetes-preserve-unknown-fields: true
                destination:
                  type: object
                  description: The addresses and port of a service outside the mesh, behind a terminating gateway.
                  x-kubernetes-preserve-unknown-fields: true
                maxInboundConnections:
                  type: integer
                  description: The most connections that each instance takes at once.
                localConnectTimeoutMs:
                  type: integer
                  description: How long the proxy waits to connect to its app.
                localRequestTimeoutMs:
                  type: integer
                  description: How long the proxy waits for its app's answer.
                mutualTLSMode:
                  type: string
                  description: strict, or permissive to accept plain connections too, which the Mesh must allow.
                transparentProxy:
                  type: object
                  description: With dialedDirectly, callers may dial single instances by their addresses.
                  x-kubernetes-preserve-unknown-fields: true
                meshGateway:
                  type: object
                  description: "Its mode says which mesh gateway carries calls to other datacenters: none, local or remote."
                  x-kubernetes-preserve-unknown-fields: true
                expose:
                  type: object
                  description: HTTP paths that the proxy serves without mutual TLS.
                  x-kubernetes-preserve-unknown-fields: true
                envoyExtensions:
                  type: array
                  description: Extensions that change what Envoy is given. Each has a name and arguments.
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                meta:
                  type: object
                  description: Pairs of text to store in the entry's meta.
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              description: Whether Consul has the entry.
              properties:
                conditions:
                  type: array
                  description: The condition Synced is True once Consul has the spec. Degraded is there while nothing runs behind the
                    entry.
                  items:
                    type: object
                    required:
                      - type
                      - status
                    properties:
                      type:
                        type: string
                        description: Synced, Degraded, Unmatched, or Unconfirmed while Consul has not answered a write.
                      status:
                        type: string
                        description: True, False or Unknown.
                      reason:
                        type: string
                        description: What is wrong, in one word.
                      message:
                        type: string
                        description: What is wrong, and what to do.
                      lastTransitionTime:
                        type: string
                        description: When the status last changed.
                        format: date-time
                observedGeneration:
                  type: integer
                  description: The generation of the spec that the condition is about.
                lastSyncedTime:
                  type: string
                  description: When the entry was last written or adopted.
                  format: date-time
                entry:
                  type: object
                  description: What this resource last wrote, by which a change in Consul is noticed.
                  properties:
                    name:
                      type: string
                      description: The entry's name in Consul.
                    hash:
                      type: string
                      description: A hash of what was sent.
                    modifyIndex:
                      type: integer
                      description: The entry's index in Consul afterwards.
