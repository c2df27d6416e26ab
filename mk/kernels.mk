# `make check-kernels` checks the kernels of every instruction set that this processor has.
# `make check-other-kernels` checks the rest: AVX-512 over SIMDe, and NEON under qemu.
# `make bench-types` times the decoding kernel of each weight type, at the level of $HEARTH_CPU.

# Unrolled, the kernel templates are large. Tracking their variables would double the time that
# they take to compile, and a sanitizer's checks would multiply it.
$(BUILD)/engine/cpu/kernels/%.o: ALL_CFLAGS += $(if $(filter -g,$(CFLAGS)),-g1) \
	$(if $(SANITIZE),-DKERNELS_ROLLED)

# The plain loops between kernels have lengths that GCC's -O2 would not vectorise for.
$(patsubst %.c,$(BUILD)/%.o,$(wildcard engine/cpu/*.c)): ALL_CFLAGS += -ftree-vectorize

KERNEL_CHECKS := $(wildcard tests/kernels/*.c)
CPU_KERNEL_SOURCES := engine/cpu/kernels.c $(wildcard engine/cpu/kernels/*.c) engine/model/weights.c \
	engine/model/random_row.c engine/base/error.c
KERNEL_HEADERS := $(wildcard engine/cpu/kernels.h engine/cpu/kernels/*.h engine/model/*.h \
	tests/kernels/*.h)
ARM_CC ?= aarch64-linux-gnu-gcc

.PHONY: check-kernels check-other-kernels bench-types
check: check-kernels
check-slow: check-other-kernels

check-kernels: $(BUILD)/kernels/native
	$<

check-other-kernels: $(BUILD)/kernels/emulated $(BUILD)/kernels/arm64
	$(BUILD)/kernels/emulated
	qemu-aarch64 -cpu max $(BUILD)/kernels/arm64

bench-types: $(BUILD)/kernels/types
	$<

$(BUILD)/kernels/types: $(patsubst %.c,$(BUILD)/%.o,tests/bench/types.c $(CPU_KERNEL_SOURCES))
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ -lm

$(BUILD)/kernels/emulated: $(BUILD)/kernels/avx512.o
$(BUILD)/kernels/native $(BUILD)/kernels/emulated: \
		$(patsubst %.c,$(BUILD)/%.o,$(KERNEL_CHECKS) $(CPU_KERNEL_SOURCES))
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ -lm

$(BUILD)/kernels/avx512.o: engine/cpu/kernels/avx512.c $(KERNEL_HEADERS)
	@mkdir -p $(@D)
	$(CC) -isystem tests/kernels/emulated -I. -D_GNU_SOURCE -DKERNELS_ROLLED -std=c11 -O1 -Wno-psabi \
		-c -o $@ $<

$(BUILD)/kernels/arm64: $(KERNEL_CHECKS) $(CPU_KERNEL_SOURCES) $(KERNEL_HEADERS)
	@mkdir -p $(@D)
	$(ARM_CC) -I. -D_GNU_SOURCE -std=c11 -O2 $(WARNINGS) -static -o $@ $(filter %.c,$^) -lm
