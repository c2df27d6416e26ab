/* Lists of words with a space between, as tables write them. A NULL list is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

bool words_hold(const char *list, const char *word, size_t size);
bool words_hold_any_case(const char *list, const char *word, size_t size);
