# Rules for CUDA: nvcc for the tests, and the kit that takes the tests and the benchmark to a GPU.
# The Makefile includes this file after python.mk.
.PHONY: nvcc gpu-kit test-gpu bench-gpu

# Where PATH has no nvcc, the checks install one. Once it is there, every target uses it.
ifeq ($(shell command -v nvcc),)
TOOLKIT = $(abspath $(BUILD))/cuda/nvidia/cu13
export PATH := $(TOOLKIT)/bin:$(PATH)
export LD_LIBRARY_PATH := $(TOOLKIT)/lib$(if $(LD_LIBRARY_PATH),:$(LD_LIBRARY_PATH))
nvcc: $(BUILD)/cuda/installed
endif

# The packages lack the names that nvcc and the linker look for.
$(BUILD)/cuda/installed: cuda-packages.txt | $(VENV)/pyvenv.cfg
	rm -rf $(@D)
	$(VENV)/bin/pip install --quiet --no-deps --only-binary :all: --target $(@D) -r $<
	ln -s lib $(TOOLKIT)/lib64
	cd $(TOOLKIT)/lib && for library in *.so.*; do ln -sf $$library $${library%.so.*}.so; done
	touch $@

KIT = $(BUILD)/gpu-kit

gpu-kit: deps nvcc
	tests/kit/pack.sh $(KIT)

# A kit that is there is used as it is, since the GPU's machine may be unable to build one.
test-gpu bench-gpu: %-gpu: $(if $(wildcard $(KIT)/run.sh),,gpu-kit)
	PYTHON=$(PYTHON) $(KIT)/run.sh $* $(if $(filter bench,$*),$(BENCH_FLAGS),$(GPU_TESTS))
