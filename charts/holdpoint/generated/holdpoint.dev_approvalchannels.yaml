---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: approvalchannels.holdpoint.dev
spec:
  group: holdpoint.dev
  names:
    categories:
    - holdpoint
    kind: ApprovalChannel
    listKind: ApprovalChannelList
    plural: approvalchannels
    singular: approvalchannel
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .status.conditions[?(@.type=="DeliveryFailing")].message
      name: Failure
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ApprovalChannel is a chat in which requests reach people, and can be decided.
          It vouches for who a sender is, so only a cluster admin should write one.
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
            description: spec says where people are told, and who a sender there is.
            properties:
              identities:
                description: identities map senders to users. A sender who is not
                  mapped decides nothing.
                properties:
                  byEmail:
                    description: byEmail makes a username of a sender's email address.
                    properties:
                      domains:
                        description: domains are those whose addresses count.
                        items:
                          maxLength: 253
                          type: string
                        maxItems: 32
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                      usernamePrefix:
                        description: usernamePrefix goes before the address. Make
                          it what the API server puts before OIDC usernames.
                        maxLength: 128
                        type: string
                    required:
                    - domains
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  byID:
                    description: byID makes a username of any sender's id, as for
                      end customers.
                    properties:
                      groups:
                        description: groups are given to each sender.
                        items:
                          maxLength: 512
                          type: string
                        maxItems: 32
                        type: array
                        x-kubernetes-list-type: atomic
                      usernamePrefix:
                        description: 'usernamePrefix goes before the id, and keeps
                          senders apart from the cluster''s users. It ends in a colon,
                          as customer: does.'
                        maxLength: 128
                        type: string
                    required:
                    - usernamePrefix
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  slackGroups:
                    description: slackGroups give a mapped sender a group for each
                      Slack user group that they are in when they click.
                    items:
                      description: MappedGroup is one Slack user group.
                      properties:
                        group:
                          description: group is what its members get.
                          maxLength: 512
                          minLength: 1
                          type: string
                        id:
                          description: id is the user group's, such as S012AB3CD.
                          maxLength: 32
                          pattern: ^[A-Z0-9]+$
                          type: string
                      required:
                      - group
                      - id
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  users:
                    description: users lists senders one by one.
                    items:
                      description: MappedUser is one sender.
                      properties:
                        groups:
                          description: groups are the user's groups at that time.
                          items:
                            maxLength: 512
                            type: string
                          maxItems: 1024
                          type: array
                          x-kubernetes-list-type: atomic
                        id:
                          description: id is the sender's in the chat, such as U012AB3CD.
                          maxLength: 256
                          minLength: 1
                          type: string
                        username:
                          description: username is the name that `kubectl auth whoami`
                            shows.
                          maxLength: 512
                          minLength: 1
                          type: string
                      required:
                      - id
                      - username
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 1000
                    type: array
                    x-kubernetes-list-map-keys:
                    - id
                    x-kubernetes-list-type: map
                type: object
                x-kubernetes-preserve-unknown-fields: true
              namespaceSelector:
                description: namespaceSelector selects the namespaces whose requests
                  may use the channel. When empty or absent, it selects all.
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
              slack:
                description: slack is a Slack app. Set either slack or webhook.
                properties:
                  apiURL:
                    description: apiURL is where Slack's Web API is served. When absent,
                      it is Slack's own.
                    maxLength: 2048
                    type: string
                  appTokenSecretRef:
                    description: appTokenSecretRef holds the app's token, which starts
                      xapp-, for clicks by Socket Mode.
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
                  botTokenSecretRef:
                    description: botTokenSecretRef holds the bot's token, which starts
                      xoxb-.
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
                  signingSecretRef:
                    description: signingSecretRef holds the signing secret, for clicks
                      that Slack POSTs to /channels/<name>.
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
                  timeout:
                    description: |-
                      timeout bounds one request, from 1s to 1h. When absent it is 60s for a
                      tool, 5m for a model, 15s for a channel and 10s for a hook.
                    maxLength: 32
                    type: string
                required:
                - botTokenSecretRef
                type: object
                x-kubernetes-preserve-unknown-fields: true
              webhook:
                description: webhook is any chat behind Standard Webhooks. Set either
                  slack or webhook.
                properties:
                  caBundle:
                    description: |-
                      caBundle is the base64 of the PEM certificates to trust for this
                      endpoint. When absent, the system's are trusted.
                    format: byte
                    maxLength: 262144
                    type: string
                  capabilities:
                    description: capabilities are the forms of reply that count. With
                      none, the channel only tells.
                    items:
                      description: Capability is a form of reply that a chat can give.
                      enum:
                      - Buttons
                      - Text
                      type: string
                    maxItems: 2
                    type: array
                    x-kubernetes-list-type: set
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
                  replySecretRef:
                    description: replySecretRef holds another such key, which replies
                      to /channels/<name> must be signed with.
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
                  signingSecretRef:
                    description: signingSecretRef holds the whsec_ key that events
                      are signed with, or during a rotation two with a space between.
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
                  timeout:
                    description: |-
                      timeout bounds one request, from 1s to 1h. When absent it is 60s for a
                      tool, 5m for a model, 15s for a channel and 10s for a hook.
                    maxLength: 32
                    type: string
                  url:
                    description: url is POSTed a signed event for each request and
                      each resolution.
                    maxLength: 2048
                    type: string
                required:
                - signingSecretRef
                - url
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            default:
              observedGeneration: 0
            description: status says whether the channel's credentials work. DeliveryFailing
              is present while its latest message has failed.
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
