# Fetches ONNX Runtime's headers for the bridge, unless $OPHOST_ONNXRUNTIME names a prefix that has
# them. CMake reads that variable, and says so when it leaves the bridge out.
CONDA ?= $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name))))
ONNXRUNTIME_PACKAGE = onnxruntime-cpp=1.24.*=*cpu*

.PHONY: onnxruntime-headers
configure wheel deb test-asan test-tsan: onnxruntime-headers

ifeq ($(OPHOST_ONNXRUNTIME),)
export OPHOST_ONNXRUNTIME = $(abspath $(BUILD))/onnxruntime
onnxruntime-headers: $(if $(CONDA),$(BUILD)/onnxruntime/include)
endif

# A failure, as on a machine that is offline, costs only the bridge.
$(BUILD)/onnxruntime/include:
	rm -rf $(@D) && mkdir -p $(@D)
	-$(CONDA) create --quiet --yes --no-deps --override-channels --channel conda-forge \
	    --prefix $(abspath $(@D))/package '$(ONNXRUNTIME_PACKAGE)' && mv $(@D)/package/include $@
	rm -rf $(@D)/package
