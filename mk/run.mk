# `make run` and `make test` install what is missing, build on every core, and then do their job.
# MODEL chooses a model for `make run`, and ARGS passes options to the program.

JOBS ?= $(shell nproc)
# A second make, since the first looked for libraries before they were installed. It keeps any -j
# that the user gave.
PARALLEL = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))
SETUP = CC='$(CC)' BUILD='$(BUILD)' sh mk/setup.sh
RUN_ARGUMENTS = $(if $(MODEL),--model '$(MODEL)') $(ARGS)
FIRST_QUESTION := In two sentences, why is the sky blue?

.PHONY: run test setup

setup:
	@$(SETUP) build

run:
	@$(SETUP) build $(if $(NVCC),,nvcc)
	@$(MAKE) -s $(PARALLEL) all >&2
	@if [ -t 0 ] && [ -t 1 ]; then exec $(BUILD)/hearth $(RUN_ARGUMENTS); fi; \
	$(BUILD)/hearth prepare $(RUN_ARGUMENTS) >&2 && echo '> $(FIRST_QUESTION)' && \
	$(BUILD)/hearth ask --stats --no-save --max-tokens 128 $(RUN_ARGUMENTS) \
		'$(FIRST_QUESTION)' </dev/null

test:
	@$(SETUP) build test
	@$(MAKE) $(PARALLEL) --output-sync=target --keep-going check
	@echo "All tests passed."
