# `make check-project` checks the set-up, the installation and which folder includes what;
# `make check-packages` builds the source package afresh and runs it from the Debian one.
# `make test-models` downloads, with the program itself, the model for the tests on real weights.

RUN_PROJECT_TESTS = HEARTH_BUILD=$(abspath $(BUILD)) PYTHONDONTWRITEBYTECODE=1 \
	PYTHONPATH=tests/commands python3 -m unittest discover -s tests/project
TEST_MODEL := HuggingFaceTB/SmolLM2-135M-Instruct

.PHONY: check-project check-packages test-models
check: check-project
check-slow: check-packages

check-project: $(BUILD)/hearth
	$(RUN_PROJECT_TESTS)

check-packages:
	$(RUN_PROJECT_TESTS) -p packages.py -v

test-models: $(HEARTH_TEST_MODELS)/$(notdir $(TEST_MODEL))

$(HEARTH_TEST_MODELS)/$(notdir $(TEST_MODEL)): | $(BUILD)/hearth
	XDG_CACHE_HOME=$@.cache HF_HUB_CACHE=$@.cache $(BUILD)/hearth pull $(TEST_MODEL) --sparsity off
	mv $@.cache/hearth/models/*/source $@
	rm -r $@.cache
