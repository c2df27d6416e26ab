# Checks of structured output and of the server, beyond those in check-commands. The oracles need
# the packages jsonschema, openai, anthropic and llm; TOOL_MODEL adds a real model's tool call.
# `make bench-serving MODEL=...` times a schema and a stream beside a plain `ask`.

RUN_WITH_HARNESS = HEARTH_BUILD=$(abspath $(BUILD)) PYTHONDONTWRITEBYTECODE=1 \
	PYTHONPATH=tests/commands $(PYTHON)

.PHONY: check-structured check-clients check-crowd check-server-threads bench-serving
check-oracles: check-structured check-clients
check-slow: check-crowd
check-threads: check-server-threads

$(BUILD)/tools/babble: $(BUILD)/tests/oracles/babble.o $(BUILD)/libhearth.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(LIBRARY_LIBS)

check-structured: $(BUILD)/tools/babble
	$(RUN_WITH_HARNESS) tests/oracles/structured.py $(COMMAND_TESTS)

check-clients: $(BUILD)/hearth
	$(RUN_WITH_HARNESS) tests/oracles/clients.py $(COMMAND_TESTS)

check-crowd: $(BUILD)/hearth
	$(RUN_COMMAND_TESTS) -p crowd.py -v $(COMMAND_TESTS)

check-server-threads: $(BUILD)/hearth
	REQUESTS=100 $(RUN_COMMAND_TESTS) -p crowd.py -k own_answer

bench-serving: $(BUILD)/hearth
	$(if $(MODEL),,$(error $@ needs MODEL))
	$(PYTHON) tests/bench/serving.py $< $(MODEL) $(BENCH_FLAGS)
