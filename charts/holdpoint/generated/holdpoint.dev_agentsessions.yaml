---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: agentsessions.holdpoint.dev
spec:
  group: holdpoint.dev
  names:
    categories:
    - holdpoint
    kind: AgentSession
    listKind: AgentSessionList
    plural: agentsessions
    singular: agentsession
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.agentRef.name
      name: Agent
      type: string
    - jsonPath: .spec.requester.username
      name: Owner
      type: string
    - jsonPath: .spec.title
      name: Title
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          AgentSession is one person's conversation with an Agent. Its runs go one at
          a time, oldest first, and the earlier ones are the history of the next.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec says whose conversation this is, and with which Agent.
            properties:
              agentRef:
                description: agentRef names the Agent. Creating the session takes
                  the "use" verb on it.
                properties:
                  name:
                    description: name of the object.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              createdBy:
                description: |-
                  createdBy is the user who created this object. Never set it: an object
                  that arrives with it is taken for a restored copy.
                maxLength: 512
                type: string
              metadata:
                description: metadata is any JSON object that a client wants kept,
                  of up to 16 KiB.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              openedAt:
                description: openedAt is the time of creation, finer than metadata
                  has it. Admission stamps it.
                format: date-time
                type: string
              requester:
                description: |-
                  requester is the person this is for. Leave it out and it is you. Naming
                  anyone else takes the "represent" verb on that user and on each group.
                properties:
                  groups:
                    description: groups are the user's groups at that time.
                    items:
                      maxLength: 512
                      type: string
                    maxItems: 1024
                    type: array
                    x-kubernetes-list-type: atomic
                  username:
                    description: username is the name that `kubectl auth whoami` shows.
                    maxLength: 512
                    minLength: 1
                    type: string
                required:
                - username
                type: object
              restored:
                description: |-
                  restored is true when the object arrived already stamped, as from a
                  backup. It then ends Cancelled, and nothing runs.
                type: boolean
              title:
                description: title names the conversation in lists.
                maxLength: 256
                type: string
            required:
            - agentRef
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: a session's agent and owner never change
          rule: self.spec.agentRef == oldSelf.spec.agentRef && has(self.spec.requester)
            == has(oldSelf.spec.requester) && (!has(self.spec.requester) || self.spec.requester
            == oldSelf.spec.requester) && has(self.spec.createdBy) == has(oldSelf.spec.createdBy)
            && (!has(self.spec.createdBy) || self.spec.createdBy == oldSelf.spec.createdBy)
    selectableFields:
    - jsonPath: .spec.agentRef.name
    served: true
    storage: true
    subresources: {}
