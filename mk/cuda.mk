# The CUDA kernels, compiled for each generation of card that nvcc knows, and embedded.
# `NVCC=` builds without them, and CUDA_ARCHS="86 89" for some cards only.

KERNEL_BUILD := $(BUILD)/cuda/kernels
# Under sudo, PATH may lack the nvcc that built the program, which would then lose its kernels.
BUILT_WITH := $(if $(filter install,$(MAKECMDGOALS)),$(file <$(KERNEL_BUILD)/settings))
NVCC ?= $(firstword $(wildcard $(firstword $(BUILT_WITH))) $(shell command -v nvcc) \
	$(wildcard /usr/local/cuda/bin/nvcc) $(lastword $(sort $(wildcard /usr/local/cuda-*/bin/nvcc))))
NVCC := $(NVCC)
NVCCFLAGS ?=
KERNEL_SOURCES := $(wildcard cuda/kernels/* engine/model/*.h) engine/device/device.h

ifneq ($(NVCC),)
CUDA_TOOLKIT := $(shell $(NVCC) --version | awk -F '[ .,]+' '/release/ { print $$5 * 1000 + $$6 * 10 }')
# A cubin serves the later cards of its generation, so each needs only its first. The exceptions
# gain something: 61 has dp4a, and 75 and 86 schedule differently.
CUDA_ARCHS ?= $(shell $(NVCC) --list-gpu-code | sed -n 's/^sm_\([0-9]*\)$$/\1/p' | sort -n | \
	awk '$$1 >= 50 && (!seen[int($$1 / 10)]++ || /^(61|75|86)$$/)')
CUDA_ARCHS := $(CUDA_ARCHS)
CUBINS := $(CUDA_ARCHS:%=$(KERNEL_BUILD)/sm_%.cubin)
# For cards newer than nvcc, the driver compiles PTX.
KERNEL_IMAGES := $(CUBINS) $(KERNEL_BUILD)/sm_$(lastword $(CUDA_ARCHS)).ptx
endif

OBJECTS += $(KERNEL_BUILD)/images.o
NVCC_COMPILE = $(NVCC) -I. $$(cat $(KERNEL_BUILD)/host) $(NVCCFLAGS) -Wno-deprecated-gpu-targets

.PHONY: check-spills kernels-changed

# Rewritten only when it differs, so that installing nvcc, or another one, builds them again.
$(KERNEL_BUILD)/settings: kernels-changed
	@mkdir -p $(@D)
	@echo '$(NVCC) $(CUDA_TOOLKIT) $(NVCCFLAGS) $(CUDA_ARCHS)' | cmp -s - $@ || \
		echo '$(NVCC) $(CUDA_TOOLKIT) $(NVCCFLAGS) $(CUDA_ARCHS)' >$@

# nvcc refuses a host compiler newer than itself, as Debian 12's does Debian 12's gcc. It has only
# to preprocess here, so any that nvcc accepts will do.
$(KERNEL_BUILD)/host: $(KERNEL_BUILD)/settings
	@for flags in '' '-ccbin clang-14' '-ccbin clang' -allow-unsupported-compiler ''; do \
		echo "$$flags" >$@; \
		$(NVCC) $$flags $(NVCCFLAGS) -ptx -x cu -o /dev/null /dev/null 2>/dev/null && break; \
	done; true

$(KERNEL_BUILD)/sm_%.cubin: $(KERNEL_SOURCES) $(KERNEL_BUILD)/host
	@echo "  NVCC sm_$*"
	@$(NVCC_COMPILE) -cubin -arch=sm_$* -Xptxas -v -o $@ cuda/kernels/kernels.cu 2>$@.log || \
		{ cat $@.log >&2; echo 'To build without CUDA: make NVCC=' >&2; exit 1; }

$(KERNEL_BUILD)/sm_%.ptx: $(KERNEL_SOURCES) $(KERNEL_BUILD)/host
	@echo "  NVCC compute_$*"
	@$(NVCC_COMPILE) -ptx -arch=compute_$* -o $@ cuda/kernels/kernels.cu

$(KERNEL_BUILD)/images.c: cuda/embed.sh $(KERNEL_IMAGES) $(KERNEL_BUILD)/settings
	@sh cuda/embed.sh $(or $(CUDA_TOOLKIT),0) $(KERNEL_IMAGES) >$@

$(KERNEL_BUILD)/images.o: $(KERNEL_BUILD)/images.c cuda/images.h
	@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -c -o $@ $<

# No kernel may spill registers, or use a stack at all, on any card.
check-slow: check-spills
check-spills: $(CUBINS)
ifeq ($(NVCC),)
	@echo "check-spills: skipped, there is no nvcc"
else
	@awk '/Compiling entry function/ { kernel = $$7; card = $$9; kernels++ } \
		/stack frame/ && $$1 + $$5 + $$9 { print kernel " for " card ":" $$0; spills++ } \
		END { print "check-spills: " spills + 0 " of " kernels + 0 " compiled kernels spill"; \
			exit spills || !kernels }' $(CUBINS:=.log)
endif
