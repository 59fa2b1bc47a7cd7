# The venv of NVIDIA Triton, for `make bench-python`. The Makefile includes this after python.mk.
TRITON_VENV ?= $(BUILD)/triton-venv

# Where its wheel does not install, the other parts still run, and its own says that it cannot.
$(TRITON_VENV)/installed: bench/triton/requirements.txt | deps
	$(PYTHON) -m venv $(TRITON_VENV)
	-$(TRITON_VENV)/bin/pip install --quiet -r $< && touch $@

bench-python: export OPHOST_TRITON_VENV = $(abspath $(TRITON_VENV))
bench-python: $(TRITON_VENV)/installed
