/* Gives the terminal back if the program crashes. */
#pragma once

/* Notes the terminal's modes. A crash restores them and sends `codes`, which is borrowed. */
void rescue_arm(const char *codes);
void rescue_disarm(void);
