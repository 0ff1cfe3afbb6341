.DEFAULT_GOAL := help
SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS := -X github.com/holdpoint/holdpoint/internal/version.stamped=$(VERSION)
PLUGINS := kubectl-holdpoint kubectl-approve kubectl-reject kubectl-answer
PREFIX ?= $(or $(shell go env GOBIN),$(shell go env GOPATH)/bin)
GOLANGCI_LINT_VERSION := 2.12
GENERATED := api/v1alpha1/zz_generated.deepcopy.go config/crd/bases config/rbac/role.yaml config/webhook/manifests.yaml \
	internal/server/console charts/holdpoint/generated docs/reference.md
IMAGE ?= holdpoint:dev
ARCH ?= amd64,arm64
# Programs that the tests need, from conda-forge where micromamba is to be had, or else from your PATH.
TOOLBOX := nodejs=24 kubernetes-helm=4 kubernetes-server=1.34 kubernetes-client=1.34 etcd
WITH_TOOLS := PATH="$(CURDIR)/bin/.tools/bin:$$PATH"
# Programs and images are static, and so tests can share what is compiled for them.
export CGO_ENABLED := 0

##@ Try it

.PHONY: demo
demo: build ## Start a local cluster, play the story, check it at the shop and clean up.
	@go run ./hack/demo bin/holdpoint

.PHONY: dev
dev: build ## Leave the demo cluster up. ARGS="--ollama MODEL" or "--openai MODEL" uses a real model.
	@bin/holdpoint dev --demo --dir .dev $(ARGS)

##@ Build

.PHONY: build
build: ## Build bin/holdpoint with its kubectl plugin names, and bin/manager.
	@echo "Building (the first time takes a few minutes)..."
	@go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...
	@for name in $(PLUGINS); do ln -sf holdpoint bin/$$name; done

.PHONY: install
install: build ## Put holdpoint and the kubectl plugins in PREFIX (default: Go's bin folder).
	mkdir -p "$(PREFIX)"
	install bin/holdpoint "$(PREFIX)/holdpoint"
	for name in $(PLUGINS); do ln -sf holdpoint "$(PREFIX)/$$name"; done

.PHONY: generate
generate: bin/controller-gen bin/templ bin/crd-ref-docs ## Write the console's Go, deep copies, manifests, the chart's copy of them, and the API reference.
	bin/templ generate -log-level=error -include-version=false -path internal/server/console
	bin/controller-gen object crd paths=./api/... output:crd:dir=config/crd/bases
	bin/controller-gen rbac:roleName=holdpoint-manager webhook paths='{./internal/...,./webhooks/...}'
	rm -rf charts/holdpoint/generated && mkdir charts/holdpoint/generated
	cp config/crd/bases/*.yaml config/rbac/{manager,role,user_roles}.yaml config/webhook/manifests.yaml config/manager/{deployment,services}.yaml \
		config/monitoring/{alerts.yaml,dashboard.json} charts/holdpoint/generated
	bin/crd-ref-docs --log-level ERROR --source-path api --config hack/reference.yaml --renderer markdown --output-path docs/reference.md

##@ Ship

.PHONY: image
image: ## Build the image, with no Docker, as dist/holdpoint-<arch>.tar. With PUSH=1, also push it as IMAGE.
	GOFLAGS=-trimpath go run ./hack/image -tag '$(IMAGE)' -arch $(ARCH) -ldflags '$(LDFLAGS)' $(if $(PUSH),-push) ./cmd/holdpoint

.PHONY: image-examples
image-examples: IMAGE := holdpoint-examples:dev
image-examples: ## The same for the example shop and the example workload.
	go run ./hack/image -tag '$(IMAGE)' -arch $(ARCH) -out dist/examples $(if $(PUSH),-push) ./examples/shop/cmd/shop ./examples/workload/cmd/agent

.PHONY: deploy
deploy: ## Build and push IMAGE, and install or upgrade it on kubectl's current cluster. ARGS go to helm.
	@[[ '$(IMAGE)' == */* ]] || { echo "Give a name that you can push to and the cluster can pull: make deploy IMAGE=<registry>/holdpoint:<tag>"; exit 1; }
	$(MAKE) image PUSH=1
	helm upgrade --install holdpoint charts/holdpoint --namespace holdpoint-system --create-namespace --wait --reset-then-reuse-values --set image='$(IMAGE)' $(ARGS)

.PHONY: release
release: bin/goreleaser ## Build archives, checksums and a krew manifest in dist/release. RELEASE_URL is where you will put them.
	GOFLAGS=-trimpath RELEASE_URL='$(or $(RELEASE_URL),file://$(CURDIR)/dist/release)' bin/goreleaser release --snapshot --clean $(ARGS)

##@ Check

.PHONY: test
test: ## Run the unit and envtest suites. It fetches etcd and kube-apiserver if need be.
	go test -timeout 25m $$(go list ./... | grep -v -e /test/e2e -e /test/perf -e /test/faults)

.PHONY: test-race
test-race: ## Run the unit tests, and the short fault suite, with the race detector. Needs a C compiler.
	CGO_ENABLED=1 go test -race ./internal/... ./sdk/... ./webhooks/...
	HOLDPOINT_RACE=1 go test -timeout 20m -count 1 ./test/faults

.PHONY: test-faults
test-faults: ## Make 5,000 calls or more under 200 faults, and check every promise. ARGS=-ginkgo.seed=N repeats the choices.
	go test -timeout 60m -count 1 -v ./test/faults -calls 5000 -faults 200 -ginkgo.v $(ARGS)

.PHONY: test-real
test-real: bin/.tools bin/.llama bin/.smollm2 bin/.fastmcp test/e2e/node_modules test/e2e/servers/node_modules ## Run a real model on llama.cpp, and seven real MCP servers.
	$(WITH_TOOLS) HOLDPOINT_REAL=1 go test -timeout 25m -count 1 -v ./test/e2e -ginkgo.focus Real-world

.PHONY: test-full
test-full: test test-race test-e2e test-real test-faults fuzz ## Run every suite, with those that are too long for CI.
	go test -timeout 30m -count 1 ./internal/gate -run PromisesHold -seeds 20000

.PHONY: fuzz
fuzz: ## Fuzz each parser for FUZZTIME (30s). What it finds is kept under testdata, and becomes a test.
	grep -ro --include='*_test.go' '^func Fuzz[A-Za-z]*' internal | while IFS=': ' read -r file _ name; do \
		go test "./$$(dirname "$$file")" -run - -fuzz "^$$name$$" -fuzzminimizetime 20x -fuzztime $(or $(FUZZTIME),30s); \
	done

.PHONY: test-e2e
test-e2e: test-cluster test/e2e/node_modules test/e2e/clients/node_modules ## That, and the CLI, MCP servers, agents, the console and the docs. Needs Node.js 22, Python and Chromium.
	$(WITH_TOOLS) go test -timeout 25m -count 1 -p 1 ./test/e2e ./test/e2e/browser
	go test -timeout 10m -count 1 -v -exec "$(CURDIR)/hack/loopback-only" ./test/e2e/clients

TEST_IMAGE = go run ./hack/image -arch $(if $(E2E_REPOSITORY),$(ARCH) -push,$(shell go env GOARCH)) -out bin/images/$(1) -tag $(E2E_REPOSITORY)$(1):dev

.PHONY: test-cluster
test-cluster: bin/.tools ## Install the image with the chart, on E2E_KUBECONFIG's cluster or on one node of its own, and test with real pods.
	$(call TEST_IMAGE,holdpoint) ./cmd/holdpoint
	$(call TEST_IMAGE,holdpoint-examples) ./examples/shop/cmd/shop ./examples/workload/cmd/agent
	$(call TEST_IMAGE,holdpoint-e2e-model) ./test/e2e/cluster/model
	$(call TEST_IMAGE,pause) ./test/e2e/cluster/pause
	$(WITH_TOOLS) E2E_IMAGES="$$(echo "$(CURDIR)"/bin/images/*.tar)" go test -timeout 20m -count 1 -v -exec "$(CURDIR)/hack/one-node" ./test/e2e/cluster

.PHONY: bench
bench: bin/.peer ## Time Holdpoint beside the bare API server and Temporal. ARGS=-h lists the options.
	go build -o bin/ ./cmd/...
	go -C test/perf/temporal build -o ../../../bin/temporal-peer .
	PATH="$(CURDIR)/bin/.peer/bin:$$PATH" go run ./test/perf $(ARGS)

.PHONY: lint
lint: bin/golangci-lint ## Run go vet, and golangci-lint with the rules on which package may import which.
	go vet ./...
	go -C test/perf/temporal vet .
	@# A cache shared with another checkout gives that one's paths, which no exclusion matches.
	GOLANGCI_LINT_CACHE="$(CURDIR)/bin/.lint-cache" bin/golangci-lint run ./...
	cd test/perf/temporal && GOLANGCI_LINT_CACHE="$(CURDIR)/bin/.lint-cache" ../../../bin/golangci-lint run

.PHONY: verify
verify: ## Fail if a generated file or go.mod is stale.
	@before=$$(find $(GENERATED) -type f | sort | xargs cksum); $(MAKE) --no-print-directory generate; \
	diff <(echo "$$before") <(find $(GENERATED) -type f | sort | xargs cksum) \
		|| { echo "Generated files were stale. They are rewritten now; commit them."; exit 1; }
	go mod tidy -diff

##@ Other

.PHONY: clean
clean: ## Remove what was built, and the data of `make dev`.
	rm -rf bin dist .dev test/e2e/node_modules test/e2e/*/node_modules

.PHONY: help
help: ## List these targets.
	@awk -F ':.*## ' '/^##@/ { printf "\n%s\n", substr($$0, 5) } /^[a-z0-9-]+:.*## / { printf "  %-15s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

bin/controller-gen: hack/tools/go.mod
	go -C hack/tools build -o ../../$@ sigs.k8s.io/controller-tools/cmd/controller-gen

bin/crd-ref-docs: hack/tools/go.mod
	go -C hack/tools build -o ../../$@ github.com/elastic/crd-ref-docs

bin/.tools:
	mkdir -p bin
	if command -v micromamba >/dev/null; then micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --channel conda-forge $(TOOLBOX); fi

# Ollama only converts the model's weights for llama.cpp, which can be made to call a tool.
bin/.llama:
	micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --channel conda-forge 'llama.cpp=*=cpu*' 'ollama=*=cpu*'

bin/.smollm2:
	for file in config.json tokenizer.json tokenizer_config.json special_tokens_map.json model.safetensors; do \
		curl -fsSL --create-dirs -o $@.part/$$file https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/$$file; \
	done
	echo 'FROM .' >$@.part/Modelfile
	mv $@.part $@

bin/.fastmcp:
	python3 -m venv $@
	$@/bin/pip install --quiet fastmcp==4.2.12

bin/.peer:
	mkdir -p bin
	if command -v micromamba >/dev/null; then micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --channel conda-forge temporalio-cli; fi

bin/goreleaser:
	mkdir -p bin
	if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix "$(CURDIR)/bin/.release" --channel conda-forge goreleaser; \
		ln -sf .release/bin/goreleaser $@; \
	else \
		GOBIN="$(CURDIR)/bin" go install github.com/goreleaser/goreleaser/v2@v2.17.0; \
	fi

bin/templ: hack/tools/go.mod
	go -C hack/tools build -o ../../$@ github.com/a-h/templ/cmd/templ

# conda-forge's build takes seconds, and building from source takes minutes.
bin/golangci-lint:
	mkdir -p bin
	if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix "$(CURDIR)/bin/.lint" --channel conda-forge golangci-lint=$(GOLANGCI_LINT_VERSION); \
		ln -sf .lint/bin/golangci-lint $@; \
	else \
		GOBIN="$(CURDIR)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION); \
	fi

# Not `npm ci`: it refuses a lock that lacks the optional packages of other platforms.
test/%/node_modules: test/%/package-lock.json
	cd $(@D) && npm install --no-save --no-audit --no-fund --ignore-scripts
	touch $@
