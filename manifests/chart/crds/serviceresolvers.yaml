# Made from scripts/crd-fields.ts by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: serviceresolvers.consul.hashicorp.com
spec:
  group: consul.hashicorp.com
  scope: Namespaced
  names:
    kind: ServiceResolver
    plural: serviceresolvers
    singular: serviceresolver
    shortNames:
      - service-resolver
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
          description: A service-resolver config entry in Consul.
          properties:
            spec:
              type: object
              description: Which instances answer for the service that the resource is named after.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                subsets:
                  type: object
                  description: Named groups of instances, each chosen by a filter such as Service.Meta.version == v2.
                  x-kubernetes-preserve-unknown-fields: true
                defaultSubset:
                  type: string
                  description: The subset for calls that name none.
                redirect:
                  type: object
                  description: Sends every call to another service, subset, datacenter or peer.
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    service:
                      type: string
                      description: The service to send to; by default, the resource's own.
                    namespace:
                      type: string
                      description: With global.enableConsulNamespaces, the service's namespace; by default, the resource's own.
                    serviceSubset:
                      type: string
                      description: A subset from that service's ServiceResolver.
                failover:
                  type: object
                  description: 'By subset, or "*" for all: where calls go when no instance is healthy.'
                  x-kubernetes-preserve-unknown-fields: true
                connectTimeout:
                  x-kubernetes-int-or-string: true
                  description: How long a caller waits for a connection, such as 5s.
                requestTimeout:
                  x-kubernetes-int-or-string: true
                  description: How long a caller waits for an HTTP answer, such as 15s.
                loadBalancer:
                  type: object
                  description: How callers choose among the instances.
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
