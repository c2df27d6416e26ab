# `make emulator` builds a stand-in libcuda.so.1, which needs no CUDA toolkit. Any build with kernels
# runs on it through LD_LIBRARY_PATH, and so does build/emulator/hearth, which needs no nvcc.

EMULATOR := $(BUILD)/emulator/libcuda.so.1
STAND_IN_IMAGES := $(BUILD)/tests/emulator/images.o
EMULATOR_OBJECTS := $(filter-out $(STAND_IN_IMAGES) %/races.o, \
	$(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/emulator/*.c)))

.PHONY: emulator
emulator: $(EMULATOR)

EMULATOR_CFLAGS := -fPIC -fvisibility=hidden -fno-strict-aliasing
$(EMULATOR_OBJECTS): ALL_CFLAGS += $(EMULATOR_CFLAGS)

$(EMULATOR): $(EMULATOR_OBJECTS)
	@mkdir -p $(@D)
	@$(LINK) -shared -Wl,-soname,$(@F) -o $@ $^ -lm

$(BUILD)/emulator/hearth: $(BUILD)/app/main.o $(STAND_IN_IMAGES) $(BUILD)/libhearth.a | $(EMULATOR)
	@$(LINK) -o $@ $^ $(LIBRARY_LIBS)

$(BUILD)/suites/cuda: $(STAND_IN_IMAGES)
check-cuda: $(EMULATOR)
