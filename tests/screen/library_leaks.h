/* Readline loses a few bytes when a recalled line is edited, and curses when TERM is unknown.
 * Include this once in a program, to keep the leak checker to our own code. */
#pragma once

const char *__lsan_default_suppressions(void);
const char *__lsan_default_options(void);

const char *__lsan_default_suppressions(void)
{
    return "leak:libreadline\nleak:libtinfo";
}

const char *__lsan_default_options(void)
{
    return "print_suppressions=0";
}
