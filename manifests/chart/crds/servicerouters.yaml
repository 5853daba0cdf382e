# Made from scripts/crd-fields.ts by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: servicerouters.consul.hashicorp.com
spec:
  group: consul.hashicorp.com
  scope: Namespaced
  names:
    kind: ServiceRouter
    plural: servicerouters
    singular: servicerouter
    shortNames:
      - service-router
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
          description: A service-router config entry in Consul.
          properties:
            spec:
              type: object
              description: Routes the requests for the service that the resource is named after.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                routes:
                  type: array
                  description: The first route that matches is taken. Other requests go to the service itself.
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      match:
                        type: object
                        description: Which requests take this route; all, if left out.
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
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
                      destination:
                        type: object
                        description: Where the requests go, and how they are retried.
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
                          prefixRewrite:
                            type: string
                            description: Replaces the part of the path that matched. If left out, the path stays whole.
                          requestTimeout:
                            x-kubernetes-int-or-string: true
                            description: The limit for a request with all its retries, such as 10s.
                          numRetries:
                            type: integer
                            description: How often a failed request is tried again.
                          retryOnConnectFailure:
                            type: boolean
                            description: Retries when no connection could be made.
                          retryOnStatusCodes:
                            type: array
                            description: Retries on these statuses.
                            items:
                              type: integer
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
