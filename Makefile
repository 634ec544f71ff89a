# Berth has no C code, and the copy of it that runs inside a box must be a static program.
export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
GOLANGCI_LINT ?= $(or $(shell command -v golangci-lint),go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2)

# The crash tests need this tag, which compiles in the points at which they kill a server.
TAGS := -tags crashpoints

.PHONY: build test test-raced test-unraced lint linters other-systems bench soak bench-workflows fleet chaos simulate record dist install

build:
	go build -ldflags '-X github.com/berthworks/berth.version=$(VERSION)' -o bin/berth ./cmd/berth

# The compiler and the linker are faster if they collect less garbage. The tests themselves run as users' programs do.
TOOLS := GOGC=300
TEST := $(TOOLS) go test $(TAGS) -vet=off -timeout 14m -exec 'env -u GOGC'

# RACE=1 adds the race detector, which needs a C compiler, for the packages that match this.
RACED := .
RACED_TEST := CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 $(TEST) -race
# Its tests choose who leads a JetStream cluster, which a busy machine undoes. So it runs by itself.
ALONE := internal/logstore
OTHERS := go list ./... | grep -v '/$(ALONE)$$'

# Many tests mostly wait, so more run at once than there are cores.
test:
ifdef RACE
	@$(MAKE) --no-print-directory -k -j2 test-raced test-unraced
	if echo '/$(ALONE)' | grep -Eq '$(RACED)'; then $(RACED_TEST) ./$(ALONE); else $(TEST) ./$(ALONE); fi
else
	$(TEST) -p 4 $$($(OTHERS))
	$(TEST) ./$(ALONE)
endif

test-raced:
	$(RACED_TEST) -p 2 $$($(OTHERS) | grep -E '$(RACED)')

test-unraced:
	$(OTHERS) | grep -Ev '$(RACED)' | xargs -r env $(TEST) -p 3

.PHONY: fuzz limits
FUZZTIME ?= 30s

# Go fuzzes one target at a time. FUZZ= picks some by a pattern, such as manifest or FuzzFrames.
# Left alone, it spends up to a minute on shrinking each new input, and so hardly fuzzes from a large seed.
# At times Go reports the end of FUZZTIME as a failure, with no input, which is passed over.
fuzz:
	@grep -rEo --include='*_test.go' '^func Fuzz\w+' . | grep -E -e '$(or $(FUZZ),.)' | sort | while IFS=': ' read -r file _ name; do \
		echo "$$name in $$file"; \
		said=$$(go test $(TAGS) -vet=off -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x $(FUZZFLAGS) "$${file%/*}" </dev/null 2>&1) || \
			printf '%s\n' "$$said" | grep -qx '    context deadline exceeded' || { printf '%s\n' "$$said"; exit 1; }; \
		printf '%s\n' "$$said" | grep '^fuzz: elapsed' | tail -n 1; \
	done

limits:
	$(TEST) -count 1 -v -run '^TestStatedLimits$$' ./cmd/berth -all-limits

# This halves the time of builds that nobody runs. The test under wine has the same flags, and so shares one.
UNOPTIMISED := -gcflags='all=-N -l -dwarf=false'

lint: linters other-systems

linters:
	$(TOOLS) $(GOLANGCI_LINT) run ./...
	$(TOOLS) go vet $(TAGS) ./...

other-systems:
	$(TOOLS) GOOS=windows go build $(UNOPTIMISED) -ldflags='-s -w' ./...
	$(TOOLS) GOOS=darwin go build $(UNOPTIMISED) -ldflags='-s -w' ./...

bench: build
	go run ./fixtures/bench -berth bin/berth $(BENCH)

soak: build
	go run ./fixtures/bench -berth bin/berth -soak $(or $(SOAK),20m)

# This has a module of its own, so that berth does not depend on the engines that it is compared with.
bench-workflows:
	go build -C fixtures/bench-workflows -o ../../bin/bench-workflows .
	bin/bench-workflows -dir bin $(BENCH)

fleet: build
	go build -o bin/fleet-demo ./fixtures/fleet
	bin/fleet-demo -berth bin/berth -dir bin/fleet $(FLEET)

chaos:
	go build $(TAGS) -o bin/berth-chaos ./cmd/berth
	go build -o bin/chaos ./fixtures/fleet/chaos
	bin/chaos -berth bin/berth-chaos -dir bin $(CHAOS)

# Its checks are those of local, so it has none of its own.
.PHONY: contract-node-permission
contract-node-permission:
	LONG=1 $(TEST) -count=1 -run TestContract -skip TestContract/lifecycle/checks ./internal/workers/nodeperm

# This adds what is new to fixtures/promises, and a store of a new format to fixtures/stores. It fails on a broken promise.
record:
	RECORD=1 $(TEST) -count=1 -run '^TestPromisesOf' . ./internal/promise ./internal/api/natsapi ./internal/api/mcpapi ./internal/workers ./cmd/berth

# TARGETS=linux/amd64 spares the other systems' builds.
dist:
	go run ./internal/dist -version '$(VERSION)' -dir dist $(TARGETS)

SEEDS ?= 100000
FROM ?= 0
# SEED=n plays one seed again, and prints its trace.
simulate:
	cd internal/simulation && go test $(TAGS) -vet=off -timeout 0 -v -run TestSeeds $(if $(SEED),-seed $(SEED),-seeds $(SEEDS) -from $(FROM))

install: build
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 bin/berth '$(DESTDIR)$(PREFIX)/bin/berth'
