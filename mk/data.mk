# `make check-faults` kills the program, and fills its disk, at a few points of each job that
# writes; `make check-all-faults` does so at hundreds. `make bench-chats` times a large database.

CHATS ?= 10000

.PHONY: check-faults check-all-faults bench-chats
check: check-faults
check-slow: check-all-faults

check-faults: $(BUILD)/hearth $(BUILD)/faults.so
	$(RUN_COMMAND_TESTS) -p faults.py $(COMMAND_TESTS)

check-all-faults: $(BUILD)/hearth $(BUILD)/faults.so
	FAULT_POINTS=all $(RUN_COMMAND_TESTS) -p faults.py -v $(COMMAND_TESTS)

$(BUILD)/faults.so: tests/faults/faults.c
	@mkdir -p $(@D)
	@$(CC) -std=c11 -D_GNU_SOURCE $(WARNINGS) -O1 -fPIC -shared -o $@ $< -ldl

bench-chats: $(BUILD)/bench-chats
	$< $(BUILD)/bench-chats-$(CHATS).db $(CHATS)

$(BUILD)/bench-chats: $(BUILD)/tests/bench/chats.o $(BUILD)/libhearth.a
	@$(LINK) -o $@ $^ $(LIBRARY_LIBS)
