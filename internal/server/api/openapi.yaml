openapi: 3.0.3
info:
  title: Holdpoint
  version: v1alpha1
  description: |
    Agents, runs, approvals, questions and sessions, in the form that Anvia Studio's clients expect.
    Every route but health needs an identity, and checks RBAC for it. Unknown request fields are
    ignored, except that calls and asks refuse them, and null is the wrong type for every known one. A body may be up to 2 MiB.
servers:
- url: /api/{namespace}
  variables: {namespace: {default: default}}
security: [{token: []}, {login: []}]
paths:
  /health:
    get:
      summary: Say that the server is up
      security: []
      responses:
        "200":
          description: It is.
          content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}
  /config:
    get:
      summary: Describe the namespace's agents and the server's capabilities
      responses:
        "200": {description: The description., content: {application/json: {schema: {$ref: "#/components/schemas/Config"}}}}
        default: &error {$ref: "#/components/responses/Error"}
  /agents:
    get:
      summary: List agents
      responses:
        "200":
          description: By name.
          content:
            application/json:
              schema: {type: object, required: [agents], properties: {agents: {type: array, items: {$ref: "#/components/schemas/Agent"}}}}
        default: *error
  /agents/{id}:
    parameters: [&id {$ref: "#/components/parameters/id"}]
    get:
      summary: Read an agent
      responses:
        "200": {description: The agent., content: {application/json: {schema: {$ref: "#/components/schemas/Agent"}}}}
        default: *error
  /agents/{id}/tools:
    parameters: [*id]
    get:
      summary: List an agent's tools, and how each is guarded
      responses:
        "200":
          description: By name.
          content:
            application/json:
              schema:
                type: object
                required: [agentId, tools]
                properties: {agentId: {type: string}, tools: {type: array, items: {$ref: "#/components/schemas/Tool"}}}
        default: *error
  /agents/{id}/tools/{name}/runs:
    parameters: [*id, {name: name, in: path, required: true, schema: {type: string}}]
    post: &direct
      summary: Run a tool at once, with no approval
      description: Needs the `run` verb on the tool. A Deny rule gives 403. The hook is not asked.
      requestBody:
        content: {application/json: {schema: {type: object, nullable: true, properties: {args: {}, context: {type: object}}}}}
      responses:
        "200": {description: It succeeded., content: {application/json: {schema: {$ref: "#/components/schemas/ToolRun"}}}}
        "500":
          description: The arguments were bad, the tool failed, or its outcome is unknown.
          content: {application/json: {schema: {oneOf: [{$ref: "#/components/schemas/ToolRun"}, {$ref: "#/components/schemas/Error"}]}}}
        default: *error
  /tools/{name}/runs:
    parameters: [{name: name, in: path, required: true, description: "<server>.<tool>", schema: {type: string}}]
    post: *direct
  /agents/{id}/runs:
    parameters: [*id, &requester {$ref: "#/components/parameters/requester"}]
    post:
      summary: Start a run, or resume the stream of one
      description: |
        Without `stream`, the answer comes when the run ends. With it, each line is an Event, and closing
        the stream stops the run. With `detach` too, or with `resume`, events come in Frames and the run goes on.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RunRequest"}}}}
      responses:
        "200":
          description: The result, or a stream of one JSON object to a line. Blank lines keep it alive.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Result"}}
            application/x-ndjson: {schema: {oneOf: [{$ref: "#/components/schemas/Event"}, {$ref: "#/components/schemas/Frame"}]}}
        default: *error
  /runs/{id}/stop:
    parameters: [*id]
    post:
      summary: End a run for good
      responses:
        "200":
          description: It is being cancelled, or had already ended.
          content:
            application/json:
              schema:
                type: object
                required: [runId, status]
                properties: {runId: {type: string}, status: {type: string, enum: [cancelled, succeeded, failed]}}
        default: *error
  /approvals:
    get:
      summary: List approvals, oldest first
      parameters: &filters
      - {name: runId, in: query, schema: {type: string}}
      - {name: agentId, in: query, schema: {type: string}}
      - {name: sessionId, in: query, schema: {type: string}}
      - {name: status, in: query, schema: {type: string, enum: [pending, resolved]}}
      responses:
        "200":
          description: All that match every filter.
          content:
            application/json:
              schema: {type: object, required: [approvals], properties: {approvals: {type: array, items: {$ref: "#/components/schemas/Approval"}}}}
        default: *error
  /approvals/{id}:
    parameters: [*id]
    get:
      summary: Read an approval, or wait for it to be resolved
      parameters: [&wait {name: wait, in: query, description: "Up to 5m, such as 30s.", schema: {type: string}}]
      responses: &approval
        "200": {description: The approval as it is now., content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}}
        default: *error
  /approvals/{id}/decision:
    parameters: [*id]
    post:
      summary: Approve or reject
      description: One that is not pending gives 409. Under a quorum, the answer may still be pending.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [approved]
              properties:
                approved: {type: boolean}
                reason: {type: string}
                forRun: {type: boolean, description: Also approve this tool's later calls in the run.}
                uid: &uid {type: string, description: That of the record that was shown. Another of the same id then gives 409.}
      responses: *approval
  /questions:
    get:
      summary: List questions, oldest first
      parameters: *filters
      responses:
        "200":
          description: All that match every filter.
          content:
            application/json:
              schema: {type: object, required: [questions], properties: {questions: {type: array, items: {$ref: "#/components/schemas/Question"}}}}
        default: *error
    post:
      summary: Ask questions yourself
      parameters: [*wait]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name, questions]
              properties:
                name: &askName {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9_-]{0,127}$"}
                key: &askKey {type: string, description: "The same name and key give the same request, or with other words 409. Without it, each is new."}
                questions: {type: array, items: {type: object, description: "As ask_question takes them: {id, question, choices}."}}
                expiresInMs: &expiry {type: integer, minimum: 1000}
                channel: &channel
                  type: object
                  description: Where people are told, and can decide.
                  required: [name]
                  properties: {name: {type: string}, to: {type: string}, thread: {type: string}, escalate: {type: object}}
      responses:
        "200": {description: The question as it is now., content: {application/json: {schema: {$ref: "#/components/schemas/Question"}}}}
        default: *error
  /asks:
    post:
      summary: Ask the requester for a yes or a no
      parameters: [*wait]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: *askName
                key: *askKey
                title: {type: string}
                details: {type: string}
                "yes": {type: string}
                "no": {type: string}
                expiresInMs: *expiry
                channel: *channel
      responses: *approval
  /agents/{id}/calls:
    parameters: [*id]
    post:
      summary: Ask whether a tool in your own process may be called
      description: Repeat while the status is pending. A held call says run once, and claimed from then on.
      parameters: [*wait]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [tool, key]
              properties:
                tool: {type: string, description: Rules know it as local.<tool>.}
                args: {type: object}
                key: {type: string, description: Unique to the call. That of a held call gives 409 with another tool or other arguments.}
                context: {type: object, additionalProperties: {type: string}}
                channel: *channel
      responses:
        "200":
          description: What to do.
          content:
            application/json:
              schema:
                type: object
                required: [id, status]
                additionalProperties: false
                properties:
                  id: {type: string, description: "The approval's, or empty if nobody was asked."}
                  status: {type: string, enum: [run, pending, denied, claimed]}
                  reason: {type: string}
                  idempotencyKey: {type: string}
        default: *error
  /calls/{id}/outcome:
    parameters: [*id]
    post:
      summary: Say how an approved call of yours ended
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [status]
              properties: {status: {type: string, enum: [succeeded, failed, unknown]}, message: {type: string}}
      responses:
        "204": {description: It is on the approval.}
        default: *error
  /questions/{id}:
    parameters: [*id]
    get:
      summary: Read a question, or wait for it to be resolved
      parameters: [*wait]
      responses: &question
        "200": {description: The question as it is now., content: {application/json: {schema: {$ref: "#/components/schemas/Question"}}}}
        default: *error
  /questions/{id}/answer:
    parameters: [*id]
    post:
      summary: Answer every question of a record
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [answers], properties: {answers: &answers {type: array, items: {$ref: "#/components/schemas/Answer"}}, uid: *uid}}
      responses: *question
  /sessions:
    parameters: [*requester]
    get:
      summary: List the requester's own sessions, latest update first
      parameters:
      - {name: agentId, in: query, schema: {type: string}}
      - {name: limit, in: query, description: More than 100 counts as 100., schema: {type: integer, minimum: 1, default: 50}}
      responses:
        "200":
          description: The sessions.
          content:
            application/json:
              schema: {type: object, required: [sessions], properties: {sessions: {type: array, items: {$ref: "#/components/schemas/Session"}}}}
        default: *error
    post:
      summary: Open a session
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [agentId], properties: {agentId: {type: string}, title: {type: string}, metadata: {type: object}}}
      responses:
        "201": {description: The new session., content: {application/json: {schema: {$ref: "#/components/schemas/Session"}}}}
        default: *error
  /sessions/{id}:
    parameters: [*id]
    get:
      summary: Read a session with its messages and transcript
      responses:
        "200":
          description: The session.
          content: {application/json: {schema: {allOf: [{$ref: "#/components/schemas/Session"}, {type: object, required: [messages, transcript]}]}}}
        default: *error
    delete:
      summary: Delete a session and its runs
      responses:
        "204": {description: It is gone. Its approvals and questions stay.}
        default: *error
  /sessions/{id}/logs:
    parameters: [*id]
    get:
      summary: List what happened in a session
      parameters:
      - {name: limit, in: query, description: More than 1000 counts as 1000., schema: {type: integer, minimum: 1, default: 200}}
      - {name: after, in: query, description: A sequence number, schema: {type: integer, minimum: 0}}
      responses:
        "200":
          description: A page. A full one has nextCursor.
          content:
            application/json:
              schema:
                type: object
                required: [logs]
                properties: {logs: {type: array, items: {$ref: "#/components/schemas/Log"}}, nextCursor: {type: integer}}
        default: *error
  /sessions/{id}/traces:
    parameters: [*id]
    get: &traces {summary: "Not supported: always 501", responses: {default: *error}}
  /traces:
    get: *traces
  /traces/{id}:
    parameters: [*id]
    get: *traces
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: Any token that the Kubernetes API server accepts.}
    login: {type: apiKey, in: cookie, name: holdpoint, description: "The console's login. Under TLS it is named __Host-holdpoint."}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}}
    requester:
      name: Holdpoint-Requester
      in: header
      description: The person to act for, whom the caller must be allowed to `represent`. It never decides for them.
      schema: {type: string}
  responses:
    Error: {description: A refusal or a failure., content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
  schemas:
    Time: {type: string, pattern: '^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$'}
    Error:
      type: object
      additionalProperties: false
      required: [error]
      properties:
        error:
          type: object
          required: [code, message]
          properties:
            code:
              type: string
              enum: [bad_request, unauthorized, forbidden, not_found, conflict, payload_too_large, internal_error, unsupported_capability, unavailable]
            message: &string {type: string}
            details: {type: object, properties: {name: *string, message: *string, capability: *string}}
    Failure: {type: object, additionalProperties: false, required: [name, message], properties: {name: *string, message: *string}}
    Health:
      type: object
      required: [status, runner]
      properties:
        status: {type: string, enum: [ok]}
        runner: {type: object, required: [id], properties: {id: *string, name: *string, version: *string}}
    Config:
      type: object
      additionalProperties: false
      required: [id, agents, pipelines, evals, chat, capabilities, unsupportedCapabilities]
      properties:
        id: *string
        name: *string
        version: *string
        agents: {type: array, items: {$ref: "#/components/schemas/Agent"}}
        pipelines: &empty {type: array, maxItems: 0, items: {}}
        evals: *empty
        chat: {type: object, required: [quickPrompts], properties: {quickPrompts: {type: object, additionalProperties: &strings {type: array, items: *string}}}}
        capabilities: {type: object, additionalProperties: {type: object, required: [enabled], properties: {enabled: {type: boolean}}}}
        unsupportedCapabilities: *strings
    Agent:
      type: object
      additionalProperties: false
      required: [id, quickPrompts]
      properties: {id: *string, name: *string, description: *string, quickPrompts: *strings}
    Tool:
      type: object
      additionalProperties: false
      required: [agentId, name, tool, description, parameters, source, approval]
      properties:
        agentId: *string
        name: {type: string, description: The name that the model uses.}
        tool: {type: string, description: "<server>.<tool>"}
        description: *string
        parameters: {type: object}
        source: {type: string, enum: [static]}
        mcpServerName: *string
        approval:
          type: object
          required: [required]
          properties:
            required: {type: boolean, description: A rule or the default may hold or deny the tool. A hook does not count.}
            reason: *string
            rejectMessage: *string
    ToolRun:
      type: object
      additionalProperties: false
      required: [agentId, toolName, status, durationMs, startedAt, endedAt, events]
      properties:
        agentId: *string
        toolName: *string
        status: {type: string, enum: [success, error]}
        durationMs: &count {type: integer, minimum: 0}
        startedAt: &time {$ref: "#/components/schemas/Time"}
        endedAt: *time
        events: *empty
        result: *string
        error: {$ref: "#/components/schemas/Failure"}
    RunRequest:
      type: object
      properties:
        message: {oneOf: [*string, &sent {$ref: "#/components/schemas/SentMessage"}]}
        history: {type: array, items: *sent, description: With message.}
        messages: {type: array, minItems: 1, items: *sent, description: In place of message and history. The last is the prompt.}
        sessionId: {type: string, description: Not with history.}
        stream: {type: boolean, default: false}
        detach: {type: boolean, default: false}
        resume: {type: object, required: [streamId], properties: {streamId: *string, after: *count}}
        maxTurns: {type: integer, minimum: 0, description: "Allows two more model calls than it says. The default is the agent's, else 20."}
        context: {type: object, additionalProperties: *string, description: "For approvers, rules and the hook."}
        channel: *channel
        toolConcurrency: {type: integer, minimum: 1, description: Ignored. Calls run one at a time.}
        model: {oneOf: [*string, {type: object}], description: Ignored.}
        metadata: {type: object, description: Ignored.}
        trace: {type: object, description: Ignored.}
    SentMessage:
      type: object
      description: Text only. An image or a file gives 501. A system message counts as the user's own words.
      required: [role, content]
      properties:
        role: {type: string, enum: [system, user, assistant, tool]}
        content: {oneOf: [*string, {type: array, items: {}}]}
    Message:
      type: object
      additionalProperties: false
      required: [role, content]
      properties:
        role: {type: string, enum: [user, assistant, tool]}
        content: &parts {type: array, items: {$ref: "#/components/schemas/Part"}}
        metadata: {type: object, description: On a generated message it has anvia.generation.}
    Part:
      oneOf:
      - &text {type: object, additionalProperties: false, required: [type, text], properties: {type: {type: string, enum: [text]}, text: *string}}
      - $ref: "#/components/schemas/ToolCall"
      - type: object
        additionalProperties: false
        required: [type, id, callId, content]
        properties: {type: {type: string, enum: [tool_result]}, id: *string, callId: *string, toolName: *string, content: {type: array, items: *text}}
    ToolCall:
      type: object
      additionalProperties: false
      required: [type, id, callId, function]
      properties:
        type: {type: string, enum: [tool_call]}
        id: *string
        callId: *string
        function: {type: object, required: [name, arguments], properties: {name: *string, arguments: {nullable: true}}}
    Usage:
      type: object
      required: [inputTokens, outputTokens, totalTokens, cachedInputTokens, cacheCreationInputTokens]
      additionalProperties: *count
    Result:
      type: object
      required: [output, usage, messages]
      properties:
        output: *string
        usage: &usage {$ref: "#/components/schemas/Usage"}
        messages: &messages {type: array, items: {$ref: "#/components/schemas/Message"}}
    Request:
      type: object
      required: [id, uid, runId, agentId, toolName, internalCallId, args, requestedAt, status, title, requester, deciders]
      properties:
        id: *string
        uid: *string
        runId: {type: string, description: Empty for one that no run raised.}
        agentId: *string
        sessionId: *string
        toolName: *string
        callId: *string
        internalCallId: *string
        args: {type: string, description: JSON text.}
        requestedAt: *time
        expiresAt: *time
        title: *string
        details: *string
        requester: *string
        deciders: *string
        decidedBy: *strings
    Approval:
      allOf:
      - $ref: "#/components/schemas/Request"
      - type: object
        properties:
          status: {type: string, enum: [pending, approved, rejected, timed_out, cancelled]}
          resolvedAt: *time
          reason: {type: string, description: "Why it is held, and then the decider's words or what the model was told."}
    Question:
      allOf:
      - $ref: "#/components/schemas/Request"
      - type: object
        required: [questions]
        properties:
          status: {type: string, enum: [pending, answered, cancelled], description: One that timed out is cancelled.}
          questions:
            type: array
            items:
              type: object
              required: [id, question, choices]
              properties:
                id: *string
                question: *string
                choices: {type: array, items: {type: object, required: [label, value], properties: {label: *string, value: *string}}}
          answeredAt: *time
          cancelledAt: *time
          answers: *answers
    Answer:
      type: object
      required: [questionId, answer]
      properties: {questionId: *string, answer: *string, choice: *string, custom: {type: boolean}}
    Event:
      oneOf:
      - type: object
        required: [type, turn, prompt, history]
        properties: {type: {type: string, enum: [turn_start]}, turn: &turn {type: integer, minimum: 1}, prompt: {$ref: "#/components/schemas/Message"}, history: *messages}
      - {type: object, required: [type, turn, delta], properties: {type: {type: string, enum: [text_delta]}, turn: *turn, delta: *string}}
      - type: object
        required: [type, turn, toolCall]
        properties: {type: {type: string, enum: [tool_call]}, turn: *turn, toolCall: {$ref: "#/components/schemas/ToolCall"}}
      - type: object
        required: [type, turn, response]
        properties:
          type: {type: string, enum: [turn_end]}
          turn: *turn
          response: {type: object, required: [choice, usage, rawResponse], properties: {choice: *parts, usage: *usage}}
      - type: object
        required: [type, approval]
        properties: {type: {type: string, enum: [tool_approval_request, tool_approval_result]}, approval: {$ref: "#/components/schemas/Approval"}}
      - type: object
        required: [type, question]
        properties: {type: {type: string, enum: [tool_question_request, tool_question_result]}, question: {$ref: "#/components/schemas/Question"}}
      - type: object
        required: [type, turn, toolName, toolCallId, internalCallId, args, result]
        properties: {type: {type: string, enum: [tool_result]}, turn: *turn, toolName: *string, toolCallId: *string, internalCallId: *string, args: *string, result: *string}
      - allOf:
        - {type: object, required: [type, runId], properties: {type: {type: string, enum: [final]}, runId: *string}}
        - $ref: "#/components/schemas/Result"
      - {type: object, required: [type, error], properties: {type: {type: string, enum: [error]}, error: {$ref: "#/components/schemas/Failure"}}}
      - type: object
        description: Why the run is quiet. It is never in a Frame.
        required: [type, log]
        properties: {type: {type: string, enum: [session_log]}, log: {$ref: "#/components/schemas/Log"}}
    Frame:
      type: object
      additionalProperties: false
      required: [type, streamId, eventId]
      properties:
        type: {type: string, enum: [stream_start, stream_event, stream_end]}
        streamId: {type: string, description: The run's id.}
        eventId: *count
        event: {$ref: "#/components/schemas/Event"}
        status: {type: string, enum: [running, completed, error, missing]}
    Session:
      type: object
      required: [id, agentId, createdAt, updatedAt, messageCount]
      properties:
        id: *string
        agentId: *string
        title: *string
        createdAt: *time
        updatedAt: *time
        messageCount: *count
        metadata: {type: object}
        messages: *messages
        transcript: {type: array, items: {$ref: "#/components/schemas/Entry"}}
    Entry:
      oneOf:
      - type: object
        additionalProperties: false
        required: [entryId, kind, role, text]
        properties:
          entryId: *count
          kind: {type: string, enum: [message]}
          role: {type: string, enum: [user, assistant]}
          text: *string
          tone: {type: string, enum: [error]}
          durationMs: *count
      - type: object
        additionalProperties: false
        required: [entryId, kind, toolName]
        properties:
          entryId: *count
          kind: {type: string, enum: [tool]}
          toolName: *string
          callId: *string
          args: *string
          result: *string
          approval: {type: object, required: [id, status, requestedAt]}
          question: {type: object, required: [id, status, requestedAt, questions]}
    Log:
      type: object
      required: [id, sessionId, sequence, timestamp, level, category, event, message]
      properties:
        id: *string
        sessionId: *string
        runId: *string
        sequence: *count
        timestamp: *time
        level: {type: string, enum: [debug, info, warn, error]}
        category: *string
        event: *string
        message: *string
