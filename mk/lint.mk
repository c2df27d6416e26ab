# `make lint` checks layout and suspicious code; `make format` mends the layout.
# LINT_FILES narrows either to some files.

LINT_FILES ?= $(shell find $(wildcard $(ROOMS) tests) -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh')
TIDY_TARGETS := $(addprefix tidy/,$(filter %.c,$(LINT_FILES)))

.PHONY: lint lint-format format $(TIDY_TARGETS)
lint: lint-format $(TIDY_TARGETS)

lint-format:
	@clang-format --dry-run --Werror $(LINT_FILES)

$(TIDY_TARGETS): tidy/%:
	@echo "  TIDY $*"
	@clang-tidy --quiet $* -- -std=c11 -fno-caret-diagnostics $(ALL_CPPFLAGS)

format:
	@clang-format -i $(LINT_FILES)
