# A thin front for CMake. `make` builds, `make demo` shows, `make test` checks, `make bench` times.
BUILD ?= build
JOBS ?= $(shell nproc)
CTEST = ctest --output-on-failure --no-tests=error -j $(JOBS)
APT = $(if $(filter 0,$(shell id -u)),,sudo) env DEBIAN_FRONTEND=noninteractive apt-get -qq
C_FILES = $(shell find protocol daemon client plugins tests bench examples \
	-name '*.[ch]' -o -name '*.cu' -o -name '*.cuh')
# make's own flags would hand ninja and pip a job server that they cannot reach.
unexport MAKEFLAGS

.PHONY: all deps configure developer demo test check lint test-c test-asan test-tsan soak fuzz bench \
	bench-c install clean
.NOTPARALLEL:

all: configure
	cmake --build $(BUILD) --target ophost_product

# Elsewhere than on Debian and its kin, install the like of debian-packages.txt by hand.
deps:
	@command -v dpkg-query >/dev/null || exit 0; \
	missing=; \
	for package in $$(grep -v '^#' debian-packages.txt); do \
	    dpkg-query -W -f '$${Status}' $$package 2>/dev/null | grep -q 'ok installed' || \
	        missing="$$missing $$package"; \
	done; \
	[ -n "$$missing" ] || exit 0; \
	echo "Installing$$missing"; \
	$(APT) update && $(APT) install --yes --no-install-recommends $$missing

configure: deps
	@cmake -S . -B $(BUILD) -G Ninja -DOPHOST_DEVELOPER=ON --log-level=WARNING \
	    -DOPHOST_ONNXRUNTIME='$(OPHOST_ONNXRUNTIME)'

developer: configure
	cmake --build $(BUILD)

demo: all
	cmake --build $(BUILD) --target ophost-demo
	$(BUILD)/examples/ophost-demo

test: test-c test-python

# What takes a build of its own, or reads every file.
check: lint lint-python test-install test-asan test-tsan fuzz

lint: nvcc configure
	clang-format --dry-run -Werror $(C_FILES)
	sed -n 's/^ *"file": "\(.*\)",\?$$/\1/p' $(BUILD)/compile_commands.json | sort -u | \
	    xargs -d '\n' -n 8 -P $(JOBS) clang-tidy --quiet -p $(BUILD)

# Unpacked and not installed, since the package would also start a Prometheus server.
export PROMTOOL = $(abspath $(BUILD))/prometheus/usr/bin/promtool
$(PROMTOOL): | deps
	mkdir -p $(BUILD)/prometheus
	cd $(BUILD)/prometheus && { apt-get -qq download prometheus || \
	    { $(APT) update && apt-get -qq download prometheus; }; } && \
	    dpkg-deb --extract prometheus_*.deb . && rm prometheus_*.deb && touch $@

test-c test-asan: $(PROMTOOL)

test-c: nvcc developer
	$(CTEST) --test-dir $(BUILD)

test-asan: SANITIZE = address,undefined
test-tsan: SANITIZE = thread
test-tsan: CTEST += -L threads
test-asan test-tsan: test-%: deps nvcc
	cmake -S . -B $(BUILD)/$* -G Ninja -DOPHOST_DEVELOPER=ON -DOPHOST_SANITIZE=$(SANITIZE) \
	    --log-level=WARNING
	cmake --build $(BUILD)/$*
	$(CTEST) --test-dir $(BUILD)/$*

# `make test` runs the soak for 10 seconds.
SOAK_SECONDS ?= 300
soak: developer
	OPHOST_SOAK_SECONDS=$(SOAK_SECONDS) CK_TIMEOUT_MULTIPLIER=$$(($(SOAK_SECONDS) / 120 + 2)) \
	    $(BUILD)/tests/test_soak

FUZZ_SECONDS ?= 10
fuzz: deps
	cmake -S . -B $(BUILD)/fuzz -G Ninja -DOPHOST_DEVELOPER=ON -DCMAKE_C_COMPILER=clang \
	    -DOPHOST_SANITIZE=address,undefined,fuzzer-no-link -DOPHOST_FUZZ_SECONDS=$(FUZZ_SECONDS) \
	    --log-level=WARNING
	cmake --build $(BUILD)/fuzz --target fuzzers
	$(CTEST) --test-dir $(BUILD)/fuzz -L fuzz

bench: bench-c bench-python

bench-c bench-python: $(BUILD)/bench/spin-floor

$(BUILD)/bench/spin-floor: all
	cmake --build $(BUILD) --target spin-floor ophost-bench gateway-bench

bench-c:
	$(BUILD)/bench/ophost-bench
	$(BUILD)/bench/gateway-bench

# make install PREFIX=/opt/ophost
PREFIX ?= /usr/local
install: all
	cmake --install $(BUILD) --prefix $(PREFIX)

clean:
	rm -rf $(BUILD) $(DIST)

include python.mk
include bench/triton.mk
include gpu.mk
include onnxruntime.mk
