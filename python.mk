# Rules for the Python package and the Debian package. The Makefile includes this file, and its
# `deps` target installs the Debian packages that they need.
BUILD ?= build
PYTHON ?= python3
VENV ?= $(BUILD)/venv
DIST ?= dist
PYTEST = $(VENV)/bin/pytest --numprocesses $(JOBS) --maxprocesses 4 --dist loadfile $(PYTEST_FLAGS)
SPIN_FLOOR ?= $(BUILD)/bench/spin-floor

.PHONY: wheel deb install-python lint-python test-python test-install test-frameworks bench-python

$(VENV)/pyvenv.cfg: | deps
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed/%: %/requirements.txt $(VENV)/pyvenv.cfg
	$(VENV)/bin/pip install --quiet -r $<
	mkdir -p $(@D) && touch $@

# One pip at a time, also under -j.
$(VENV)/installed/tests/python $(VENV)/installed/bench/python: | $(VENV)/installed/client/python
$(VENV)/installed/tests/frameworks: | $(VENV)/installed/tests/python

# The sdist, and a wheel that holds the libraries which its programs need.
wheel: $(VENV)/installed/client/python
	rm -rf $(BUILD)/plain-wheel $(DIST)/ophost-*.whl $(DIST)/ophost-*.tar.gz
	$(VENV)/bin/pyproject-build --no-isolation --sdist --outdir $(DIST)
	$(VENV)/bin/pyproject-build --no-isolation --wheel --outdir $(BUILD)/plain-wheel \
	    -C build-dir=$(BUILD)/wheel $(WHEEL_FLAGS)
	PATH="$(abspath $(VENV))/bin:$$PATH" auditwheel repair --wheel-dir $(DIST) \
	    $(BUILD)/plain-wheel/*.whl

deb: | deps
	rm -f $(DIST)/ophost_*.deb
	cmake -S . -B $(BUILD)/deb -G Ninja -DCMAKE_INSTALL_PREFIX=/usr
	cmake --build $(BUILD)/deb
	cd $(BUILD)/deb && rm -f ophost_*.deb && cpack
	mkdir -p $(DIST) && cp $(BUILD)/deb/ophost_*.deb $(DIST)

# Tests and benchmarks use the wheel, as users do.
install-python: wheel
	$(VENV)/bin/pip install --quiet --force-reinstall --no-deps $(DIST)/ophost-*.whl

lint-python test-python: WHEEL_FLAGS = -C cmake.define.CMAKE_COMPILE_WARNING_AS_ERROR=ON
lint-python: wheel $(VENV)/installed/tests/python
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	clang-format --dry-run -Werror client/python/native/*.[ch] bench/python/*.c tests/python/*/*.c
	clang-tidy --quiet -p $(BUILD)/wheel client/python/native/*.c

test-python: nvcc install-python $(VENV)/installed/tests/python configure
	cmake --build $(BUILD) --target cuda_standin
	OPHOST_TEST_STANDIN=$(abspath $(BUILD))/tests/cuda-standin $(PYTEST) tests/python

test-install: install-python $(VENV)/installed/tests/python deb
	OPHOST_TEST_DIST=$(abspath $(DIST)) OPHOST_TEST_BUILD=$(abspath $(BUILD))/deb \
	    $(PYTEST) tests/install

test-frameworks: install-python $(VENV)/installed/tests/frameworks
	$(PYTEST) tests/frameworks

# Those two variables choose slower kernels in NumPy's OpenBLAS.
bench-python: install-python $(VENV)/installed/bench/python
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE \
	    $(VENV)/bin/python bench/python/run.py --spin-floor $(SPIN_FLOOR) $(BENCH_FLAGS)
