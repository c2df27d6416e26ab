/* What styles and symbols become on a given terminal. */
#pragma once

#include "tui/style.h"

#include <wchar.h>

enum background { BACKGROUND_UNKNOWN, BACKGROUND_DARK, BACKGROUND_LIGHT };

enum { DEFAULT_COLOUR = -1 };

/* A terminal's number for an ink, when it has so many `colours`. */
int theme_colour(enum ink ink, enum background background, int colours);
/* "dark" or "light"; anything else is unknown. */
enum background background_named(const char *name);
/* What the COLORFGBG variable says, as rxvt and Konsole set it. It may be NULL. */
enum background background_from_variable(const char *value);
/* The ASCII stand-in for a symbol that we draw; any other character is itself. */
wchar_t theme_ascii(wchar_t character);
