# `make check-ram-budget` holds a real model to --ram. The benchmarks give the figures of
# docs/planning.md and docs/memory.md; the last two need MODEL=PATH.


.PHONY: check-ram-budget bench-predictions bench-disk
check-slow: check-ram-budget

check-ram-budget: $(BUILD)/hearth
	$(RUN_COMMAND_TESTS) -p ram_budget.py -v

bench-predictions: $(BUILD)/hearth
	HEARTH_BUILD=$(BUILD) python3 tests/bench/predictions.py

bench-disk: $(BUILD)/hearth
	HEARTH_BUILD=$(BUILD) python3 tests/bench/disk.py $(MODEL) $(DISK_FLAGS)
