# The calibration text is assembled into the program. `make check-firings` holds a profile to
# PyTorch's, and `make check-gpu-preparation` prepares a model on the emulated GPU.

$(BUILD)/engine/prepare/corpus.o: $(wildcard engine/prepare/calibration/*.txt)

.PHONY: check-firings check-gpu-preparation
check-oracles: check-firings
check-slow: check-gpu-preparation

check-firings: $(BUILD)/hearth
	$(RUN_ORACLE) tests/oracles/firings.py

check-gpu-preparation: $(BUILD)/emulator/hearth
	$(RUN_COMMAND_TESTS) -p gpu_preparation.py
