# The commands that people type. CMake does the building; docs/building.md explains each target.
PYTHON ?= python3
BUILD ?= build
OPTIONS ?=
CLANG ?= clang
ENV := $(CURDIR)/.deps/env
export PATH := $(PATH):$(ENV)/bin
CMAKE := $(ENV)/bin/cmake

.PHONY: all deps configure test sanitize fuzz lint format record-api demo dist wheel clean
.NOTPARALLEL:

all: configure
	@$(CMAKE) --build $(BUILD) $(if $(TARGETS),--target $(TARGETS))

deps:
	@$(PYTHON) scripts/setup_deps.py

configure: deps
	@if [ ! -f $(BUILD)/build.ninja ] || [ -n "$(OPTIONS)" ]; then \
	    $(CMAKE) -S . -B $(BUILD) -G Ninja --log-level=WARNING -DCMAKE_MAKE_PROGRAM="$(ENV)/bin/ninja" \
	        -DCMAKE_PREFIX_PATH="$(ENV)" -DWGNN_PYTHON="$(ENV)/bin/python" -DWGNN_TESTS=ON $(OPTIONS); fi

test: all
	@$(BUILD)/python scripts/run_tests.py --build $(BUILD) $(TESTS)

sanitize:
	@$(MAKE) --no-print-directory BUILD=build/sanitize OPTIONS=-DWGNN_SANITIZE=ON
	@LSAN_OPTIONS='suppressions="$(CURDIR)/scripts/leaks.supp":print_suppressions=0' \
	    build/sanitize/python scripts/run_tests.py --build build/sanitize $(or $(TESTS),tests/c)

fuzz:
	@$(PYTHON) scripts/fuzz.py --check-compiler "$(CLANG)"
	@$(MAKE) --no-print-directory TARGETS=wgnn
	@$(MAKE) --no-print-directory BUILD=build/fuzz TARGETS=fuzzers \
	    OPTIONS="-DCMAKE_C_COMPILER=$(CLANG) -DWGNN_SANITIZE=ON -DWGNN_FUZZ=ON $(OPTIONS)"
	@$(BUILD)/python scripts/fuzz.py $(if $(FUZZ_SECONDS),--seconds $(FUZZ_SECONDS)) $(FUZZERS)

lint: configure
	@$(BUILD)/python scripts/lint.py --build $(BUILD) $(FILES)

format: configure
	@$(BUILD)/python scripts/lint.py --build $(BUILD) --fix $(FILES)

record-api: configure
	@$(CMAKE) --build $(BUILD) --target wgnn wgnn_cli
	@$(BUILD)/python scripts/record_api.py --build $(BUILD)

demo: all
	@$(BUILD)/python scripts/demo.py --build $(BUILD)

dist: configure
	@$(CMAKE) --build $(BUILD) --target wgnn wgnn_cli
	@$(BUILD)/python scripts/make_dist.py --build $(BUILD)

wheel: configure
	@$(CMAKE) --build $(BUILD) --target wgnn wgnn_cli
	@WGNN_BUILD="$(abspath $(BUILD))" "$(ENV)/bin/python" -m pip wheel --no-deps --wheel-dir $(BUILD)/wheel .

clean:
	rm -rf $(BUILD)
