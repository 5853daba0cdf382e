# Made from scripts/crd-fields.ts by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: proxydefaults.consul.hashicorp.com
spec:
  group: consul.hashicorp.com
  scope: Namespaced
  names:
    kind: ProxyDefaults
    plural: proxydefaults
    singular: proxydefaults
    shortNames:
      - proxy-defaults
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
          description: A proxy-defaults config entry in Consul.
          properties:
            spec:
              type: object
              description: Defaults for every proxy. The resource must be named global.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                config:
                  type: object
                  description: "The proxies' own settings. Keys are passed on as they are written. Set a protocol by name, in a
                    ServiceDefaults: here it would apply to databases too."
                  x-kubernetes-preserve-unknown-fields: true
                accessLogs:
                  type: object
                  description: "Envoy's access logs: whether they are on, where they go and their format."
                  x-kubernetes-preserve-unknown-fields: true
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
