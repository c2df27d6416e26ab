/* Lending the GPU, if there is a usable one, to the steps that prepare a model. */
#pragma once

#include "app/cli/settings.h"
#include "app/output/events.h"
#include "engine/prepare/steps.h"

/* prepare_run(), on the GPU that `settings` allow. If the card fails, a notice says so and the CPU
 * goes on from the last layer that was finished. */
bool gpu_loan_prepare(const struct recipe *recipe, enum prepared goal,
                      const struct settings *settings, const struct listener *listener,
                      struct error *err);
