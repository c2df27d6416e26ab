# Each folder of tests/unit is one Criterion program; `make check-NAME` builds and runs one.
# Other files in mk/ add their own suites to `check`, to `check-slow`, or, if they need PyTorch or
# llama.cpp, to `check-oracles`.

PYTHON ?= python3
export HEARTH_TEST_MODELS ?= $(abspath build/models)

SUITES := $(notdir $(wildcard tests/unit/*))
SUPPORT_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))
suite_objects = $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/unit/$(1)/*.c))

.PHONY: check check-slow check-oracles check-units $(SUITES:%=check-%)
check: check-units
check-units: $(SUITES:%=check-%)

$(SUITES:%=check-%): check-%: $(BUILD)/suites/%
	HEARTH_BUILD=$(abspath $(BUILD)) $< $(TEST_FLAGS)

$(BUILD)/libsupport.a: $(SUPPORT_OBJECTS)
	@rm -f $@
	@$(AR) rcs $@ $^

.SECONDEXPANSION:
$(BUILD)/suites/%: $$(call suite_objects,$$*) $(BUILD)/libsupport.a $(BUILD)/libhearth.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $(filter %.o,$^) $(filter %.a,$^) -lcriterion $(LIBRARY_LIBS)
