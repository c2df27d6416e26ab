# Unrolled, the kernel templates are large. Tracking their variables would double the time that
# they take to compile, and a sanitizer's checks would multiply it.

KERNEL_CFLAGS = $(if $(filter -g,$(CFLAGS)),-g1) $(if $(SANITIZE),-DUNROLLED=)

$(BUILD)/engine/cpu/kernels/%.o: ALL_CFLAGS += $(KERNEL_CFLAGS)
