# The figures of docs/planning.md and docs/memory.md. The last two need MODEL=PATH.

VOCABULARY_TEXTS ?= $(wildcard ../shared/data/wikitext-2-test.txt) planner/formulation.c \
	tests/bench/ukrainian.txt
ROUNDS ?= 7

.PHONY: bench-predictions bench-disk bench-vocabulary
bench-predictions: $(BUILD)/hearth
	HEARTH_BUILD=$(BUILD) python3 tests/bench/predictions.py

bench-disk: $(BUILD)/hearth
	HEARTH_BUILD=$(BUILD) python3 tests/bench/disk.py $(MODEL) $(DISK_FLAGS)

bench-vocabulary: $(BUILD)/bench-vocabulary
	$< $(MODEL) $(ROUNDS) $(VOCABULARY_TEXTS)

$(BUILD)/bench-vocabulary: $(BUILD)/tests/bench/vocabulary.o $(BUILD)/libhearth.a
	@$(LINK) -o $@ $^ $(LIBRARY_LIBS)
