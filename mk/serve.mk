# Checks of structured output and of the server, beyond those in check-commands.

RUN_WITH_HARNESS = HEARTH_BUILD=$(abspath $(BUILD)) PYTHONDONTWRITEBYTECODE=1 \
	PYTHONPATH=tests/commands $(PYTHON)

.PHONY: check-structured
check-oracles: check-structured

$(BUILD)/tools/babble: $(BUILD)/tests/oracles/babble.o $(BUILD)/libhearth.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(LIBRARY_LIBS)

check-structured: $(BUILD)/tools/babble
	$(RUN_WITH_HARNESS) tests/oracles/structured.py $(COMMAND_TESTS)
