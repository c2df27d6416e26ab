# `make check-screen` drives the chat in tmux, mostly on a scripted engine; SCREEN_TESTS='-k paste'
# picks some of its tests. `make bench-screen` measures it. With MODEL=..., `make bench-panel`
# measures what the panel costs, and `make screenshot` takes the picture in docs/ (Pillow, pyte).

SCREEN_ENVIRONMENT = HEARTH_BUILD=$(abspath $(BUILD)) PYTHONDONTWRITEBYTECODE=1
RUN_SCREEN_TESTS = $(SCREEN_ENVIRONMENT) python3 -m unittest discover -s tests/screen

.PHONY: check-screen check-screen-limits check-screen-model bench-screen bench-panel screenshot
check: check-screen
check-slow: check-screen-limits check-screen-model

check-screen: $(BUILD)/hearth $(BUILD)/hearth-scripted $(BUILD)/emulator/hearth
	$(RUN_SCREEN_TESTS) $(SCREEN_TESTS)

check-screen-limits: $(BUILD)/hearth-scripted
	$(RUN_SCREEN_TESTS) -p limits.py -v

check-screen-model: $(BUILD)/hearth
	$(RUN_SCREEN_TESTS) -p real_model.py -v

bench-screen: $(BUILD)/hearth-scripted bench-chats
	$(SCREEN_ENVIRONMENT) python3 tests/screen/bench.py --chats $(BUILD)/bench-chats-$(CHATS).db

bench-panel: $(BUILD)/hearth $(BUILD)/hearth-unwatched
	$(SCREEN_ENVIRONMENT) python3 tests/screen/bench.py --model $(MODEL)

screenshot: $(BUILD)/hearth
	$(SCREEN_ENVIRONMENT) $(PYTHON) tests/screen/screenshot.py $(MODEL) docs/screen.png

# The whole program, but for the responder that the script's object defines first.
$(BUILD)/hearth-scripted: $(BUILD)/app/main.o $(BUILD)/tests/screen/scripted.o $(BUILD)/libhearth.a
	@$(LINK) -o $@ $^ $(LIBRARY_LIBS)

$(BUILD)/hearth-unwatched: $(BUILD)/app/main.o $(BUILD)/tests/screen/unwatched.o $(BUILD)/libhearth.a
	@$(LINK) -Wl,--wrap=session_open,--wrap=facts_heat -o $@ $^ $(LIBRARY_LIBS)
