version: "2"
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
linters:
  default: standard
  enable:
  - bodyclose
  - containedctx
  - copyloopvar
  - depguard
  - errorlint
  - forbidigo
  - ginkgolinter
  - gocritic
  - gocyclo
  - gosec
  - misspell
  - nilerr
  - nilnil
  - noctx
  - nolintlint
  - revive
  - unconvert
  - unparam
  settings:
    # A package imports from its own band or those below. CONTRIBUTING.md lists the bands.
    depguard:
      rules:
        api:
          files: ["**/api/v1alpha1/*.go"]
          list-mode: strict
          allow: [$gostd, k8s.io/apimachinery]
        sdk:
          files: ["**/sdk/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        pure:
          files:
          - "**/internal/policy/*.go"
          - "**/internal/decision/*.go"
          - "**/internal/transcript/*.go"
          - "**/internal/display/*.go"
          - "**/internal/question/*.go"
          - "**/internal/trouble/*.go"
          - "**/internal/version/*.go"
          - "!$test"
          list-mode: lax
          allow:
          - github.com/holdpoint/holdpoint/api
          - github.com/holdpoint/holdpoint/internal/policy$
          - github.com/holdpoint/holdpoint/internal/decision$
          - github.com/holdpoint/holdpoint/internal/transcript$
          - github.com/holdpoint/holdpoint/internal/display$
          - github.com/holdpoint/holdpoint/internal/question$
          - github.com/holdpoint/holdpoint/internal/trouble$
          - github.com/holdpoint/holdpoint/internal/version$
          - k8s.io/client-go/util/cert$
          deny:
          - {pkg: github.com/holdpoint/holdpoint, desc: a pure package imports only the API and other pure packages}
          - {pkg: k8s.io/client-go, desc: a pure package has no client}
          - {pkg: sigs.k8s.io/controller-runtime, desc: a pure package has no client}
          - {pkg: net/http, desc: a pure package has no client}
          - {pkg: os$, desc: a pure package reads nothing}
        outside:
          files:
          - "**/internal/actions/*.go"
          - "**/internal/journal/*.go"
          - "**/internal/store/*.go"
          - "**/internal/mcpsession/*.go"
          - "**/internal/model/*.go"
          - "**/internal/tools/*.go"
          - "**/internal/authz/*.go"
          - "**/internal/egress/*.go"
          - "**/internal/registry/*.go"
          - "**/internal/audit/*.go"
          - "**/internal/manifest/*.go"
          - "**/internal/kube/*.go"
          - "**/internal/live/*.go"
          - "**/internal/workload/*.go"
          - "**/internal/telemetry/*.go"
          - "**/internal/certs/*.go"
          - "**/internal/doctor/*.go"
          - "**/internal/codingagent/*.go"
          - "**/internal/policytest/*.go"
          - "**/internal/bridge/*.go"
          - "**/internal/scripted/*.go"
          - "!$test"
          list-mode: lax
          allow:
          - github.com/holdpoint/holdpoint/api
          - github.com/holdpoint/holdpoint/internal/policy$
          - github.com/holdpoint/holdpoint/internal/decision$
          - github.com/holdpoint/holdpoint/internal/transcript$
          - github.com/holdpoint/holdpoint/internal/display$
          - github.com/holdpoint/holdpoint/internal/question$
          - github.com/holdpoint/holdpoint/internal/trouble$
          - github.com/holdpoint/holdpoint/internal/version$
          - github.com/holdpoint/holdpoint/internal/actions$
          - github.com/holdpoint/holdpoint/internal/journal$
          - github.com/holdpoint/holdpoint/internal/store$
          - github.com/holdpoint/holdpoint/internal/mcpsession$
          - github.com/holdpoint/holdpoint/internal/model$
          - github.com/holdpoint/holdpoint/internal/tools$
          - github.com/holdpoint/holdpoint/internal/authz$
          - github.com/holdpoint/holdpoint/internal/egress$
          - github.com/holdpoint/holdpoint/internal/registry$
          - github.com/holdpoint/holdpoint/internal/audit$
          - github.com/holdpoint/holdpoint/internal/manifest$
          - github.com/holdpoint/holdpoint/internal/kube$
          - github.com/holdpoint/holdpoint/internal/live$
          - github.com/holdpoint/holdpoint/internal/workload$
          - github.com/holdpoint/holdpoint/internal/telemetry$
          - github.com/holdpoint/holdpoint/internal/certs$
          - github.com/holdpoint/holdpoint/config$
          - github.com/holdpoint/holdpoint/internal/policytest$
          - github.com/holdpoint/holdpoint/internal/bridge$
          - github.com/holdpoint/holdpoint/internal/scripted$
          - github.com/holdpoint/holdpoint/sdk$
          deny:
          - {pkg: github.com/holdpoint/holdpoint, desc: "the outside knows nothing of the gate, the loop or the entrances"}
        work:
          files:
          - "**/internal/gate/*.go"
          - "**/internal/callers/*.go"
          - "**/internal/agent/*.go"
          - "!$test"
          list-mode: lax
          allow:
          - github.com/holdpoint/holdpoint/api
          - github.com/holdpoint/holdpoint/internal/policy$
          - github.com/holdpoint/holdpoint/internal/decision$
          - github.com/holdpoint/holdpoint/internal/transcript$
          - github.com/holdpoint/holdpoint/internal/display$
          - github.com/holdpoint/holdpoint/internal/question$
          - github.com/holdpoint/holdpoint/internal/trouble$
          - github.com/holdpoint/holdpoint/internal/version$
          - github.com/holdpoint/holdpoint/internal/actions$
          - github.com/holdpoint/holdpoint/internal/journal$
          - github.com/holdpoint/holdpoint/internal/store$
          - github.com/holdpoint/holdpoint/internal/mcpsession$
          - github.com/holdpoint/holdpoint/internal/model$
          - github.com/holdpoint/holdpoint/internal/tools$
          - github.com/holdpoint/holdpoint/internal/authz$
          - github.com/holdpoint/holdpoint/internal/egress$
          - github.com/holdpoint/holdpoint/internal/registry$
          - github.com/holdpoint/holdpoint/internal/audit$
          - github.com/holdpoint/holdpoint/internal/manifest$
          - github.com/holdpoint/holdpoint/internal/kube$
          - github.com/holdpoint/holdpoint/internal/live$
          - github.com/holdpoint/holdpoint/internal/workload$
          - github.com/holdpoint/holdpoint/internal/telemetry$
          - github.com/holdpoint/holdpoint/internal/certs$
          - github.com/holdpoint/holdpoint/config$
          - github.com/holdpoint/holdpoint/internal/policytest$
          - github.com/holdpoint/holdpoint/internal/bridge$
          - github.com/holdpoint/holdpoint/internal/scripted$
          - github.com/holdpoint/holdpoint/internal/gate$
          deny:
          - {pkg: github.com/holdpoint/holdpoint, desc: the gate and the loop know nothing of the entrances}
        agent:
          files: ["**/internal/agent/*.go"]
          list-mode: lax
          deny:
          - {pkg: github.com/holdpoint/holdpoint/internal/tools, desc: the loop reaches tools only through the gate}
          - {pkg: github.com/holdpoint/holdpoint/internal/egress, desc: the loop reaches tools only through the gate}
          - {pkg: net/http, desc: the loop reaches tools only through the gate}
        server:
          files: ["**/internal/server/*.go", "**/internal/server/**/*.go"]
          list-mode: lax
          deny:
          - {pkg: github.com/holdpoint/holdpoint/internal/channel, desc: "channels use the server's access package, and the server knows nothing of channels"}
        pages:
          files: ["**/internal/server/api/*.go", "**/internal/server/console/*.go", "**/internal/server/gateway/*.go", "**/internal/channel/**/*.go", "**/internal/channel/*.go"]
          list-mode: lax
          deny:
          - {pkg: github.com/holdpoint/holdpoint/internal/gate, desc: "a route acts only through access, which checks RBAC"}
          - {pkg: github.com/holdpoint/holdpoint/internal/callers, desc: "a route acts only through access, which checks RBAC"}
          - {pkg: github.com/holdpoint/holdpoint/internal/kube, desc: "a route acts only through access, which checks RBAC"}
    forbidigo:
      analyze-types: true
      forbid:
      - {pattern: '^tools\.Client\.Prepare$', msg: only the gate calls a tool}
      - {pattern: '^gate\.Prepared\.Start$', msg: only the gate starts a call}
      - {pattern: '^time\.(Now|Since|Until)$', msg: a pure package has no clock}
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    ginkgolinter:
      # It misreads a comparison that is itself compared, and would have megabytes printed on a failure.
      suppress-compare-assertion: true
    gocyclo:
      min-complexity: 20
    staticcheck:
      dot-import-whitelist: [github.com/onsi/ginkgo/v2, github.com/onsi/gomega, github.com/holdpoint/holdpoint/test/framework]
  exclusions:
    presets: [std-error-handling]
    rules:
    - {linters: [forbidigo], text: only the gate, path: ^internal/gate/}
    - {linters: [forbidigo], text: no clock, path-except: '^internal/(policy|decision|transcript|display|question|trouble|version)/'}
    - {linters: [revive], text: dot-imports, path: '_test\.go$|^test/'}
    - {linters: [misspell], path: '_test\.go$'} # they misspell on purpose
    # Tests and the demo run programs and read files that they name themselves, and want seeded chance.
    - {linters: [gosec], text: '^G(101|107|115|204|304|404|702|703|704|705)', path: '_test\.go$|^test/|^hack/'}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/holdpoint]
