# Checks of model files that are too slow for `make test`, or that need PyTorch or llama.cpp.

$(BUILD)/tools/pack: $(BUILD)/tests/models/pack.o $(BUILD)/libhearth.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(LIBRARY_LIBS)
