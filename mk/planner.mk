# `make check-ram-budget` holds a real model to --ram. The benchmarks give the figures of
# docs/planning.md and docs/memory.md; the last two need MODEL=PATH.

VOCABULARY_TEXTS ?= $(wildcard ../shared/data/wikitext-2-test.txt) planner/formulation.c \
	tests/bench/ukrainian.txt
ROUNDS ?= 7

.PHONY: check-ram-budget bench-predictions bench-disk bench-vocabulary
check-slow: check-ram-budget

check-ram-budget: $(BUILD)/hearth
	$(RUN_COMMAND_TESTS) -p ram_budget.py -v

bench-predictions: $(BUILD)/hearth
	HEARTH_BUILD=$(BUILD) python3 tests/bench/predictions.py

bench-disk: $(BUILD)/hearth
	HEARTH_BUILD=$(BUILD) python3 tests/bench/disk.py $(MODEL) $(DISK_FLAGS)

bench-vocabulary: $(BUILD)/bench-vocabulary
	$< $(MODEL) $(ROUNDS) $(VOCABULARY_TEXTS)

$(BUILD)/bench-vocabulary: $(BUILD)/tests/bench/vocabulary.o $(BUILD)/libhearth.a
	@$(LINK) -o $@ $^ $(LIBRARY_LIBS)
