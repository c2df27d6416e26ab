# `make check-commands` runs the built program as a user would; COMMAND_TESTS='-k resume' picks
# some of its tests. `make check-footprint` measures it on a real model, and
# `make check-large-inputs` on the largest inputs that it takes.

RUN_COMMAND_TESTS = HEARTH_BUILD=$(abspath $(BUILD)) PYTHONDONTWRITEBYTECODE=1 \
	python3 -m unittest discover -s tests/commands

.PHONY: check-commands check-footprint check-large-inputs
check: check-commands
check-slow: check-footprint check-large-inputs

check-commands: $(BUILD)/hearth $(BUILD)/emulator/hearth
	$(RUN_COMMAND_TESTS) $(COMMAND_TESTS)

check-footprint: $(BUILD)/hearth
	$(RUN_COMMAND_TESTS) -p footprint.py -v

check-large-inputs: $(BUILD)/hearth
	$(RUN_COMMAND_TESTS) -p large_inputs.py -v $(COMMAND_TESTS)
