---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: runjournals.holdpoint.dev
spec:
  group: holdpoint.dev
  names:
    kind: RunJournal
    listKind: RunJournalList
    plural: runjournals
    singular: runjournal
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.runRef.name
      name: Run
      type: string
    - jsonPath: .spec.sequence
      name: Sequence
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          RunJournal is one immutable segment of a run's transcript, from which the run
          resumes, or of the log of an outside caller's call. Only the manager writes it.
          Read a transcript with `holdpoint logs RUN`.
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
            description: spec is the segment. It never changes.
            properties:
              cleared:
                description: cleared is true in the last segment of a stream that
                  is being removed.
                type: boolean
              data:
                description: data is this segment's share of the write. It is absent
                  where cleared is true.
                format: byte
                maxLength: 1048576
                type: string
              format:
                description: |-
                  format is the version of the encoding. In 1, the data of a write's parts,
                  joined, is gzip of JSON records, one to a line.
                format: int32
                minimum: 1
                type: integer
              more:
                description: |-
                  more is true when the write goes on in the next segment. A write whose
                  last part never came is ignored.
                type: boolean
              part:
                description: part is the segment's place, from 0, in a write too large
                  for one object.
                format: int32
                type: integer
              runRef:
                description: |-
                  runRef is the run whose transcript the segment belongs to. It is absent in
                  other streams, such as the log of a call through the gateway.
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
              sequence:
                description: sequence is the segment's place in its stream, counted
                  from 0.
                format: int32
                minimum: 0
                type: integer
            required:
            - format
            - sequence
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: a journal segment never changes
          rule: self.spec == oldSelf.spec
    selectableFields:
    - jsonPath: .spec.runRef.name
    served: true
    storage: true
    subresources: {}
