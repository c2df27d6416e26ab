#include "app/evaluate/frontier.h"

#include "engine/base/numbers.h"

enum {
    ROWS = 13,
    COLUMNS = 60,
    ROWS_PER_LABEL = 3,
    COLUMNS_PER_LABEL = 15,
    ROW_ROOM = COLUMNS + 2 * FRONTIER_MAX_POINTS + 4,
};

static double merit(const struct frontier *f, int index)
{
    return f->lower_is_better ? -f->points[index].quality : f->points[index].quality;
}

static bool is_measured(struct point p)
{
    return isfinite(p.speed) && isfinite(p.quality);
}

bool frontier_holds(const struct frontier *f, int index)
{
    double speed = f->points[index].speed;
    for (int i = 0; i < f->count; i++)
        if (f->points[i].speed >= speed && merit(f, i) >= merit(f, index) &&
            (f->points[i].speed > speed || merit(f, i) > merit(f, index)))
            return false;
    return is_measured(f->points[index]);
}

char frontier_letter(int index)
{
    return (char)(index < 26 ? 'A' + index : 'a' + index - 26);
}

/* Speed runs from zero, so that distances are ratios. Quality spans what was measured. */
struct axes {
    double fastest, best, worst;
};

static struct axes find_axes(const struct frontier *f)
{
    struct axes a = {0, -INFINITY, INFINITY};
    for (int i = 0; i < f->count; i++)
        if (is_measured(f->points[i]))
            a = (struct axes){fmax(a.fastest, f->points[i].speed), fmax(a.best, merit(f, i)),
                              fmin(a.worst, merit(f, i))};
    return a.best > a.worst ? a : (struct axes){a.fastest, a.best + 0.5, a.worst - 0.5};
}

/* A point whose place is taken moves right, so that none is hidden. */
static void draw_row(const struct frontier *f, struct axes a, int row, struct buffer *out)
{
    char cells[ROW_ROOM];
    int end = 0;
    memset(cells, ' ', sizeof cells);
    for (int i = 0; i < f->count; i++) {
        if (!is_measured(f->points[i]) ||
            lround((a.best - merit(f, i)) / (a.best - a.worst) * (ROWS - 1)) != row)
            continue;
        int column = (int)lround(f->points[i].speed / a.fastest * COLUMNS),
            starred = frontier_holds(f, i);
        while (cells[column] != ' ' || cells[column + starred] != ' ')
            column++;
        cells[column + starred] = '*';
        cells[column] = frontier_letter(i);
        end = MAX(end, column + starred + 1);
    }
    double level = a.best - (a.best - a.worst) * row / (ROWS - 1);
    if (row % ROWS_PER_LABEL == 0)
        buffer_printf(out, "%#8.4g +", f->lower_is_better ? -level : level);
    else
        buffer_printf(out, "%8s |", "");
    buffer_printf(out, "%.*s\n", end, cells);
}

void frontier_plot(const struct frontier *f, struct buffer *out)
{
    struct axes a = find_axes(f);
    if (!(a.fastest > 0))
        return;
    for (int row = 0; row < ROWS; row++)
        draw_row(f, a, row, out);
    buffer_printf(out, "%10s", "");
    for (int column = 0; column <= COLUMNS; column++)
        buffer_add(out, column % COLUMNS_PER_LABEL ? "-" : "+");
    buffer_printf(out, "\n%11d", 0);
    for (int column = COLUMNS_PER_LABEL; column <= COLUMNS; column += COLUMNS_PER_LABEL)
        buffer_printf(out, "%*.1f", COLUMNS_PER_LABEL, a.fastest * column / COLUMNS);
    buffer_printf(out, "\n%*s\n", 11 + COLUMNS, "tokens/s");
}
