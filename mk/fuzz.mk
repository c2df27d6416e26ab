# `make fuzz` runs every fuzzer in tests/fuzz under ASan and UBSan; `make fuzz-NAME` runs one.
# Inputs that it finds, and any that crash, are kept under build/fuzz. It needs clang.

FUZZERS := $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_SECONDS ?= 300
FUZZ_BUILD := build/fuzz
FUZZ_MAKE = $(MAKE) --no-print-directory BUILD=$(FUZZ_BUILD) CC=clang CFLAGS='-O1 -g' NVCC= \
	SANITIZE=address,undefined,fuzzer-no-link

.PHONY: fuzz fuzzers $(FUZZERS:%=fuzz-%)
fuzz: $(FUZZERS:%=fuzz-%)

fuzzers:
	@$(FUZZ_MAKE) $(FUZZERS:%=$(FUZZ_BUILD)/fuzzers/%)

$(FUZZERS:%=fuzz-%): fuzz-%:
	@$(FUZZ_MAKE) $(FUZZ_BUILD)/fuzzers/$*
	@mkdir -p $(FUZZ_BUILD)/corpus/$*
	$(FUZZ_BUILD)/fuzzers/$* -max_total_time=$(FUZZ_SECONDS) -timeout=25 -malloc_limit_mb=1024 \
		-verbosity=0 -print_final_stats=1 -artifact_prefix=$(FUZZ_BUILD)/$*- \
		$(FUZZ_BUILD)/corpus/$* $(wildcard tests/fuzz/seeds/$*)

# Following the branches of arithmetic over weights would take most of a run's time, and find no new
# input. The sanitizers still watch it.
UNTRACED := cpu/% pack/quantize model/weights import/view formats/blocks
$(patsubst %,$(FUZZ_BUILD)/engine/%.o,$(UNTRACED)): ALL_CFLAGS += -fno-sanitize=fuzzer-no-link
$(FUZZ_BUILD)/engine/text/jinja/machine.o: ALL_CPPFLAGS += -DFUZZING

$(BUILD)/fuzzers/%: $(BUILD)/tests/fuzz/%.o $(BUILD)/libsupport.a $(BUILD)/libhearth.a
	@mkdir -p $(@D)
	@$(LINK) -fsanitize=fuzzer -o $@ $^ $(LIBRARY_LIBS)
