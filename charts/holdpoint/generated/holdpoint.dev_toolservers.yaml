---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: toolservers.holdpoint.dev
spec:
  group: holdpoint.dev
  names:
    categories:
    - holdpoint
    kind: ToolServer
    listKind: ToolServerList
    plural: toolservers
    shortNames:
    - hpts
    singular: toolserver
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .spec.mcp.url
      name: URL
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ToolServer is a source of tools: an MCP server, or a list of HTTP endpoints.
          The manager holds its credentials, so agents reach it only through the gate.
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
            description: spec says where the tools are served and how they are guarded.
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
                  description: Header is an HTTP header that the manager adds to its
                    requests.
                  properties:
                    name:
                      description: name of the header, such as Authorization.
                      maxLength: 128
                      pattern: ^[A-Za-z0-9_-]+$
                      type: string
                    secretKeyRef:
                      description: secretKeyRef holds the whole value, with any "Bearer
                        " in front.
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
              http:
                description: http lists tools that are plain HTTP endpoints. Set either
                  mcp or http.
                properties:
                  tools:
                    description: tools are the endpoints.
                    items:
                      description: |-
                        HTTPTool is an endpoint that is POSTed a call's arguments as JSON. The body
                        of its reply is the result.
                      properties:
                        description:
                          description: description tells the model what the tool does.
                          maxLength: 16384
                          type: string
                        inputSchema:
                          description: inputSchema is the JSON Schema of the arguments.
                            When absent, any object passes.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        name:
                          description: name of the tool.
                          maxLength: 128
                          pattern: ^[A-Za-z0-9_./:-]+$
                          type: string
                        outputSchema:
                          description: outputSchema is the JSON Schema of the result.
                            When absent, any text passes.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        url:
                          description: url that is POSTed to.
                          maxLength: 2048
                          type: string
                      required:
                      - name
                      - url
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 256
                    minItems: 1
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                required:
                - tools
                type: object
                x-kubernetes-preserve-unknown-fields: true
              mcp:
                description: mcp is an MCP server that speaks streamable HTTP. Set
                  either mcp or http.
                properties:
                  session:
                    description: |-
                      session says who shares an MCP session, on a server that issues session
                      ids. With PerCaller, the default, each AgentSession, each other run, and each
                      outside caller and requester has its own. With Shared, all share one; set
                      that only if the server keeps no state between calls.
                    enum:
                    - PerCaller
                    - Shared
                    type: string
                  url:
                    description: |-
                      url of the MCP endpoint, such as http://shop:8080/mcp. Put a stdio server
                      behind `holdpoint bridge`.
                    maxLength: 2048
                    type: string
                required:
                - url
                type: object
                x-kubernetes-preserve-unknown-fields: true
              rules:
                description: |-
                  rules guard this server's tools, for every Agent. An Agent's own rules
                  come first, but cannot lift a Deny.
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
              timeout:
                description: |-
                  timeout bounds one request, from 1s to 1h. When absent it is 60s for a
                  tool, 5m for a model, 15s for a channel and 10s for a hook.
                maxLength: 32
                type: string
              trustAnnotations:
                description: |-
                  trustAnnotations lets the server's own word loosen the guard: its
                  readOnlyHint and idempotentHint set effect and retry, and the rule that a
                  tool declares counts in full. Otherwise its word can only add caution.
                type: boolean
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            default:
              observedGeneration: 0
            description: status is the registry of the server's tools.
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
              instructions:
                description: instructions are what an MCP server says of how to use
                  its tools. The gateway passes them on.
                maxLength: 16384
                type: string
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              skippedTools:
                description: skippedTools have a broken name, schema or declared rule,
                  and cannot be called.
                items:
                  description: SkippedTool is a tool that the server lists and Holdpoint
                    does not offer.
                  properties:
                    name:
                      description: name of the tool.
                      type: string
                    problem:
                      description: problem says what is wrong with it.
                      type: string
                  required:
                  - name
                  - problem
                  type: object
                maxItems: 1000
                type: array
                x-kubernetes-list-type: atomic
              tools:
                description: |-
                  tools are the server's tools, by name. While the server is not Ready they
                  are the last ones seen, and none is called.
                items:
                  description: Tool is one entry of the registry.
                  properties:
                    approval:
                      description: |-
                        approval is "required" when a rule or the default may hold the tool,
                        "denied" when a rule refuses every call, and otherwise "none".
                      enum:
                      - required
                      - none
                      - denied
                      type: string
                    declaredRule:
                      description: declaredRule is the tool's _meta["holdpoint.dev/rule"],
                        as JSON text.
                      type: string
                    description:
                      description: description is what the model is told of the tool.
                      type: string
                    destructiveHint:
                      description: |-
                        destructiveHint is the server's own warning. With it, only a rule that names
                        the tool exactly can make the tool a read, or have it sent again.
                      type: boolean
                    effect:
                      description: effect is Read or Write.
                      enum:
                      - Read
                      - Write
                      type: string
                    extras:
                      description: extras are the tool's title, annotations, icons
                        and _meta, as a JSON object, for the gateway to pass on.
                      type: string
                    idempotentHint:
                      description: idempotentHint is the server's own claim. It counts
                        only under trustAnnotations.
                      type: boolean
                    inputSchema:
                      description: inputSchema is the JSON Schema of the arguments,
                        as JSON text.
                      type: string
                    name:
                      description: name of the tool on its server. Elsewhere it is
                        <server>.<name>.
                      maxLength: 128
                      type: string
                    outputSchema:
                      description: outputSchema is the JSON Schema of the result,
                        as JSON text.
                      type: string
                    readOnlyHint:
                      description: readOnlyHint is the server's own claim. It counts
                        only under trustAnnotations.
                      type: boolean
                    reason:
                      description: reason is the fixed reason of the first rule that
                        has one.
                      type: string
                    rejectMessage:
                      description: rejectMessage is the fixed reject message of the
                        first rule that has one.
                      type: string
                    retry:
                      description: retry is Never or Idempotent.
                      enum:
                      - Never
                      - Idempotent
                      type: string
                    title:
                      description: title is the fixed title of the first rule that
                        has one.
                      type: string
                  required:
                  - inputSchema
                  - name
                  type: object
                maxItems: 1000
                type: array
                x-kubernetes-list-type: atomic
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
