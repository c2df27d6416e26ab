# `make BUILD=build/tsan SANITIZE=thread check-threads` looks for races. It builds the unit tests of
# threaded code again without Criterion, which cannot start under ThreadSanitizer.

THREAD_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/threads/%, \
	$(wildcard tests/unit/service/service.c tests/unit/*/pool.c))

.PHONY: check-threads check-plain-threads check-socket-threads
check-threads: check-plain-threads check-socket-threads

check-socket-threads: $(BUILD)/hearth
	$(RUN_COMMAND_TESTS) -p test_attach.py

check-plain-threads: $(THREAD_TESTS)
	@set -e; for program in $^; do $$program; done

$(BUILD)/threads/%: tests/unit/%.c $(BUILD)/tests/threads/runner.o $(BUILD)/libhearth.a
	@mkdir -p $(@D)
	@$(CC) -Itests/threads $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARY_LIBS)
