# The calibration text is assembled into the program. `make check-firings` holds a profile to
# PyTorch's.

$(BUILD)/engine/sparse/corpus.o: $(wildcard engine/sparse/calibration/*.txt)

.PHONY: check-firings
check-oracles: check-firings

check-firings: $(BUILD)/hearth
	$(RUN_ORACLE) tests/oracles/firings.py
