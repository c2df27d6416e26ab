# `make bench PEER=llama.cpp IK=ik_llama.cpp MODELS=folder` prints the first two tables of
# docs/performance.md, and `make bench-guessing` with the same variables the third. BENCH_FLAGS
# takes the other options of tests/bench/peer.py.

BENCH_OPTIONS = --hearth $< --peer $(PEER) --models $(MODELS) $(if $(IK),--ik $(IK)) \
	$(if $(TEXT),--text $(TEXT)) $(if $(PLANTED),--planted $(PLANTED)) $(BENCH_FLAGS)

.PHONY: bench bench-guessing
bench bench-guessing: $(BUILD)/hearth
	$(if $(and $(PEER),$(MODELS)),,$(error make $@ needs PEER and MODELS; see docs/performance.md))
	$(PYTHON) -B tests/bench/$(if $(filter bench,$@),peer,guessing).py $(BENCH_OPTIONS)
