# Made from scripts/crd-fields.ts by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: registrations.consul.hashicorp.com
spec:
  group: consul.hashicorp.com
  scope: Cluster
  names:
    kind: Registration
    plural: registrations
    singular: registration
    categories:
      - consul
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Service
          type: string
          jsonPath: .spec.service.name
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
          description: An instance of a service outside the cluster, in Consul's catalog.
          properties:
            spec:
              type: object
              description: One instance for Consul's catalog, on a node that has no agent.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                node:
                  type: string
                  description: A name for the node in Consul. Several Registrations may share one.
                address:
                  type: string
                  description: The host's IP address or name.
                nodeMeta:
                  type: object
                  description: Pairs of text to store in the node's meta.
                  x-kubernetes-preserve-unknown-fields: true
                skipNodeUpdate:
                  type: boolean
                  description: Leaves a node that exists as it is.
                service:
                  type: object
                  description: The instance.
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                      description: The name that callers, intentions and a TerminatingGateway use.
                    namespace:
                      type: string
                      description: With global.enableConsulNamespaces, the name's namespace; by default, the injector's.
                    id:
                      type: string
                      description: Tells the instances on one node apart; by default, the name.
                    port:
                      type: integer
                      description: The port that a terminating gateway dials.
                    address:
                      type: string
                      description: The instance's IP address or host name; by default, the node's.
                    tags:
                      type: array
                      description: The instance's tags.
                      items:
                        type: string
                    meta:
                      type: object
                      description: Pairs of text to store in the instance's meta.
                      x-kubernetes-preserve-unknown-fields: true
                check:
                  type: object
                  description: A health check. Consul stores it and does not run it.
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    checkId:
                      type: string
                      description: Tells the checks on one node apart.
                    name:
                      type: string
                      description: What Consul shows.
                    status:
                      type: string
                      description: "The status that it is written with: passing, warning or critical."
                    definition:
                      type: object
                      description: What consul-esm would check, such as tcp or http, with intervalDuration.
                      x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              description: Whether Consul has the instance.
              properties:
                conditions:
                  type: array
                  description: Synced is True once Consul has the instance.
                  items:
                    type: object
                    required:
                      - type
                      - status
                    properties:
                      type:
                        type: string
                        description: Synced, and beside it Registered or, during a deletion, Deregistered.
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
                  description: When the spec was last written or adopted.
                  format: date-time
