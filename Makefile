# `make run` opens the chat and `make test` checks it. Each file in mk/ adds one job.

VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g

LIBRARIES := jansson libutf8proc libpcre2-8 libcrypto libcurl sqlite3 inih ncursesw readline \
	libcmark-gfm libmicrohttpd
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2 \
	-Wno-format-nonliteral $(if $(WERROR),-Werror)
SANITIZER_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
LIBRARY_CFLAGS := $(patsubst -I%,-isystem %,$(filter -I%, \
	$(shell pkg-config --cflags $(LIBRARIES) 2>/dev/null)))
LIBRARY_LIBS := -lcmark-gfm-extensions $(shell pkg-config --libs $(LIBRARIES) 2>/dev/null) \
	-lglpk -ldl -lm

ALL_CPPFLAGS = -I. -D_GNU_SOURCE -DHEARTH_VERSION='"$(VERSION)"' $(LIBRARY_CFLAGS) $(CPPFLAGS)
ALL_CFLAGS = -std=c11 -pthread -fno-math-errno $(WARNINGS) $(SANITIZER_FLAGS) $(CFLAGS)
LINK = $(CC) -pthread $(SANITIZER_FLAGS) -Wl,--as-needed $(LDFLAGS)

ROOMS := app cuda data engine planner tui
SOURCES := $(sort $(shell find $(wildcard $(ROOMS)) -name '*.c'))
OBJECTS := $(filter-out $(BUILD)/app/main.o,$(SOURCES:%.c=$(BUILD)/%.o))

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean libraries

all: $(BUILD)/hearth

include $(sort $(wildcard mk/*.mk))

$(BUILD)/hearth: $(BUILD)/app/main.o $(BUILD)/libhearth.a
	@echo "  LINK $@"
	@$(LINK) -o $@ $^ $(LIBRARY_LIBS)

$(BUILD)/libhearth.a: $(OBJECTS)
	@rm -f $@
	@$(AR) rcs $@ $^

$(BUILD)/%.o: %.c | libraries
	@mkdir -p $(@D)
	@echo "  CC  $<"
	@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

libraries:
	@pkg-config --exists $(LIBRARIES) || \
		{ echo "Some libraries are missing: 'make setup' installs them." >&2; exit 1; }

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD) -type f -name '*.d' 2>/dev/null)
