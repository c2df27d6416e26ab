/* Surveys of several texts side by side: as tables with a plot, as JSON, and as CSV. */
#pragma once

#include <jansson.h>

#include "app/evaluate/survey.h"

struct survey_report {
    const struct model *model;
    const struct survey *profile, *texts;
    int count;
};

void survey_report_print(const struct survey_report *r);
/* The `texts` array. NULL if memory ran out. */
json_t *survey_report_json(const struct survey_report *r);
/* Writes texts.csv and budgets.csv into `folder`, which exists. */
bool survey_report_export(const struct survey_report *r, const char *folder, struct error *err);
