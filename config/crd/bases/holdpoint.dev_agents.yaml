---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: agents.holdpoint.dev
spec:
  group: holdpoint.dev
  names:
    categories:
    - holdpoint
    kind: Agent
    listKind: AgentList
    plural: agents
    shortNames:
    - hpagent
    singular: agent
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.model.name
      name: Model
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
        description: |-
          Agent is a model with instructions, tools and the rules that guard them.
          Start it with an AgentRun.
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
            description: spec says how the agent thinks, what it can call and how
              its calls are guarded.
            properties:
              agentRefs:
                description: |-
                  agentRefs offer other Agents of this namespace as tools, named agent.<name>.
                  Each call is a child AgentRun for the same requester.
                items:
                  description: AgentRef offers an Agent as a tool. Whoever writes
                    it must hold "use" on that Agent.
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
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              channel:
                description: channel is where people are told of the agent's requests,
                  unless the run or a rule names another.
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
              description:
                description: description tells people what the agent is for.
                maxLength: 2048
                type: string
              fallbackApprovers:
                description: |-
                  fallbackApprovers decide in the requester's place when that is a service
                  account. Without them, such a call is refused at once.
                properties:
                  excludeRequester:
                    description: excludeRequester keeps the requester's own approval
                      from counting.
                    type: boolean
                  groups:
                    description: groups are group names. Every person in one of them
                      counts.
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
              gateway:
                description: gateway says how a held call through the MCP gateway
                  waits and runs.
                properties:
                  execute:
                    description: |-
                      execute is WithCaller, the default, which runs an approved call only while its
                      caller waits or when it repeats the call, or OnApproval, which runs it at once.
                    enum:
                    - WithCaller
                    - OnApproval
                    type: string
                  hold:
                    description: |-
                      hold is how long a call waits before its caller is told to repeat it, from
                      1s to 1h; 45s when absent. Keep it under the client's own timeout.
                    maxLength: 32
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              hook:
                description: |-
                  hook is asked about every call, and again after an approval. It can stop
                  or hold a call, and waives nothing. When it fails, the call is refused.
                properties:
                  caBundle:
                    description: |-
                      caBundle is the base64 of the PEM certificates to trust for this
                      endpoint. When absent, the system's are trusted.
                    format: byte
                    maxLength: 262144
                    type: string
                  headers:
                    description: headers are added to every request.
                    items:
                      description: Header is an HTTP header that the manager adds
                        to its requests.
                      properties:
                        name:
                          description: name of the header, such as Authorization.
                          maxLength: 128
                          pattern: ^[A-Za-z0-9_-]+$
                          type: string
                        secretKeyRef:
                          description: secretKeyRef holds the whole value, with any
                            "Bearer " in front.
                          properties:
                            key:
                              description: key in the Secret's data.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: name of the object.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        value:
                          description: value of the header, for one that is not secret.
                          maxLength: 4096
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: set either value or secretKeyRef
                        rule: has(self.value) != has(self.secretKeyRef)
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  timeout:
                    description: |-
                      timeout bounds one request, from 1s to 1h. When absent it is 60s for a
                      tool, 5m for a model, 15s for a channel and 10s for a hook.
                    maxLength: 32
                    type: string
                  url:
                    description: |-
                      url is POSTed the call, and answers {verdict, reason, rejectMessage}, with
                      a verdict of run, skip, cancel or requestApproval.
                    maxLength: 2048
                    type: string
                required:
                - url
                type: object
                x-kubernetes-preserve-unknown-fields: true
              instructions:
                description: instructions are the system prompt. A run keeps the ones
                  it started with.
                maxLength: 262144
                type: string
              maxResultBytes:
                description: |-
                  maxResultBytes is the most that the model sees of one tool result; 102400
                  when absent. The cut is marked, and the journal keeps the whole result.
                format: int32
                maximum: 4194304
                minimum: 256
                type: integer
              maxTurns:
                description: |-
                  maxTurns is how many replies the model may give in one run; 20 when
                  absent. If the last one still calls tools, they do not run and the run fails.
                format: int32
                maximum: 1000
                minimum: 1
                type: integer
              model:
                description: model drives the agent's runs. With neither a model nor
                  a workload, the Agent only guards outside agents.
                properties:
                  api:
                    description: |-
                      api is the wire format: OpenAIChat (Chat Completions, which Ollama, vLLM and
                      LiteLLM also speak), OpenAIResponses or Anthropic (Messages).
                      When absent, it is OpenAIResponses for OpenAI's own endpoint, and otherwise OpenAIChat.
                    enum:
                    - OpenAIChat
                    - OpenAIResponses
                    - Anthropic
                    type: string
                  apiKeySecretRef:
                    description: apiKeySecretRef holds the API key. When absent, none
                      is sent.
                    properties:
                      key:
                        description: key in the Secret's data.
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: name of the object.
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  baseURL:
                    description: |-
                      baseURL is where the API is served, such as http://ollama:11434/v1. When
                      absent, it is the provider's own.
                    maxLength: 2048
                    type: string
                  caBundle:
                    description: |-
                      caBundle is the base64 of the PEM certificates to trust for this
                      endpoint. When absent, the system's are trusted.
                    format: byte
                    maxLength: 262144
                    type: string
                  headers:
                    description: headers are added to every request.
                    items:
                      description: Header is an HTTP header that the manager adds
                        to its requests.
                      properties:
                        name:
                          description: name of the header, such as Authorization.
                          maxLength: 128
                          pattern: ^[A-Za-z0-9_-]+$
                          type: string
                        secretKeyRef:
                          description: secretKeyRef holds the whole value, with any
                            "Bearer " in front.
                          properties:
                            key:
                              description: key in the Secret's data.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: name of the object.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        value:
                          description: value of the header, for one that is not secret.
                          maxLength: 4096
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: set either value or secretKeyRef
                        rule: has(self.value) != has(self.secretKeyRef)
                    maxItems: 16
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  name:
                    description: name of the model, as the provider spells it.
                    maxLength: 256
                    minLength: 1
                    type: string
                  parameters:
                    description: |-
                      parameters are added to each request in the provider's own spelling, such
                      as max_tokens, thinking or reasoning. They cannot replace the
                      conversation or the tools.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  timeout:
                    description: |-
                      timeout bounds one request, from 1s to 1h. When absent it is 60s for a
                      tool, 5m for a model, 15s for a channel and 10s for a hook.
                    maxLength: 32
                    type: string
                required:
                - name
                type: object
                x-kubernetes-preserve-unknown-fields: true
              questions:
                description: questions, when present even as {}, gives the model the
                  tool ask_question.
                properties:
                  answerers:
                    description: answerers may answer. When absent, the requester
                      does.
                    properties:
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
                  expiresAfter:
                    description: |-
                      expiresAfter is how long a question stays open, from 1s to 720h. When
                      absent, it stays open until it is answered or its run ends.
                    maxLength: 32
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              quickPrompts:
                description: quickPrompts are prompts that the console and Studio's
                  clients offer to try.
                items:
                  maxLength: 1024
                  type: string
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              retryFor:
                description: |-
                  retryFor is how long a run retries an error, such as a model that is down, before it
                  fails as GaveUp, from 1s to 720h; 1h when absent. Time spent waiting for a person does not count.
                maxLength: 32
                type: string
              rules:
                description: |-
                  rules guard the agent's calls. Each field comes from the first matching
                  rule that sets it: these, then the ToolServer's, then the tool's own.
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
                type: array
                x-kubernetes-list-type: atomic
              toolServerRefs:
                description: toolServerRefs name the ToolServers, in this namespace,
                  whose tools the agent gets.
                items:
                  description: ToolServerRef gives an agent some or all of a server's
                    tools.
                  properties:
                    name:
                      description: name of the object.
                      maxLength: 253
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    tools:
                      description: tools are globs over the server's own tool names.
                        When absent, the agent gets them all.
                      items:
                        maxLength: 400
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              workload:
                description: workload makes each run a Job of your own program. Set
                  either model or workload.
                properties:
                  suspendAfter:
                    description: |-
                      suspendAfter is how long a pod may wait for a person before it is removed, from 1s to 720h.
                      The decision starts the program again, from its beginning. When absent, the pod stays.
                    maxLength: 32
                    type: string
                  template:
                    description: |-
                      template is a pod template, whose first container is the agent. That gets the run's
                      input, the manager's URLs and a token in variables that start HOLDPOINT_.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - template
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            default:
              observedGeneration: 0
            description: status says whether the agent's tools are there.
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
