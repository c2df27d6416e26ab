/* Speed against quality: which runs nothing beats on both, and a plot of them in plain text. */
#pragma once

#include "engine/base/buffer.h"

enum { FRONTIER_MAX_POINTS = 52 };

struct point {
    double speed, quality;
};

struct frontier {
    struct point points[FRONTIER_MAX_POINTS];
    int count;
    bool lower_is_better; /* of quality */
};

/* Whether no other point is as good in both, and better in one. */
bool frontier_holds(const struct frontier *f, int index);
/* The letter that stands for a point. */
char frontier_letter(int index);
/* Appends the plot, with better quality higher up and a star beside each unbeaten point. */
void frontier_plot(const struct frontier *f, struct buffer *out);
