GPU_COMPARISONS := $(addprefix $(BUILD)/tests/gpu/,cases.o compare.o stages.o)
$(BUILD)/suites/cuda: $(GPU_COMPARISONS)
