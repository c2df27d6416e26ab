# `make gpu-check` builds build/gpu-check, which needs nothing but glibc and an NVIDIA driver.
# The other targets are the slower tests on the emulator; `make check-cuda` has the quick ones.

gpu_objects = $(patsubst %,$(BUILD)/tests/gpu/%.o,$(1))
GPU_COMPARISONS := $(call gpu_objects,cases compare stages)
GPU_CHECK := $(call gpu_objects,main planted speed_hybrid speed_kernels speed_models) $(GPU_COMPARISONS) \
	$(BUILD)/tests/support/synthetic.o
GPU_CHECK_LIBS := -Wl,--gc-sections,--strip-debug -Wl,-Bstatic -lglpk -lamd -lcolamd \
	-lsuitesparseconfig -lgmp -lz -lltdl -ljansson -lcrypto -lutf8proc -lpcre2-8 -linih \
	-Wl,-Bdynamic -ldl -lm
ON_EMULATOR = LD_LIBRARY_PATH=$(abspath $(BUILD))/emulator CUDA_VISIBLE_DEVICES=0

GPU_SLOW_CHECKS := $(addprefix check-gpu-,check declarations families races waits split)

.PHONY: gpu-check $(GPU_SLOW_CHECKS)
check-slow: $(GPU_SLOW_CHECKS)

$(BUILD)/suites/cuda: $(GPU_COMPARISONS)

gpu-check: $(BUILD)/gpu-check
	$(if $(NVCC),,@echo "There is no nvcc, so $< has no kernels." >&2; exit 1)
	@echo "Run $<, here or on any machine with an NVIDIA driver."

$(BUILD)/gpu-check: $(GPU_CHECK) $(BUILD)/libhearth.a
	@$(LINK) -o $@ $^ $(GPU_CHECK_LIBS)

$(BUILD)/emulator/gpu-check: $(GPU_CHECK) $(STAND_IN_IMAGES) $(BUILD)/libhearth.a | $(EMULATOR)
	@$(LINK) -o $@ $^ $(GPU_CHECK_LIBS)

check-gpu-check: $(if $(NVCC),$(BUILD),$(BUILD)/emulator)/gpu-check $(EMULATOR)
	test $$(wc -c <$<) -lt 30000000
	! readelf -d $< | grep NEEDED | grep -Ev 'lib(c|m|dl|pthread|[a-z]*san)\.so|ld-linux'
	$(ON_EMULATOR) $<

check-gpu-declarations: $(if $(NVCC),$(KERNEL_BUILD)/host)
	$(if $(NVCC),$(NVCC_COMPILE) -ptx -o /dev/null tests/gpu/declarations.cu,@echo "$@: skipped")

$(BUILD)/emulator/families: $(call gpu_objects,families cases) $(BUILD)/tests/unit/cuda/rig.o \
		$(STAND_IN_IMAGES) $(BUILD)/libsupport.a $(BUILD)/libhearth.a | $(EMULATOR)
	@$(LINK) -o $@ $^ -lcriterion $(LIBRARY_LIBS)

check-gpu-families: $(BUILD)/emulator/families
	HEARTH_BUILD=$(abspath $(BUILD)) $< $(TEST_FLAGS)

# An emulator that watches for races. It takes ThreadSanitizer's hooks, but not its library.
RACES := $(BUILD)/races
RACES_COMPILE = $(CC) $(ALL_CPPFLAGS) $(filter-out $(SANITIZER_FLAGS),$(ALL_CFLAGS)) $(EMULATOR_CFLAGS)

$(RACES)/kernels.o: EMULATOR_CFLAGS += -DWATCH_RACES -fsanitize=thread -O1
$(RACES)/%.o: tests/emulator/%.c
	@mkdir -p $(@D)
	@$(RACES_COMPILE) -MMD -MP -c -o $@ $<

$(RACES)/emulator/libcuda.so.1: $(addprefix $(RACES)/,$(notdir $(EMULATOR_OBJECTS)) races.o)
	@mkdir -p $(@D)
	@$(CC) -shared -Wl,-soname,$(@F) -o $@ $^ -lm

$(RACES)/check: $(call gpu_objects,races) $(addprefix $(BUILD)/tests/unit/cuda/,agreement.o rig.o) \
		$(GPU_COMPARISONS) $(STAND_IN_IMAGES) $(BUILD)/libsupport.a $(BUILD)/libhearth.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ -lcriterion $(LIBRARY_LIBS)

check-gpu-races: $(RACES)/check $(RACES)/emulator/libcuda.so.1
	HEARTH_BUILD=$(abspath $(RACES)) $< $(TEST_FLAGS)

check-gpu-waits: $(BUILD)/suites/cuda $(EMULATOR)
	@HEARTH_BUILD=$(abspath $(BUILD)) python3 tests/gpu/remove_waits.py \
		'$(CC) -I. -D_GNU_SOURCE -w -c -o {object} {source}' \
		'$(LINK) -o {program} {object} $(addprefix $(BUILD)/tests/unit/cuda/,moves.o ordering.o rig.o) \
		$(GPU_COMPARISONS) $(STAND_IN_IMAGES) $(BUILD)/libsupport.a $(BUILD)/libhearth.a \
		-lcriterion $(LIBRARY_LIBS)'

check-gpu-split: $(BUILD)/hearth $(BUILD)/emulator/hearth
	$(RUN_COMMAND_TESTS) -p gpu_split.py -v
