# Every target does its own set-up; Python 3.10 or later and Rust are all that most need.

# Targets that are independent run side by side.
MAKEFLAGS += -j
PYTHON ?= python3
FUZZ_SECONDS ?= 300
BIN := .venv/bin
TORCH := .venv/torch
SKIPPED := .venv/skipped
NTT := --manifest-path benchmarks/ntt/Cargo.toml
TFHE_RS := --manifest-path benchmarks/tfhe-rs/Cargo.toml
BINDGEN := --manifest-path js/bindgen/Cargo.toml
WASM := wasm32-unknown-unknown
FOR_BROWSERS := -p tenfold-wasm --profile wasm --target $(WASM) --target-dir target
# Compiling every dependency's bytecode would take longer than installing it.
DEVELOP := PIP_COMPILE=false VIRTUAL_ENV="$(CURDIR)/.venv" $(BIN)/maturin develop --release \
	--features insecure-test-ring
TESTED := --workspace --exclude tenfold-python --exclude tenfold-fuzz
# Directories are listed too, so that deleting a file also causes a rebuild.
RUST_SOURCES := Cargo.toml Cargo.lock $(shell find crates)
JS_SOURCES := $(shell find js/src js/page) js/build.js $(wildcard js/tsconfig*.json)
# onnxruntime, the reference of tests and benchmarks, would otherwise report to Microsoft.
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo js messages test test-browser lint-js test-rust test-python test-compiler test-c test-torch lint lint-rust lint-wasm lint-python docs bench fuzz check-packages check-versions check-neon

demo: .venv/.built
	$(BIN)/tenfold demo

# Builds the package in js/, and the page of `tenfold serve`. Needs Node 20.16 or later.
js: js/dist/types/index.d.ts

# Python's tests take longer, so Rust's are `nice` to them.
test: test-python test-compiler test-rust test-c
	@echo; echo "The tests passed. These were skipped:"
	@cat $(SKIPPED)-python $(SKIPPED)-compiler $(SKIPPED)-c | grep . || echo "  none"
lint: lint-python lint-rust docs

test-rust:
	nice cargo test $(TESTED)

test-python: .venv/.built .venv/.dev
	$(BIN)/pytest --ignore=tests/browser --ignore=tests/c --ignore=tests/compiler --list-skips=$(SKIPPED)-python

test-compiler: .venv/.built .venv/.dev
	$(BIN)/pytest -p no:cacheprovider tests/compiler --list-skips=$(SKIPPED)-compiler

# Needs CMake and a C++ compiler. It takes the library that the Rust tests built: any other choice
# of packages or targets changes the dependencies' features, and compiles every crate again.
test-c: test-rust .venv/.built .venv/.dev
	cargo build $(TESTED) --lib --tests
	TENFOLD_LIBRARY="$(CURDIR)/target/debug/libtenfold.$(if $(filter Darwin,$(shell uname)),dylib,so)" \
		$(BIN)/pytest tests/c --list-skips=$(SKIPPED)-c

# Needs micromamba. PyPI's PyTorch brings gigabytes of CUDA, and conda-forge's CPU build does not.
test-torch: .venv/.built .venv/.dev .venv/.torch
	$(TORCH)/bin/python -m pytest --no-skips -p no:cacheprovider -k torch tests/test_manual.py \
		tests/compiler/frontends/test_torch_*.py tests/federated/test_federated.py

# Needs `chromium-headless-shell` or `chromium` on the path, or one named by TENFOLD_CHROMIUM.
test-browser: js .venv/.built .venv/.dev
	$(BIN)/pytest --no-skips -p no:cacheprovider tests/browser

# As a wrapper, clippy takes the dependencies as they were built, and so compiles one crate only.
lint-js: js/generated/tenfold.js js/node_modules/.installed
	RUSTC_WRAPPER=clippy-driver cargo rustc $(FOR_BROWSERS) --crate-type lib -- -D warnings
	cd js && npm run --silent lint
	cargo fmt $(BINDGEN) --check

lint-rust:
	cargo fmt --all --check
	.ci/check-release-features
	cargo fmt $(NTT) --check
	cargo fmt $(TFHE_RS) --check
	nice cargo clippy --workspace --all-targets --features tenfold-python/insecure-test-ring -- -D warnings
	nice cargo clippy $(NTT) --target-dir target --all-targets -- -D warnings
	nice cargo clippy $(TFHE_RS) -- -D warnings

# Also lints what the other crates compile only for a browser.
# Needs `rustup target add wasm32-unknown-unknown`.
lint-wasm:
	nice cargo clippy -p tenfold-wasm --target $(WASM) -- -D warnings

lint-python: .venv/.built .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# Writes the manual to site/, and fails on a broken link or anchor.
docs: .venv/.dev
	$(BIN)/mkdocs build --strict

bench: js .venv/.built .venv/.dev .venv/.torch
	cargo run --release $(NTT)
	$(BIN)/python benchmarks/primitives.py
	$(BIN)/python benchmarks/mnist.py
	$(BIN)/python benchmarks/arrays.py
	$(BIN)/python benchmarks/tensors.py --ten-times
	$(BIN)/python benchmarks/throughput.py
	$(BIN)/python benchmarks/models.py
	$(BIN)/python benchmarks/compiling.py
	$(BIN)/python benchmarks/accuracy.py
	$(BIN)/python benchmarks/bootstrap.py
	$(TORCH)/bin/python benchmarks/text_models.py
	$(BIN)/python benchmarks/tables.py
	$(BIN)/python benchmarks/trees.py
	$(BIN)/python benchmarks/service.py
	$(BIN)/python benchmarks/browser.py
	$(BIN)/python benchmarks/tenseal_layer.py
	$(BIN)/python benchmarks/federated.py
	$(BIN)/python benchmarks/pooled_statistics.py
	$(BIN)/python benchmarks/search.py
	$(BIN)/python benchmarks/table_queries.py
	$(BIN)/python benchmarks/cluster.py
	$(BIN)/python benchmarks/published_caching.py
	$(BIN)/python benchmarks/published_fedavg.py
	cargo build --release $(TFHE_RS) --features peer
	$(BIN)/python benchmarks/integers.py
	cargo run --release -p tenfold-integer --example adders
	$(BIN)/python benchmarks/speed_chart.py

# Writes the Rust code of the messages in proto/. A test fails while that is out of date.
messages:
	cargo run -p tenfold-base --example generate --features generate

# Needs cargo-fuzz and nightly Rust.
fuzz: .venv/.built .venv/.dev
	$(BIN)/python fuzz/stored.py --seconds $(FUZZ_SECONDS)
	$(BIN)/python fuzz/seeds.py
	for target in $$(cargo fuzz list); do \
		cargo +nightly fuzz run --features engine $$target -- -max_total_time=$(FUZZ_SECONDS) -malloc_limit_mb=256 || exit; \
	done

# Runs the kernels' tests as 64-bit Arm. Needs `rustup target add aarch64-unknown-linux-gnu`, and
# Debian's qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross.
NEON := --release --target aarch64-unknown-linux-gnu
check-neon: export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER = aarch64-linux-gnu-gcc
check-neon: export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER = qemu-aarch64 -L /usr/aarch64-linux-gnu
check-neon: export TENFOLD_SIMD = neon
check-neon:
	cargo clippy $(NEON) -p tenfold-ring -p tenfold-tfhe -- -D warnings
	cargo test $(NEON) -p tenfold-ring -p tenfold-rlwe
	cargo test $(NEON) -p tenfold-tfhe --lib kernels

check-packages: $(BIN)/maturin
	.ci/check-packages

# Needs uv, nginx and each supported Python. The script lists its variables.
check-versions: $(BIN)/maturin
	.ci/check-versions

$(BIN)/maturin:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "maturin>=1.9,<2"

.venv/.built: pyproject.toml $(RUST_SOURCES) | $(BIN)/maturin
	$(DEVELOP)
	touch $@

.venv/.dev: pyproject.toml | .venv/.built
	$(DEVELOP) --extras dev
	touch $@

js/node_modules/.installed: js/package.json js/package-lock.json
	cd js && npm ci --ignore-scripts
	touch $@

js/generated/tenfold.js: $(RUST_SOURCES) js/bindgen/Cargo.lock js/bindgen/src/main.rs
	test -d "$$(rustc --print target-libdir --target $(WASM))" || rustup target add $(WASM)
	cargo build $(FOR_BROWSERS)
	cargo run --locked $(BINDGEN) -- target/$(WASM)/wasm/tenfold_wasm.wasm js/generated

js/dist/types/index.d.ts: js/generated/tenfold.js js/node_modules/.installed $(JS_SOURCES)
	cd js && npm run --silent build

# PyTorch needs conda-forge's C++ library, and so its Python. That finds all else in .venv.
SITE := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
$(TORCH)/bin/python: | $(BIN)/maturin
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(TORCH)" --no-pyc --override-channels \
		--channel conda-forge pytorch-cpu timm pip \
		python=$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_python_version())')

# transformers may need an older tokenizers than .venv has, and pip would remove that one if it saw it.
TORCH_PTH = "$$($(TORCH)/bin/python $(SITE))/venv.pth"
.venv/.torch: | $(TORCH)/bin/python .venv/.dev
	rm -f $(TORCH_PTH)
	$(TORCH)/bin/python -m pip install --quiet --no-compile transformers
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE))')" >$(TORCH_PTH)
	$(TORCH)/bin/python -m pip install --quiet --no-compile onnxscript
	touch $@
