#include "tui/theme.h"

#include <stdlib.h>
#include <string.h>

enum { RED = 1, GREEN, YELLOW, BLUE, MAGENTA, CYAN, NONE = DEFAULT_COLOUR };

/* Of 256 colours by background, then of 8. Those for an unknown one can be read on either. */
static const short palette[INK_COUNT][4] = {
    [INK_PLAIN] = {NONE, NONE, NONE, NONE},
    [INK_FAINT] = {244, 245, 242, NONE},
    [INK_RULE] = {243, 239, 250, NONE},
    [INK_ACCENT] = {166, 215, 166, MAGENTA},
    [INK_USER] = {32, 111, 25, CYAN},
    [INK_GOOD] = {65, 114, 28, GREEN},
    [INK_WARNING] = {136, 221, 130, MAGENTA},
    [INK_ERROR] = {167, 203, 160, RED},
    [INK_HOT] = {166, 209, 202, RED},
    [INK_COLD] = {67, 67, 74, CYAN},
    [INK_CODE] = {131, 180, 94, MAGENTA},
    [INK_LINK] = {32, 111, 26, CYAN},
    [INK_KEYWORD] = {133, 176, 91, MAGENTA},
    [INK_TYPE] = {30, 116, 30, CYAN},
    [INK_STRING] = {64, 150, 28, GREEN},
    [INK_NUMBER] = {166, 216, 130, RED},
    [INK_COMMENT] = {244, 245, 243, NONE},
    [INK_CODE_PAPER] = {NONE, 235, 255, NONE},
    [INK_CHOSEN_PAPER] = {NONE, 236, 254, NONE},
    [INK_HEAT] = {234, 234, 255, NONE},
    {236, 236, 230, CYAN},
    {53, 53, 229, CYAN},
    {89, 89, 222, CYAN},
    {125, 125, 215, MAGENTA},
    {161, 161, 209, MAGENTA},
    {203, 203, 203, MAGENTA},
    {209, 209, 161, RED},
    {215, 215, 125, RED},
    {222, 222, 53, RED},
};

int theme_colour(enum ink ink, enum background background, int colours)
{
    return colours < 8 ? NONE : palette[ink][colours < 256 ? 3 : background];
}

enum background background_named(const char *name)
{
    return strcmp(name, "dark") == 0    ? BACKGROUND_DARK
           : strcmp(name, "light") == 0 ? BACKGROUND_LIGHT
                                        : BACKGROUND_UNKNOWN;
}

enum background background_from_variable(const char *value)
{
    const char *last = value ? strrchr(value, ';') : NULL;
    if (!last || last[1] < '0' || last[1] > '9')
        return BACKGROUND_UNKNOWN;
    long colour = strtol(last + 1, NULL, 10);
    return colour == 7 || colour > 8 ? BACKGROUND_LIGHT : BACKGROUND_DARK;
}

wchar_t theme_ascii(wchar_t character)
{
    static const wchar_t symbols[] = L"─━│┃▎▌┴┼┤└•◦·…‹›▸▾↳←→↑↓×–■□▁▂▃▄▅▆▇█░▒▓●◆";
    static const wchar_t ascii[] = L"-=||||++++*o-~<>>v><>^vx-#o_.,-=+*#:+*+*";
    _Static_assert(sizeof symbols == sizeof ascii, "each symbol has one stand-in");
    const wchar_t *found = character > 127 ? wcschr(symbols, character) : NULL;
    return found ? ascii[found - symbols] : character;
}
