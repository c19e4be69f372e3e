# Each target first installs what it lacks, and says so. See scripts/install.

export PATH := $(CURDIR)/.tools/node/bin:$(CURDIR)/.tools/linters/bin:$(CURDIR)/.tools/fuzzer/bin:$(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH)

VENV := tests/python/.venv/bin

.PHONY: demo build optimised dist test test-backends test-deb lint fuzz bench bench-backends hot-code picture soak soak-serve mutants rust c++ profdata node python clients nginx bubblewrap peers packaging valgrind

demo: rust
	cargo run --locked -- demo

build: rust
	cargo build --locked --release

# The same programs, with a `reeve` that takes up to a fifth less CPU and over twice as long to build.
optimised: rust profdata nginx
	scripts/optimise

dist: optimised packaging
	scripts/dist release

test: rust c++ node python clients nginx
	cargo test --locked --workspace --no-fail-fast -- --skip backends::

# The sandbox on each real engine. The engines have no network, so the tests are built first.
test-backends: rust c++ clients
	cargo test --locked --workspace --no-run
	scripts/backends cargo test --frozen --workspace --test e2e backends::

# Packs the programs that the tests have built, which saves a release build.
test-deb: rust c++ packaging
	cargo test --locked --workspace --no-run
	scripts/try-install dev deb

lint: rust c++ node python
	@scripts/install rust-linters
	@scripts/install linters
	cargo deny --locked --workspace check --hide-inclusion-graph bans licenses sources
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cd tests/node && npm run --silent lint
	$(VENV)/ruff check --no-cache tests/python
	$(VENV)/ruff format --no-cache --check tests/python
	$(VENV)/mypy --strict --cache-dir $(VENV)/../mypy tests/python/*.py
	$(VENV)/shellcheck scripts/* .ci/run deploy/debian/p*
	$(VENV)/shellcheck --shell sh src/agents/homes/*
	actionlint -shellcheck $(VENV)/shellcheck .github/workflows/*

# Five minutes for each target, unless told otherwise: try `make fuzz FUZZ_TARGETS=sse FUZZ_SECONDS=30`.
fuzz: rust c++
	@scripts/install fuzzer
	scripts/fuzz $(FUZZ_TARGETS)

# BENCH_FLAGS goes to the benchmark: try `make bench BENCH_FLAGS=--help`.
bench: optimised bubblewrap peers
	$(or $(CARGO_TARGET_DIR),target)/release/reeve-bench $(BENCH_FLAGS)
	$(if $(BENCH_FLAGS),,@$(MAKE) --no-print-directory bench-backends)

# One engine at a time, so that none runs beside another's measurement.
bench-backends: optimised
	for backend in docker podman microvm kubernetes; do \
	  REEVE_BACKENDS=$$backend scripts/backends $(or $(CARGO_TARGET_DIR),target)/release/reeve-bench backends || exit; \
	done

# Lists anew the functions that the linker keeps together.
hot-code: rust clients valgrind
	cargo build --locked --release --workspace --exclude reeve-fuzz
	scripts/hot-code > src/hot.ld.new && mv src/hot.ld.new src/hot.ld

# The README's picture, taken of the demo.
picture: rust
	cargo build --locked --workspace --exclude reeve-fuzz
	cd $(or $(CARGO_TARGET_DIR),target)/debug && ./reeve-picture 128x31 wait:PROPOSAL press:w -- ./reeve demo > tui.svg && \
		mv tui.svg $(CURDIR)/docs/tui.svg

# Fails unless memory, descriptors and children end where they began. It takes BENCH_FLAGS too.
soak-serve: rust
	cargo build --locked --release --workspace --exclude reeve-fuzz
	$(or $(CARGO_TARGET_DIR),target)/release/reeve-bench soak $(BENCH_FLAGS)

# The differential test on 112,000 pairs of policies: 7,000 in each of its 16 domains.
soak: rust
	REEVE_PAIRS=7000 cargo test --locked --release --package reeve-prover --test differential -- --nocapture

# MUTANTS_FLAGS goes to cargo-mutants. A mutant can allocate without end, so each process gets 8 GiB.
mutants: rust
	@scripts/install mutants
	ulimit -v 8388608 && CARGO_PROFILE_DEV_DEBUG=false PROPTEST_CASES=8 PROPTEST_MAX_SHRINK_ITERS=0 \
		.tools/mutants/bin/cargo-mutants mutants --package reeve-policies $(MUTANTS_FLAGS)

rust c++ profdata python clients nginx bubblewrap peers packaging valgrind:
	@scripts/install $@

# Compiling the TypeScript clients also checks their types.
node:
	@scripts/install node
	cd tests/node && npm run --silent build
