# The commands that people type. CMake does the building; docs/building.md explains each target.
PYTHON ?= python3
BUILD ?= build
OPTIONS ?=
CLANG ?= clang
BROWSERS ?= chromium firefox
ENV := $(CURDIR)/.deps/env
export PATH := $(PATH):$(ENV)/bin
CMAKE := $(ENV)/bin/cmake

.PHONY: all deps configure test test-clients sanitize validate validate-shaders baseline fuzz lint format record-api demo dist wheel clean
.PHONY: web web-demo test-web
.PHONY: test-vendors test-windows test-arm test-drivers wheels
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

# Other people's packages through the plugin, and the plugin's own tests on the newer ONNX Runtime that they use.
test-clients: all
	@$(PYTHON) scripts/setup_clients.py
	@$(BUILD)/python scripts/run_tests.py --build $(BUILD) tests/clients/check_clients.py

# Other GPUs and systems; see docs/platforms.md. QUICK=1 keeps the first two to what CI has time for.
PORTS = PYTHONPATH=scripts $(ENV)/bin/python -m ports
test-vendors: configure
	@$(CMAKE) --build $(BUILD) --target wgnn
	@$(PORTS).vendors --build $(BUILD) $(if $(QUICK),--quick)

test-windows: deps
	@$(PORTS).windows $(if $(QUICK),--quick)

test-arm: deps
	@$(PORTS).arm

test-drivers: all
	@$(PORTS).drivers --build $(BUILD) $(addprefix --driver=,$(DRIVERS)) $(TESTS)

wheels: deps
	@$(PORTS).wheels $(SYSTEMS)

# The tests that build or install other copies of the library have nothing to add under the next four.
CHECKED = $(or $(TESTS),$(filter-out tests/clients tests/packaging tests/__pycache__,$(patsubst %/,%,$(wildcard tests/*/))))

# What a driver keeps in its own variables would look leaked once the loader had unloaded it.
sanitize:
	@$(MAKE) --no-print-directory BUILD=build/sanitize OPTIONS="-DWGNN_SANITIZE=ON $(OPTIONS)"
	@VK_LOADER_DISABLE_DYNAMIC_LIBRARY_UNLOADING=1 \
	    LSAN_OPTIONS='suppressions="$(CURDIR)/scripts/leaks.supp":print_suppressions=0' \
	    $(ENV)/bin/python scripts/run_tests.py --build build/sanitize $(CHECKED)

# A report from the layer stops the process, and so fails the test.
VALIDATED = WGNN_TEST_BACKENDS=vulkan VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation \
    VK_KHRONOS_VALIDATION_DEBUG_ACTION=VK_DBG_LAYER_ACTION_LOG_MSG,VK_DBG_LAYER_ACTION_BREAK
validate: all
	@$(VALIDATED) VK_KHRONOS_VALIDATION_VALIDATE_SYNC=true VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC=true \
	    $(BUILD)/python scripts/run_tests.py --build $(BUILD) $(CHECKED)

validate-shaders: all
	@$(VALIDATED) VK_KHRONOS_VALIDATION_GPUAV_ENABLE=true VK_KHRONOS_VALIDATION_VALIDATE_CORE=false \
	    VK_KHRONOS_VALIDATION_REPORT_FLAGS=error $(BUILD)/python scripts/run_tests.py --build $(BUILD) $(CHECKED)

baseline: all
	@WGNN_BASELINE=1 $(BUILD)/python scripts/run_tests.py --build $(BUILD) $(CHECKED)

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
	@$(BUILD)/python scripts/record_api.py --build $(BUILD) $(if $(BREAK),--break)

demo: all
	@$(BUILD)/python scripts/demo.py --build $(BUILD)

dist: configure
	@$(CMAKE) --build $(BUILD) --target wgnn wgnn_cli
	@$(BUILD)/python scripts/make_dist.py --build $(BUILD)

wheel: configure
	@$(CMAKE) --build $(BUILD) --target wgnn wgnn_cli
	@WGNN_BUILD="$(abspath $(BUILD))" "$(ENV)/bin/python" -m pip wheel --no-deps --wheel-dir $(BUILD)/wheel .

web: deps
	@"$(ENV)/bin/python" scripts/build_web.py --build $(BUILD)

web-demo: web
	@"$(ENV)/bin/python" scripts/web_demo.py --build $(BUILD) $(if $(PORT),--port $(PORT))

test-web: web configure
	@$(CMAKE) --build $(BUILD) --target wgnn wgnn_cli
	@WGNN_BROWSERS="$(BROWSERS)" $(BUILD)/python scripts/run_tests.py --build $(BUILD) --jobs 1 $(or $(TESTS),tests/web)

clean:
	rm -rf $(BUILD)
