# Checks of model files: their limits, and what is slow or needs PyTorch and llama.cpp.
# LLAMA_CPP is a checkout of llama.cpp, built in its folder `build`.

.PHONY: check-model-limits check-model-growth check-large-gguf check-gguf-perplexity gguf-sizes \
	check-multi-token model-fixtures
check: check-model-limits
check-slow: check-model-growth check-large-gguf
check-oracles: check-gguf-perplexity check-multi-token

PERPLEXITY_TEXT ?= ../shared/data/wikitext-2-test.txt

check-model-limits check-model-growth: check-model-%: $(BUILD)/hearth
	HEARTH_BUILD=$(abspath $(BUILD)) PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=tests/commands \
		python3 -m unittest discover -s tests/models -p $*.py

$(BUILD)/tools/pack: $(BUILD)/tests/models/pack.o $(BUILD)/libhearth.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(LIBRARY_LIBS)

check-large-gguf: $(BUILD)/tools/pack
	$(PYTHON) tests/models/large_gguf.py $<

check-gguf-perplexity: $(BUILD)/hearth
ifeq ($(and $(LLAMA_CPP),$(GGUFS)),)
	@echo "skipped: $@ needs LLAMA_CPP, and the files to compare in GGUFS"
else
	$(PYTHON) tests/models/gguf_perplexity.py $< $(LLAMA_CPP)/build/bin/llama-perplexity \
		$(PERPLEXITY_TEXT) $(GGUFS)
endif

check-multi-token:
ifeq ($(LLAMA_CPP),)
	@echo "skipped: $@ needs LLAMA_CPP"
else
	$(PYTHON) tests/models/multi_token_peer.py $(LLAMA_CPP)/build/bin/llama-speculative-simple
endif

gguf-sizes: $(BUILD)/tools/pack
	$(if $(LLAMA_CPP),,$(error $@ needs LLAMA_CPP))
	$(PYTHON) tests/models/gguf_sizes.py $< $(LLAMA_CPP)/build/bin/llama-quantize

model-fixtures:
	$(if $(LLAMA_CPP),,$(error $@ needs LLAMA_CPP))
	rm -rf tests/fixtures/families
	PYTHONPATH=$(LLAMA_CPP):$(LLAMA_CPP)/gguf-py $(PYTHON) tests/generators/families.py \
		tests/fixtures/families
	PYTHONPATH=$(LLAMA_CPP)/gguf-py $(PYTHON) tests/generators/codebooks.py engine/model/codebooks.h
	PYTHONPATH=$(LLAMA_CPP)/gguf-py $(PYTHON) tests/generators/tensor_files.py \
		tests/fixtures/tensors $(LLAMA_CPP)/build/bin/libggml-base.so
	PYTHONPATH=$(LLAMA_CPP):$(LLAMA_CPP)/gguf-py $(PYTHON) tests/generators/multi_token.py \
		tests/fixtures/multi-token
	$(PYTHON) tests/generators/model_seeds.py tests/fixtures tests/fuzz/seeds
