---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: toolquestions.holdpoint.dev
spec:
  group: holdpoint.dev
  names:
    categories:
    - holdpoint
    kind: ToolQuestion
    listKind: ToolQuestionList
    plural: toolquestions
    singular: toolquestion
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.title
      name: Title
      type: string
    - jsonPath: .spec.requester.username
      name: Requester
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.deciders
      name: Answerers
      type: string
    - jsonPath: .spec.expiresAt
      name: Expires
      type: string
    - jsonPath: .status.message
      name: Status
      type: string
    - jsonPath: .spec.runRef.name
      name: Run
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 1
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ToolQuestion is a model's question that waits for a person. Answer it with
          `kubectl answer NAME ID=VALUE`.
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
            description: spec is what is asked. It never changes.
            properties:
              agentRef:
                description: agentRef is the Agent that made the call.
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
              attempt:
                description: attempt counts, from 1, its caller's identical calls
                  through the gateway. They share a callID.
                format: int32
                minimum: 1
                type: integer
              callID:
                description: callID is the call's id in the run's transcript.
                maxLength: 256
                type: string
              calledAs:
                description: calledAs is the name that the model used for the tool.
                maxLength: 128
                type: string
              channel:
                description: channel is where people are told of the request, and
                  can decide it.
                properties:
                  escalate:
                    description: escalate tells a second place of a request that is
                      still open. It does not change who may decide.
                    properties:
                      after:
                        description: after is how long the request must have been
                          open, from 1s to 720h.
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
                    description: thread is a thread there, such as the ts of a Slack
                      message.
                    maxLength: 256
                    type: string
                  to:
                    description: to is the room or the person, such as a Slack channel's
                      id.
                    maxLength: 256
                    type: string
                required:
                - name
                type: object
                x-kubernetes-preserve-unknown-fields: true
              context:
                additionalProperties:
                  type: string
                description: context is the run's context.
                maxProperties: 32
                type: object
              createdBy:
                description: |-
                  createdBy is the user who created this object. Never set it: an object
                  that arrives with it is taken for a restored copy.
                maxLength: 512
                type: string
              deciders:
                description: deciders is the requirements in words. Admission stamps
                  it.
                maxLength: 256
                type: string
              details:
                description: details say more, such as that an identical call may
                  already have acted.
                maxLength: 16384
                type: string
              expiresAfter:
                description: |-
                  expiresAfter is how long the request stays open, from 1s to 720h. When
                  absent, an approval gets 24h and a question does not expire.
                maxLength: 32
                type: string
              expiresAt:
                description: expiresAt is when the request times out. Admission stamps
                  it.
                format: date-time
                type: string
              questions:
                description: questions are answered together.
                items:
                  description: Question is one thing to answer, by a choice or in
                    free text.
                  properties:
                    choices:
                      description: choices are the answers on offer.
                      items:
                        description: Choice is an answer on offer.
                        properties:
                          label:
                            description: label is the text that the person reads.
                            maxLength: 2048
                            minLength: 1
                            type: string
                          value:
                            description: value names the choice in an answer.
                            maxLength: 2048
                            minLength: 1
                            type: string
                        required:
                        - label
                        - value
                        type: object
                      maxItems: 64
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                    id:
                      description: id names the question in its answer.
                      maxLength: 256
                      minLength: 1
                      type: string
                    question:
                      description: question is the text that the person reads.
                      maxLength: 2048
                      minLength: 1
                      type: string
                  required:
                  - choices
                  - id
                  - question
                  type: object
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - id
                x-kubernetes-list-type: map
              requestedAt:
                description: requestedAt is the time of creation, finer than metadata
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
              requirements:
                description: |-
                  requirements say who decides. All must be met, and a vote counts toward
                  each that it fits. When absent, the requester alone decides.
                items:
                  description: Requirement is one rule's demand on who decides.
                  properties:
                    approval:
                      description: |-
                        approval is Requester when approving the tool for the rest of the run
                        meets this requirement, and otherwise Always.
                      enum:
                      - None
                      - Requester
                      - Always
                      - Deny
                      type: string
                    excludeRequester:
                      description: excludeRequester keeps the requester's own approval
                        from counting.
                      type: boolean
                    groups:
                      description: groups are group names. Every person in one of
                        them counts.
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
                    source:
                      description: source is what made the demand, such as ApprovalPolicy/big-refunds.
                      maxLength: 512
                      type: string
                    users:
                      description: users are usernames. A service account counts only
                        where it is named here.
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 64
                      type: array
                      x-kubernetes-list-type: atomic
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              restored:
                description: |-
                  restored is true when the object arrived already stamped, as from a
                  backup. It then ends Cancelled, and nothing runs.
                type: boolean
              runRef:
                description: runRef is the run that waits. When it ends, the request
                  is cancelled.
                properties:
                  name:
                    description: name of the object.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  uid:
                    description: uid of the AgentRun.
                    maxLength: 64
                    type: string
                required:
                - name
                - uid
                type: object
              sessionRef:
                description: sessionRef is the session of the run.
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
              title:
                description: title says in one line what is asked.
                maxLength: 256
                type: string
            required:
            - questions
            type: object
          status:
            default:
              conditions:
              - lastTransitionTime: "1970-01-01T00:00:00Z"
                message: ""
                reason: Pending
                status: "False"
                type: Resolved
              - lastTransitionTime: "1970-01-01T00:00:00Z"
                message: ""
                reason: Pending
                status: "True"
                type: Reconciling
              phase: Pending
            description: status is the record of who answered, and what.
            properties:
              answeredBy:
                description: answeredBy is who answered.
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
              answers:
                description: answers are in the order of the questions.
                items:
                  description: Answer is the answer to one question.
                  properties:
                    answer:
                      description: answer is a choice's label or value, or with custom
                        your own words.
                      maxLength: 2048
                      type: string
                    choice:
                      description: choice is the value of the choice that was picked.
                      maxLength: 2048
                      type: string
                    custom:
                      description: custom is true when the answer is free text.
                      type: boolean
                    questionID:
                      description: questionID is the id of the question.
                      maxLength: 256
                      type: string
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: |-
                  conditions hold Resolved, on an approval also Approved, and kstatus's
                  Reconciling (while pending) and Stalled (when the answer was not a yes).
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
              delivery:
                description: delivery says what the place in spec.channel has been
                  told.
                properties:
                  deliveredAt:
                    description: deliveredAt is when the place was first told. It
                      is absent until then.
                    format: date-time
                    type: string
                  failure:
                    description: failure is why the latest try failed. It is being
                      retried.
                    maxLength: 2048
                    type: string
                  messageID:
                    description: messageID names the message in the chat, so that
                      it can be changed.
                    maxLength: 512
                    type: string
                  shown:
                    description: shown is how far the request had come in the latest
                      message, such as Pending/1 after one vote.
                    maxLength: 64
                    type: string
                type: object
              escalation:
                description: escalation says the same of the place that the request
                  escalates to.
                properties:
                  deliveredAt:
                    description: deliveredAt is when the place was first told. It
                      is absent until then.
                    format: date-time
                    type: string
                  failure:
                    description: failure is why the latest try failed. It is being
                      retried.
                    maxLength: 2048
                    type: string
                  messageID:
                    description: messageID names the message in the chat, so that
                      it can be changed.
                    maxLength: 512
                    type: string
                  shown:
                    description: shown is how far the request had come in the latest
                      message, such as Pending/1 after one vote.
                    maxLength: 64
                    type: string
                type: object
              message:
                description: message says who has decided and who is still needed,
                  or how the request ended.
                maxLength: 2048
                type: string
              phase:
                description: |-
                  phase is Pending, and then for good one of Approved or Rejected (an
                  approval), Answered (a question), TimedOut or Cancelled.
                enum:
                - Pending
                - Approved
                - Rejected
                - Answered
                - TimedOut
                - Cancelled
                type: string
              resolvedAt:
                description: resolvedAt is when the request left Pending.
                format: date-time
                type: string
              response:
                description: |-
                  response is how you answer, and the only field that you can set. It is
                  never stored: admission checks it and copies it to answers under your name.
                properties:
                  answers:
                    description: answers hold exactly one answer for each question.
                    items:
                      description: Answer is the answer to one question.
                      properties:
                        answer:
                          description: answer is a choice's label or value, or with
                            custom your own words.
                          maxLength: 2048
                          type: string
                        choice:
                          description: choice is the value of the choice that was
                            picked.
                          maxLength: 2048
                          type: string
                        custom:
                          description: custom is true when the answer is free text.
                          type: boolean
                        questionID:
                          description: questionID is the id of the question.
                          maxLength: 256
                          type: string
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                  onBehalfOf:
                    description: |-
                      onBehalfOf is the person who decided. Only the manager may set it, and
                      every check then applies to that person.
                    properties:
                      extra:
                        additionalProperties:
                          description: ExtraValue is the list of values under one
                            key of a user's extra.
                          items:
                            type: string
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                        description: extra is what the authenticator added, such as
                          a token's scopes.
                        maxProperties: 64
                        type: object
                      groups:
                        description: groups are the user's groups at that time.
                        items:
                          maxLength: 512
                          type: string
                        maxItems: 1024
                        type: array
                        x-kubernetes-list-type: atomic
                      userUID:
                        description: userUID is the user's UID, where the authenticator
                          gives one.
                        maxLength: 512
                        type: string
                      username:
                        description: username is the name that `kubectl auth whoami`
                          shows.
                        maxLength: 512
                        minLength: 1
                        type: string
                    required:
                    - username
                    type: object
                  uid:
                    description: |-
                      uid is the metadata.uid of the ToolQuestion that you read. With it, your
                      answers cannot land on another of the same name.
                    maxLength: 64
                    type: string
                  via:
                    description: via says how the decision reached the manager. Only
                      the manager may set it.
                    maxLength: 512
                    type: string
                type: object
              via:
                description: via is "kubernetes" for the person's own request to the
                  API server.
                maxLength: 512
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'spec is immutable: what was asked stays as it was'
          rule: self.spec == oldSelf.spec
        - message: status.response is never stored; the Holdpoint webhook must consume
            it
          rule: '!self.?status.?response.hasValue()'
        - message: a resolved question never changes
          rule: oldSelf.status.phase == 'Pending' || (self.status.phase == oldSelf.status.phase
            && has(self.status.answers) == has(oldSelf.status.answers) && (!has(self.status.answers)
            || self.status.answers == oldSelf.status.answers) && has(self.status.answeredBy)
            == has(oldSelf.status.answeredBy) && (!has(self.status.answeredBy) ||
            self.status.answeredBy == oldSelf.status.answeredBy) && has(self.status.via)
            == has(oldSelf.status.via) && (!has(self.status.via) || self.status.via
            == oldSelf.status.via) && has(self.status.resolvedAt) == has(oldSelf.status.resolvedAt)
            && (!has(self.status.resolvedAt) || self.status.resolvedAt == oldSelf.status.resolvedAt))
    selectableFields:
    - jsonPath: .status.phase
    - jsonPath: .spec.runRef.name
    served: true
    storage: true
    subresources:
      status: {}
