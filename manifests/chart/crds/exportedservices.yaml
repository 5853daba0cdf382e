# Made from scripts/crd-fields.ts by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: exportedservices.consul.hashicorp.com
spec:
  group: consul.hashicorp.com
  scope: Namespaced
  names:
    kind: ExportedServices
    plural: exportedservices
    singular: exportedservices
    shortNames:
      - exported-services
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
          description: A exported-services config entry in Consul.
          properties:
            spec:
              type: object
              description: The services that cluster peers may call. The resource must be named default.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                services:
                  type: array
                  description: The services to export.
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name:
                        type: string
                        description: A service, or "*" for all.
                      consumers:
                        type: array
                        description: Who gets the service. Each names a peer.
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
