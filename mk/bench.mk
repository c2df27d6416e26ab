# `make bench PEER=llama.cpp MODELS=folder TEXT=wiki.test.raw` prints the table of
# docs/performance.md. BENCH_FLAGS takes the other options of tests/bench/peer.py.

.PHONY: bench
bench: $(BUILD)/hearth
	$(if $(and $(PEER),$(MODELS)),,$(error make bench needs PEER and MODELS; see docs/performance.md))
	$(PYTHON) tests/bench/peer.py --hearth $< --peer $(PEER) --models $(MODELS) \
		$(if $(TEXT),--text $(TEXT)) $(if $(PLANTED),--planted $(PLANTED)) $(BENCH_FLAGS)
