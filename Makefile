# One set of flags for every target, so that they share one build cache: the
# cloud SDKs take minutes to compile.
export CGO_ENABLED := 0
export GOFLAGS := $(filter-out -trimpath,$(shell go env GOFLAGS)) -trimpath

# Where `make tools` installs.
TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/routegate
export PATH := $(TOOLS)/tools:$(PATH)

VERSION ?= $(shell sed -n 's/^appVersion: //p' manifests/chart/Chart.yaml)
COMMIT ?= $(shell git describe --always --dirty --exclude '*' 2>/dev/null || echo unknown)
STAMP := github.com/routegate/routegate/internal/version
LDFLAGS := -X $(STAMP).version=$(VERSION) -X $(STAMP).commit=$(COMMIT)

CLOUD ?= aws
HISTORIES ?= 10000
ARCHIVE ?= dist/routegate.oci.tar
ARCHIVE_NAME ?= registry.example/routegate

TAGS := compat,curl,helm,promtool,qemu,moto,lab
# The control plane's module has no code of its own. test/neighbours is slow to
# compile, so it is checked on demand: make lint vet MODULES=test/neighbours
MODULES := . hack/image test/bench
# These import no cloud SDK, so the race detector's second compile is short.
RACE_PACKAGES := ./pkg/routes/... $(foreach p,controllers gate inventory plan,./internal/$(p)/...)
# Never cached, because they test a binary that go test does not know of, and
# one package at a time, because each runs control planes.
END_TO_END := go test -count=1 -p 1 -timeout 30m
LAB_ENV := LAB_IMAGES='$(abspath dist/lab)' VERSION='$(VERSION)'

in-each = @set -e; for module in $(1); do echo "$$module: $(2)"; (cd $$module && $(2)); done

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: lab lab-images test-lab test-conformance test-karpenter
.PHONY: help build image dist demo control-plane test test-race test-shell test-chart test-swap test-compat test-alerts test-image test-moto \
	soak bench lint vet generate check-generated docs-output tools

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/cloud-controller-manager
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/cloud-controller-manager

image: ## Write the images to dist/, or push them with IMAGE=registry/repository (PLATFORMS=linux/amd64)
	cd hack/image && go run . -ldflags '$(LDFLAGS)' -version '$(VERSION)' -commit '$(COMMIT)' \
		-platforms '$(PLATFORMS)' -archive '$(abspath $(ARCHIVE))' -name '$(ARCHIVE_NAME)' -push '$(IMAGE)'

dist: ## Write a release's binaries, chart, SBOMs and checksums to dist/release (PLATFORMS=linux/amd64; needs helm)
	VERSION='$(VERSION)' LDFLAGS='$(LDFLAGS)' PLATFORMS='$(PLATFORMS)' hack/dist.sh

demo: ## Show a node's life on a real control plane and a mock cloud (CLOUD=aws|gce, KEEP=1)
	CLOUD='$(CLOUD)' KEEP='$(KEEP)' go run ./test/demo

lab: lab-images ## Show the gate with real kubelets and packets (CLOUD=aws|gce, KEEP=1; needs Linux and root)
	@# Not go run, which reports Ctrl-C as a failure.
	@go build -o dist/lab/ ./test/lab
	@$(LAB_ENV) CLOUD='$(CLOUD)' KEEP='$(KEEP)' exec dist/lab/lab

lab-images:
	$(if $(filter Linux-0,$(shell uname)-$(shell id -u)),,$(error The lab needs Linux and root; `make demo` needs neither))
	@hack/install-tools.sh '$(TOOLS)' && hack/install-lab-tools.sh '$(TOOLS)'
	@$(MAKE) -s image PLATFORMS=linux/$(shell go env GOHOSTARCH) IMAGE= \
		ARCHIVE=dist/lab/routegate.oci.tar ARCHIVE_NAME=registry.example/routegate

control-plane: ## Build etcd and Kubernetes once, unless ROUTEGATE_CONTROL_PLANE names them
	@go run ./test/cluster/prepare

# The same histories on every run, so that a failure comes from the change. `make soak` draws new ones.
test test-race: export RAPID_SEED ?= 1

test: build control-plane ## Run every test that needs only Go and make, end-to-end tests included
	go test $$(go list ./... | grep -v /routegate/test/)
	$(call in-each,hack/image test/bench,go test ./...)
	$(END_TO_END) ./test/...

test-race: ## Run the controllers' tests under the race detector (needs a C compiler)
	@# On several threads, the detector itself has crashed in tests on virtual time. It finds races on one thread too.
	CGO_ENABLED=1 go test -race -short -cpu 1 -timeout 30m $(RACE_PACKAGES)

test-shell: ## Drive the mock cloud from a shell (needs curl)
	$(END_TO_END) -tags curl -run '^TestShell' ./test/mockcloud/cmd/mockcloud ./test/internal/hints

test-chart: build control-plane ## Install the chart, and run what it renders (needs helm)
	$(END_TO_END) -tags helm -run '^TestChart' ./test/deploy

test-compat: build control-plane ## Check that what the last release offered and stored still works (needs helm and curl)
	$(END_TO_END) -tags compat ./test/compat

test-swap: control-plane ## Paste the steps that swap prints, and run a shadow, against cloud-provider-aws (needs helm and kubectl; slow to build)
	cd test/bench && $(END_TO_END) -tags helm -run '^Test(SwapSteps|Shadow)' .

test-alerts: build control-plane ## Run the alerts' unit tests (needs promtool)
	$(END_TO_END) -tags promtool -run '^TestPromtool' ./test/deploy

test-image: image ## Run the binary of each platform's image (needs qemu-user-static)
	ROUTEGATE_IMAGE='$(abspath $(ARCHIVE))' ROUTEGATE_VERSION='routegate $(VERSION) ($(COMMIT))' \
		$(END_TO_END) -tags qemu -run '^TestImage' ./test/deploy

test-moto: ## Run the AWS backend against moto (needs moto_server)
	$(END_TO_END) -tags moto ./test/moto

test-lab: lab-images ## Run the lab's tests on both clouds (CLOUD=aws|gce, LONG=1, RUN=regexp; needs Linux and root)
	$(LAB_ENV) CLOUD='$(if $(filter file,$(origin CLOUD)),,$(CLOUD))' LONG='$(LONG)' \
		$(END_TO_END) -tags lab -v -run '$(RUN)' ./test/lab

test-conformance: lab-images ## Run Kubernetes' conformance tests of pod networking in the lab (CLOUD=aws|gce; needs Linux, root, curl and nc; slow to build)
	cd test/neighbours && go build -ldflags '-s -w' -o ../../dist/conformance/ ./conformance k8s.io/kubernetes/test/images/agnhost && \
		cat "$$(go list -f '{{.Dir}}' k8s.io/kubernetes/test/images/agnhost)/VERSION" >../../dist/conformance/agnhost.version
	$(LAB_ENV) CLOUD='$(if $(filter file,$(origin CLOUD)),,$(CLOUD))' CONFORMANCE=1 \
		$(END_TO_END) -tags lab -v -run '^TestConformance' ./test/lab

test-karpenter: control-plane ## Run Karpenter's controllers beside routegate (LONG=1, RUN=regexp; slow to build)
	cd test/neighbours && LONG='$(LONG)' $(END_TO_END) -parallel 2 -v -run '$(RUN)' ./karpenter

soak: ## Run the property tests at length (HISTORIES=10000)
	go test ./internal/controllers/route/property ./internal/controllers/nodeipam ./internal/controllers/failover ./internal/controllers/prober -timeout 0 -rapid.checks=$(HISTORIES)

bench: ## Run the benchmarks (ARGS=-help)
	cd test/bench && go run . $(ARGS)

lint: ## Lint the workflows, and every module with every build tag (needs actionlint and golangci-lint)
	actionlint .github/workflows/*.yaml
	$(call in-each,$(MODULES),golangci-lint run ./...)

vet: ## Compile and vet every module, with every build tag
	go build ./...
	$(call in-each,$(MODULES),go vet -tags $(TAGS) ./...)

generate: ## Refresh generated code, docs and manifests (needs helm)
	go generate ./...
	hack/render-manifests.sh

docs-output: export UPDATE_DOCS := 1
docs-output: ## Refresh the commands' output that the docs show (needs helm, and what the lab needs)
	$(END_TO_END) -tags helm -run '^Test(TheGuides|ChartShadow|Story)' ./internal/cli ./test/deploy ./test/demo
	$(MAKE) test-lab CLOUD=aws RUN=TestTheGuides

check-generated: ## Fail if a generated file or a go.mod is out of date (needs helm)
	hack/check-generated.sh
	$(call in-each,$(MODULES) test/cluster/controlplane,go mod tidy -diff)

tools: ## Install the programs that some targets need into the user's cache
	hack/install-tools.sh '$(TOOLS)'
