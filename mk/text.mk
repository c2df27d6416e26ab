# Tokenizers, templates and scoring against transformers, on the models in HEARTH_TEST_MODELS.
# PIQA_LIMIT=1838 takes every question, and LLAMA_CPP=DIR adds the vocabularies and templates there.

TEXT_DATA ?= ../shared/data
PIQA_LIMIT ?= 40
RUN_ORACLE = HEARTH_BUILD=$(abspath $(BUILD)) PYTHONDONTWRITEBYTECODE=1 $(PYTHON)

.PHONY: check-tokenizers check-piqa
check-oracles: check-tokenizers check-piqa

check-tokenizers: $(BUILD)/hearth
	$(RUN_ORACLE) tests/oracles/text.py $(TEXT_DATA) $(LLAMA_CPP)

check-piqa: $(BUILD)/hearth
	$(RUN_ORACLE) tests/oracles/piqa.py $(TEXT_DATA)/piqa-validation.jsonl $(PIQA_LIMIT)

# These fuzzers start from the fixtures.
fuzz-jinja: $(FUZZ_BUILD)/corpus/jinja
fuzz-tokenizer: $(FUZZ_BUILD)/corpus/tokenizer

$(FUZZ_BUILD)/corpus/jinja:
	@mkdir -p $@
	@csplit -s --suppress-matched -f $@/snippet- tests/fixtures/text/snippets.jinja '/^====$$/' '{*}'

$(FUZZ_BUILD)/corpus/tokenizer:
	@mkdir -p $@
	@cd tests/fixtures/text/tokenizers && \
	for file in *.gguf */tokenizer.json */tokenizer.model; do \
		cp $$file $(abspath $@)/$$(echo $$file | tr / -); done && \
	cd vocab-and-merges && printf '\0' | cat vocab.json - merges.txt > $(abspath $@)/two-files
