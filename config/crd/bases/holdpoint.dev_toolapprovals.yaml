---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: toolapprovals.holdpoint.dev
spec:
  group: holdpoint.dev
  names:
    categories:
    - holdpoint
    kind: ToolApproval
    listKind: ToolApprovalList
    plural: toolapprovals
    singular: toolapproval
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
      name: Deciders
      type: string
    - jsonPath: .spec.expiresAt
      name: Expires
      type: string
    - jsonPath: .status.execution.state
      name: Call
      type: string
    - jsonPath: .status.message
      name: Status
      type: string
    - jsonPath: .spec.tool
      name: Tool
      priority: 1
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
          ToolApproval is one tool call that waits for a person. Decide it with
          `kubectl approve NAME` or `kubectl reject NAME`.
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
            description: spec is the exact call that waits. It never changes.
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
              approveLabel:
                description: approveLabel is the word for yes, such as Deploy.
                maxLength: 64
                type: string
              args:
                description: 'args are the call''s arguments: the JSON text that the
                  tool will get, byte for byte.'
                maxLength: 524288
                type: string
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
              digest:
                description: digest is the SHA-256 of tool, a newline and args. Admission
                  stamps it.
                maxLength: 71
                type: string
              effect:
                description: effect says whether the tool changes anything.
                enum:
                - Read
                - Write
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
              reason:
                description: reason says why the call is held.
                maxLength: 2048
                type: string
              redact:
                description: redact names the arguments that are masked in logs, Events
                  and exports.
                items:
                  maxLength: 128
                  type: string
                maxItems: 1024
                type: array
                x-kubernetes-list-type: atomic
              redactedReason:
                description: redactedReason does the same for the reason.
                maxLength: 2048
                type: string
              redactedTitle:
                description: redactedTitle stands in for the title in logs, Events
                  and chats, if a rule computed the title from a redacted argument.
                maxLength: 256
                type: string
              rejectLabel:
                description: rejectLabel is the word for no, such as Hold back.
                maxLength: 64
                type: string
              rejectMessage:
                description: rejectMessage is what the model is told if the call is
                  rejected with no reason.
                maxLength: 2048
                type: string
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
              retry:
                description: retry says whether the call is sent again if its outcome
                  is lost.
                enum:
                - Never
                - Idempotent
                type: string
              rules:
                description: rules are the rules that held the call, such as "Agent/support
                  rules[0]".
                items:
                  maxLength: 512
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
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
              tool:
                description: |-
                  tool is <server>.<tool>. In an approval that you create yourself, which
                  runs nothing, it is ask.<name>.
                maxLength: 400
                pattern: ^[a-z0-9-]+\.[A-Za-z0-9_./:-]+$
                type: string
              toolDigest:
                description: |-
                  toolDigest covers the tool's URL, schemas and header references. If they
                  change before the call starts, the call is refused.
                maxLength: 71
                type: string
            required:
            - tool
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
            description: status is the record of who decided and what became of the
              call.
            properties:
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
              decision:
                description: |-
                  decision is how you decide, and the only field that you can set. It is
                  never stored: admission checks it and adds it to decisions under your name.
                properties:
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
                  reason:
                    description: reason is kept on record. A rejection's reason is
                      also what the model is told.
                    maxLength: 2048
                    type: string
                  scope:
                    description: |-
                      scope is Call, the default, or Run, which also approves the run's later
                      calls to this tool that only Requester rules hold.
                    enum:
                    - Call
                    - Run
                    type: string
                  uid:
                    description: |-
                      uid is the metadata.uid of the approval that you read. With it, your
                      decision cannot land on another approval of the same name.
                    maxLength: 64
                    type: string
                  verdict:
                    description: verdict is Approve or Reject.
                    enum:
                    - Approve
                    - Reject
                    type: string
                  via:
                    description: via says how the decision reached the manager. Only
                      the manager may set it.
                    maxLength: 512
                    type: string
                type: object
              decisions:
                description: decisions are the votes, oldest first.
                items:
                  description: Vote is a decision on record.
                  properties:
                    admittedUnder:
                      description: admittedUnder is the UID of the webhook configuration
                        that admitted the vote. A vote from under another does not
                        count.
                      maxLength: 128
                      type: string
                    decidedAt:
                      description: decidedAt is when the decision was admitted.
                      format: date-time
                      type: string
                    extra:
                      additionalProperties:
                        description: ExtraValue is the list of values under one key
                          of a user's extra.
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
                    reason:
                      description: reason is the person's own words.
                      maxLength: 2048
                      type: string
                    scope:
                      description: scope is Run when the tool was approved for the
                        rest of the run.
                      enum:
                      - Call
                      - Run
                      type: string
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
                    verdict:
                      description: verdict is Approve or Reject.
                      enum:
                      - Approve
                      - Reject
                      type: string
                    via:
                      description: |-
                        via is "kubernetes" for the person's own request to the API server, or
                        ToolApproval/<name> for a call that an approval for the run covered.
                      maxLength: 512
                      type: string
                  required:
                  - decidedAt
                  - username
                  - verdict
                  type: object
                maxItems: 128
                type: array
                x-kubernetes-list-type: atomic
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
              execution:
                description: execution says what became of the approved call.
                properties:
                  attempts:
                    description: attempts counts the claims so far.
                    format: int32
                    type: integer
                  claimID:
                    description: claimID is unique to the attempt that holds the claim.
                    maxLength: 64
                    type: string
                  deadline:
                    description: deadline is when another manager may take the claim
                      for abandoned.
                    format: date-time
                    type: string
                  finishedAt:
                    description: finishedAt is when the final state was reached.
                    format: date-time
                    type: string
                  message:
                    description: message gives the cause of any state but Started
                      and Succeeded.
                    maxLength: 2048
                    type: string
                  startedAt:
                    description: startedAt is when the call was last claimed.
                    format: date-time
                    type: string
                  state:
                    description: |-
                      state is Started (claimed) or Undelivered (the tool was out of reach, and
                      it will be tried again), and then for good Succeeded, Failed, Unknown (it
                      may have acted) or Refused (it never ran).
                    enum:
                    - Started
                    - Undelivered
                    - Succeeded
                    - Failed
                    - Unknown
                    - Refused
                    type: string
                required:
                - state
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
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'spec is immutable: what was shown is what runs'
          rule: self.status.phase != oldSelf.status.phase || (has(self.status.execution)
            && (!has(oldSelf.status.execution) || self.status.execution.state != oldSelf.status.execution.state))
            || self.spec == oldSelf.spec
        - message: status.decision is never stored; the Holdpoint webhook must consume
            it
          rule: '!self.?status.?decision.hasValue()'
        - message: a resolved approval never changes
          rule: oldSelf.status.phase == 'Pending' || (self.status.phase == oldSelf.status.phase
            && has(self.status.decisions) == has(oldSelf.status.decisions) && (!has(self.status.decisions)
            || self.status.decisions == oldSelf.status.decisions) && has(self.status.resolvedAt)
            == has(oldSelf.status.resolvedAt) && (!has(self.status.resolvedAt) ||
            self.status.resolvedAt == oldSelf.status.resolvedAt))
        - message: a claim is never removed, and a recorded outcome never changes
          rule: '!has(oldSelf.status.execution) || (has(self.status.execution) &&
            (oldSelf.status.execution.state in [''Started'',''Undelivered''] || self.status.execution
            == oldSelf.status.execution))'
    selectableFields:
    - jsonPath: .status.phase
    - jsonPath: .spec.runRef.name
    served: true
    storage: true
    subresources:
      status: {}
