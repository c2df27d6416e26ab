#include "app/evaluate/metrics.h"

#include <math.h>
#include <stdlib.h>

static struct estimate estimate_mean(double sum, double sum_of_squares, size_t count)
{
    double mean = sum / (double)count,
           variance = fmax(sum_of_squares / (double)count - mean * mean, 0);
    return (struct estimate){mean, count > 1 ? sqrt(variance / (double)(count - 1)) : NAN};
}

static struct estimate mean_of(const float *values, size_t count)
{
    double sum = 0, sum_of_squares = 0;
    for (size_t i = 0; i < count; i++) {
        sum += values[i];
        sum_of_squares += (double)values[i] * values[i];
    }
    return estimate_mean(sum, sum_of_squares, count);
}

struct text_grade grade_text(const struct dataset *dataset, const float *logprobs)
{
    size_t tokens = 0, bytes = 0;
    for (int i = 0; i < dataset->count; i++) {
        tokens += exercise_scored_tokens(&dataset->exercises[i], 0);
        bytes += dataset->exercises[i].continuations->bytes;
    }
    struct estimate mean = mean_of(logprobs, tokens);
    double perplexity = exp(-mean.value), bits = -mean.value * (double)tokens / M_LN2;
    return (struct text_grade){{perplexity, perplexity * mean.error}, bits / (double)bytes};
}

struct answer grade_answer(const struct exercise *x, const float **logprobs)
{
    struct answer a = {0};
    double best_per_byte = -INFINITY;
    for (int i = 0; i < x->count; i++) {
        for (int token = 0; token < exercise_scored_tokens(x, i); token++)
            a.logprobs[i] += *(*logprobs)++;
        double per_byte = a.logprobs[i] / (double)x->continuations[i].bytes;
        if (a.logprobs[i] > a.logprobs[a.plain])
            a.plain = i;
        if (per_byte > best_per_byte) {
            a.normalized = i;
            best_per_byte = per_byte;
        }
    }
    return a;
}

struct choice_grade grade_choices(const struct dataset *dataset, const float *logprobs)
{
    double plain = 0, normalized = 0;
    for (const struct exercise *x = dataset->exercises; x < dataset->exercises + dataset->count;
         x++) {
        struct answer a = grade_answer(x, &logprobs);
        plain += a.plain == x->gold;
        normalized += a.normalized == x->gold;
    }
    return (struct choice_grade){estimate_mean(plain, plain, dataset->count),
                                 estimate_mean(normalized, normalized, dataset->count)};
}

static int compare_floats(const void *first, const void *second)
{
    float a = *(const float *)first, b = *(const float *)second;
    return isnan(a) || isnan(b) ? !!isnan(a) - !!isnan(b) : (a > b) - (a < b);
}

struct divergence_grade grade_divergences(float *divergences, size_t count)
{
    qsort(divergences, count, sizeof *divergences, compare_floats);
    double place = 0.99 * (double)(count - 1);
    double below = divergences[(size_t)floor(place)], above = divergences[(size_t)ceil(place)];
    return (struct divergence_grade){mean_of(divergences, count),
                                     below + (above - below) * (place - floor(place)),
                                     divergences[count - 1]};
}
