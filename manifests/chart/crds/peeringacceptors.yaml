# Made from scripts/crd-fields.ts by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: peeringacceptors.consul.hashicorp.com
spec:
  group: consul.hashicorp.com
  scope: Namespaced
  names:
    kind: PeeringAcceptor
    plural: peeringacceptors
    singular: peeringacceptor
    shortNames:
      - peering-acceptor
    categories:
      - consul
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: State
          type: string
          jsonPath: .status.state
        - name: Imported
          type: integer
          jsonPath: .status.importedServices
        - name: Exported
          type: integer
          jsonPath: .status.exportedServices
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
          description: Makes a token with which another cluster can peer with this one. Its name is that cluster's.
          properties:
            spec:
              type: object
              required:
                - peer
              properties:
                peer:
                  type: object
                  properties:
                    secret:
                      type: object
                      description: Where the token is kept.
                      properties:
                        name:
                          type: string
                          description: The Secret's name, in this namespace. The chart's peering.secretNames must list it.
                        key:
                          type: string
                          description: The key that holds the token.
                        backend:
                          type: string
                          description: kubernetes.
            status:
              type: object
              description: The state of the peering.
              properties:
                conditions:
                  type: array
                  description: Synced is True once the token is written or used, and Active while the clusters are connected.
                  items:
                    type: object
                    required:
                      - type
                      - status
                    properties:
                      type:
                        type: string
                        description: Synced or Active.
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
                  description: When the token was last written or used.
                  format: date-time
                state:
                  type: string
                  description: PENDING, ESTABLISHING, ACTIVE, FAILING or TERMINATED. The condition Active explains it.
                importedServices:
                  type: integer
                  description: How many services the peer exports to this cluster.
                exportedServices:
                  type: integer
                  description: How many services this cluster exports to the peer.
                latestPeeringVersion:
                  type: integer
                  description: The last consul.hashicorp.com/peering-version that was acted on.
                secret:
                  type: object
                  description: The Secret whose token was last written or used.
                  properties:
                    name:
                      type: string
                      description: The Secret's name, in this namespace. The chart's peering.secretNames must list it.
                    key:
                      type: string
                      description: The key that holds the token.
                    backend:
                      type: string
                      description: kubernetes.
                    resourceVersion:
                      type: string
                      description: The Secret's version.
