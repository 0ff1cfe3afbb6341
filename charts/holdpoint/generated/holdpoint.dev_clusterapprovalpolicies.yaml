---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clusterapprovalpolicies.holdpoint.dev
spec:
  group: holdpoint.dev
  names:
    categories:
    - holdpoint
    kind: ClusterApprovalPolicy
    listKind: ClusterApprovalPolicyList
    plural: clusterapprovalpolicies
    singular: clusterapprovalpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.enforcement
      name: Enforcement
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ClusterApprovalPolicy adds holds to the calls of Agents in any
          namespace.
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
            description: spec holds the rules and says which namespaces and Agents
              they bind.
            properties:
              agentSelector:
                description: agentSelector selects Agents by label. When empty or
                  absent, it selects all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              enforcement:
                default: Enforce
                description: |-
                  enforcement is Enforce, the default, or Audit, which records what the
                  policy would have held or denied and changes nothing.
                enum:
                - Enforce
                - Audit
                type: string
              namespaceSelector:
                description: namespaceSelector selects namespaces by label. When empty
                  or absent, it selects all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              rules:
                description: |-
                  rules only tighten: every one that matches adds its hold. Approval None,
                  effect and retry are refused here.
                items:
                  description: |-
                    Rule says what happens to the calls that it matches. A field that is not
                    listed here is refused, whatever the client's validation setting.
                  properties:
                    approval:
                      description: |-
                        approval is None (run), Requester (the person the call is for decides),
                        Always (approvers decide, each time) or Deny (refuse without asking).
                      enum:
                      - None
                      - Requester
                      - Always
                      - Deny
                      type: string
                    approvers:
                      description: approvers decide under approval Always. When absent,
                        the requester does.
                      properties:
                        excludeRequester:
                          description: excludeRequester keeps the requester's own
                            approval from counting.
                          type: boolean
                        groups:
                          description: groups are group names. Every person in one
                            of them counts.
                          items:
                            maxLength: 512
                            minLength: 1
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        quorum:
                          description: |-
                            quorum is how many different people must approve; one when absent. One
                            rejection rejects, whatever the quorum.
                          format: int32
                          maximum: 16
                          minimum: 1
                          type: integer
                        users:
                          description: users are usernames. A service account counts
                            only where it is named here.
                          items:
                            maxLength: 512
                            minLength: 1
                            type: string
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    channel:
                      description: channel is where people are told of a held call,
                        unless its run names another.
                      properties:
                        escalate:
                          description: escalate tells a second place of a request
                            that is still open. It does not change who may decide.
                          properties:
                            after:
                              description: after is how long the request must have
                                been open, from 1s to 720h.
                              maxLength: 32
                              type: string
                            to:
                              description: to is the second room or person.
                              maxLength: 256
                              minLength: 1
                              type: string
                          required:
                          - after
                          - to
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        name:
                          description: name of the object.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                        thread:
                          description: thread is a thread there, such as the ts of
                            a Slack message.
                          maxLength: 256
                          type: string
                        to:
                          description: to is the room or the person, such as a Slack
                            channel's id.
                          maxLength: 256
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    effect:
                      description: |-
                        effect is Read for a tool that changes nothing, which then runs unless a
                        rule holds it. A tool that no rule describes is a Write. Not allowed with
                        when, or in a policy.
                      enum:
                      - Read
                      - Write
                      type: string
                    expiresAfter:
                      description: |-
                        expiresAfter is how long the approval stays open, from 1s to 720h. The
                        default is 24h. Where several rules hold a call, the shortest counts.
                      maxLength: 32
                      type: string
                    reason:
                      description: reason tells the approver why the call is held.
                      maxLength: 2048
                      type: string
                    reasonExpression:
                      description: reasonExpression computes the reason in CEL. If
                        it fails, reason is used.
                      maxLength: 4096
                      type: string
                    redact:
                      description: |-
                        redact names arguments, at any depth and in any letter case, whose values
                        are masked in logs, Events and exports. It applies to every call to the
                        rule's tools, whatever when says. Approvers and the tool get the values.
                      items:
                        maxLength: 128
                        minLength: 1
                        type: string
                      maxItems: 32
                      type: array
                      x-kubernetes-list-type: atomic
                    rejectMessage:
                      description: |-
                        rejectMessage is what the model is told of a denied call, and of one that
                        is rejected with no reason.
                      maxLength: 2048
                      type: string
                    rejectMessageExpression:
                      description: |-
                        rejectMessageExpression computes the reject message in CEL. If it fails,
                        rejectMessage is used.
                      maxLength: 4096
                      type: string
                    retry:
                      description: |-
                        retry is Idempotent when the tool honours the idempotency key, so that a
                        call whose outcome was lost is sent again. The default is Never. Not
                        allowed with when, or in a policy.
                      enum:
                      - Never
                      - Idempotent
                      type: string
                    title:
                      description: title tells the approver in one line what the call
                        will do.
                      maxLength: 256
                      type: string
                    titleExpression:
                      description: |-
                        titleExpression computes the title in CEL. If it fails, title is used,
                        or else a plain one that names the tool.
                      maxLength: 4096
                      type: string
                    tools:
                      description: |-
                        tools are globs, in which * is any text, ? is one character and [a-z] is
                        one of a range. On a ToolServer they fit that server's own tool names;
                        elsewhere they fit <server>.<tool>.
                      items:
                        maxLength: 400
                        type: string
                      maxItems: 64
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                    when:
                      description: |-
                        when is a CEL condition over args, tool, agent, run, requester and context.
                        When absent, the rule matches every call to its tools. If it fails to
                        evaluate, the rule's hold or denial applies and the rule grants nothing.
                      maxLength: 4096
                      type: string
                  required:
                  - tools
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 500
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
            required:
            - rules
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            default:
              observedGeneration: 0
            description: status says whether the policy is in force, and which globs
              fit no tool.
            properties:
              conditions:
                description: |-
                  conditions hold Ready, and while that is false either Reconciling (it may
                  mend by itself) or Stalled (the spec must change).
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              unmatchedGlobs:
                description: |-
                  unmatchedGlobs are the globs in the spec that fit no known tool. Each is
                  either misspelt or waiting for a tool that does not exist yet.
                items:
                  maxLength: 400
                  type: string
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
