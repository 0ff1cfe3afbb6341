---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: agentruns.holdpoint.dev
spec:
  group: holdpoint.dev
  names:
    categories:
    - holdpoint
    kind: AgentRun
    listKind: AgentRunList
    plural: agentruns
    singular: agentrun
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.agentRef.name
      name: Agent
      type: string
    - jsonPath: .spec.requester.username
      name: Requester
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Finished")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          AgentRun is one task for an Agent. It pauses, at no cost, while a call waits
          for a person, and goes on where it was after any restart.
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
            description: spec is the task. Only suspend and stop can change.
            properties:
              agentRef:
                description: agentRef names the Agent. Creating the run takes the
                  "use" verb on it.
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
              channel:
                description: channel is where people are told of the run's requests,
                  whatever its rules and its Agent say.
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
                description: |-
                  context is shown to approvers and given to rules and the hook. The model
                  does not see it. It is the creator's own word: nothing verifies it.
                maxProperties: 32
                type: object
              createdBy:
                description: |-
                  createdBy is the user who created this object. Never set it: an object
                  that arrives with it is taken for a restored copy.
                maxLength: 512
                type: string
              history:
                description: |-
                  history is an earlier conversation that the client brings, in place of a
                  session. It is text for the model: no call in it runs, or counts as approved.
                items:
                  description: Message is a person's words, or else a model's with
                    the calls that it made.
                  properties:
                    calls:
                      description: calls are the model's calls, each with its result.
                      items:
                        description: PastCall is a call that has its result.
                        properties:
                          args:
                            description: args are the arguments as JSON text.
                            type: string
                          failed:
                            description: failed is true when the result is an error.
                            type: boolean
                          id:
                            description: id is the call's id. One that is missing
                              or repeated is replaced.
                            type: string
                          name:
                            description: name is the tool's name as the model saw
                              it.
                            type: string
                          result:
                            description: result is what the model was told.
                            type: string
                        required:
                        - name
                        type: object
                      maxItems: 128
                      type: array
                      x-kubernetes-list-type: atomic
                    text:
                      description: text is what the model said.
                      type: string
                    user:
                      description: user is what the person said.
                      type: string
                  type: object
                maxItems: 1000
                type: array
                x-kubernetes-list-type: atomic
              input:
                description: input is the prompt, of at most 512 KiB.
                maxLength: 524288
                minLength: 1
                type: string
              maxTurns:
                description: maxTurns takes the place of the Agent's for this run.
                format: int32
                maximum: 1002
                minimum: 1
                type: integer
              parentRef:
                description: parentRef is the run whose model called this one as a
                  sub-agent. Only the manager sets it.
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
              sessionRef:
                description: |-
                  sessionRef adds the run to an AgentSession of the requester's. It then waits
                  for the session's earlier runs, which are its history.
                properties:
                  joinedAt:
                    description: joinedAt orders the session's runs. Admission stamps
                      it.
                    format: date-time
                    type: string
                  name:
                    description: name of the object.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  uid:
                    description: uid of the AgentSession. Admission stamps it.
                    maxLength: 64
                    type: string
                required:
                - name
                type: object
              stop:
                description: |-
                  stop ends the run for good: its open approvals and questions are
                  cancelled, and a call in flight is interrupted. It cannot be undone.
                type: boolean
              stream:
                description: |-
                  stream has the model send its text as it comes, for someone who is watching
                  over HTTP. It matters only with OpenAIChat; the other APIs always do.
                type: boolean
              suspend:
                description: |-
                  suspend pauses the run before its next step, until it is set to false.
                  Open approvals can still be decided, and still expire.
                type: boolean
            required:
            - agentRef
            - input
            type: object
          status:
            default:
              observedGeneration: 0
              phase: Pending
            description: status says where the run stands. Only the manager writes
              it.
            properties:
              asked:
                description: |-
                  asked lists every request of the current turn, open or not, so that one
                  which is deleted reads as cancelled and is not raised again.
                items:
                  description: AskedCall ties a call to the request that was raised
                    for it.
                  properties:
                    call:
                      description: call is the call's place in that reply, counted
                        from 1.
                      format: int32
                      type: integer
                    kind:
                      description: kind is ToolApproval or ToolQuestion.
                      enum:
                      - ToolApproval
                      - ToolQuestion
                      type: string
                    name:
                      description: name of the request.
                      maxLength: 253
                      type: string
                    raisedWith:
                      description: raisedWith is the call whose turn it was when this
                        request was raised.
                      format: int32
                      type: integer
                    turn:
                      description: turn is the model's reply that made the call, counted
                        from 1.
                      format: int32
                      type: integer
                    uid:
                      description: uid of the request.
                      maxLength: 64
                      type: string
                  required:
                  - call
                  - kind
                  - name
                  - turn
                  - uid
                  type: object
                maxItems: 128
                type: array
                x-kubernetes-list-type: atomic
              cachedTokens:
                description: cachedTokens is how many of those tokens were input that
                  the provider read from its cache.
                format: int64
                type: integer
              conditions:
                description: |-
                  conditions hold Finished, whose reason and message always say what the run
                  is doing or what keeps it; Waiting; OutcomeUnknown, when a call may or may
                  not have acted; and kstatus's Reconciling and Stalled.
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
              finishedAt:
                description: finishedAt is when the run reached its final phase.
                format: date-time
                type: string
              job:
                description: job is the Job of a run whose Agent has a workload.
                properties:
                  name:
                    description: name of the Job.
                    maxLength: 63
                    type: string
                  uid:
                    description: uid of the Job.
                    maxLength: 64
                    type: string
                required:
                - name
                - uid
                type: object
              messages:
                description: messages counts the prompt, the model's replies and the
                  batches of results, at this write.
                format: int32
                type: integer
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              output:
                description: |-
                  output is the model's last reply. A longer one than 65,536 characters is
                  cut here, and says so; `holdpoint logs` has it whole.
                maxLength: 65536
                type: string
              phase:
                description: |-
                  phase is Pending, Running, Waiting (for a person), Suspended, Succeeded,
                  Failed or Cancelled. Running is written only when work lasts over a second.
                enum:
                - Pending
                - Running
                - Waiting
                - Suspended
                - Succeeded
                - Failed
                - Cancelled
                type: string
              retryingSince:
                description: retryingSince is when the run began to retry its present
                  error. After the Agent's retryFor, the run fails.
                format: date-time
                type: string
              segments:
                description: |-
                  segments is how many RunJournal segments the run had at this write. If
                  fewer are found, the run fails instead of repeating work.
                format: int32
                type: integer
              tokens:
                description: tokens is what the model has reported using, input and
                  output together, at this write.
                format: int64
                type: integer
              waitingFor:
                description: waitingFor lists the run's open approvals and questions,
                  and those of its sub-agents.
                items:
                  description: RequestRef names one ToolApproval or ToolQuestion.
                  properties:
                    kind:
                      description: kind is ToolApproval or ToolQuestion.
                      enum:
                      - ToolApproval
                      - ToolQuestion
                      type: string
                    name:
                      description: name of the request.
                      maxLength: 253
                      type: string
                    uid:
                      description: uid of the request.
                      maxLength: 64
                      type: string
                  required:
                  - kind
                  - name
                  - uid
                  type: object
                maxItems: 128
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: only spec.suspend and spec.stop can change; create a new AgentRun
            for a new task
          rule: self.status.phase != oldSelf.status.phase || (self.spec.agentRef ==
            oldSelf.spec.agentRef && self.spec.input == oldSelf.spec.input && has(self.spec.context)
            == has(oldSelf.spec.context) && (!has(self.spec.context) || self.spec.context
            == oldSelf.spec.context) && has(self.spec.channel) == has(oldSelf.spec.channel)
            && (!has(self.spec.channel) || self.spec.channel == oldSelf.spec.channel))
        - message: who a run is for, and who created it, never change
          rule: self.status.phase != oldSelf.status.phase || (has(self.spec.requester)
            == has(oldSelf.spec.requester) && (!has(self.spec.requester) || self.spec.requester
            == oldSelf.spec.requester) && has(self.spec.createdBy) == has(oldSelf.spec.createdBy)
            && (!has(self.spec.createdBy) || self.spec.createdBy == oldSelf.spec.createdBy)
            && has(self.spec.restored) == has(oldSelf.spec.restored) && (!has(self.spec.restored)
            || self.spec.restored == oldSelf.spec.restored) && has(self.spec.parentRef)
            == has(oldSelf.spec.parentRef) && (!has(self.spec.parentRef) || self.spec.parentRef
            == oldSelf.spec.parentRef))
        - message: only spec.suspend and spec.stop can change; create a new AgentRun
            for a new task
          rule: self.status.phase != oldSelf.status.phase || (has(self.spec.sessionRef)
            == has(oldSelf.spec.sessionRef) && (!has(self.spec.sessionRef) || self.spec.sessionRef
            == oldSelf.spec.sessionRef) && has(self.spec.history) == has(oldSelf.spec.history)
            && (!has(self.spec.history) || self.spec.history == oldSelf.spec.history)
            && has(self.spec.maxTurns) == has(oldSelf.spec.maxTurns) && (!has(self.spec.maxTurns)
            || self.spec.maxTurns == oldSelf.spec.maxTurns) && has(self.spec.stream)
            == has(oldSelf.spec.stream) && (!has(self.spec.stream) || self.spec.stream
            == oldSelf.spec.stream))
        - message: a stopped run never resumes; create a new AgentRun
          rule: '!oldSelf.spec.?stop.orValue(false) || self.spec.?stop.orValue(false)'
        - message: a finished run never changes its phase
          rule: '!(oldSelf.status.phase in [''Succeeded'',''Failed'',''Cancelled''])
            || self.status.phase == oldSelf.status.phase'
    selectableFields:
    - jsonPath: .status.phase
    - jsonPath: .spec.agentRef.name
    - jsonPath: .spec.sessionRef.name
    - jsonPath: .spec.parentRef.name
    served: true
    storage: true
    subresources:
      status: {}
