# Made from scripts/crd-fields.ts by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: serviceintentions.consul.hashicorp.com
spec:
  group: consul.hashicorp.com
  scope: Namespaced
  names:
    kind: ServiceIntentions
    plural: serviceintentions
    singular: serviceintentions
    shortNames:
      - service-intentions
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
          description: A service-intentions config entry in Consul.
          properties:
            spec:
              type: object
              description: Who may call one service. All the intentions for a destination go in one resource.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                destination:
                  type: object
                  description: The service that is called.
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                      description: Its name, or "*" for all; with namespaces on, for all of this namespace. It cannot be changed.
                    namespace:
                      type: string
                      description: Only that of the resource, or "*" with the name "*" for the whole mesh.
                sources:
                  type: array
                  description: The callers. An exact name counts before "*".
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      name:
                        type: string
                        description: The name of the caller, or "*" for all; with namespaces on, for all of one namespace.
                      namespace:
                        type: string
                        description: With namespaces on, that of the caller, or "*" for all. By default, that of the resource.
                      peer:
                        type: string
                        description: The cluster peer that the caller is in.
                      action:
                        type: string
                        description: allow or deny, for whole connections. Give either this or permissions.
                      permissions:
                        type: array
                        description: Rules for single requests; the first that matches decides. They need an HTTP protocol.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            action:
                              type: string
                              description: allow or deny.
                            http:
                              type: object
                              description: All of these must match.
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                pathExact:
                                  type: string
                                  description: Matches this whole path. Give at most one of the three path fields.
                                pathPrefix:
                                  type: string
                                  description: Matches paths that start with this.
                                pathRegex:
                                  type: string
                                  description: Matches paths that this RE2 expression matches whole.
                                methods:
                                  type: array
                                  description: Matches any of these methods.
                                  items:
                                    type: string
                                header:
                                  type: array
                                  description: Matches when all these do. Each has a name, and one of exact, prefix, suffix, regex and present.
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                      description:
                        type: string
                        description: A note for people.
                jwt:
                  type: object
                  description: The JWTProviders whose token a request must carry.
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
