/* Machine files, through to a plan on the machine that they describe. */
#include <math.h>
#include <stdlib.h>

#include "app/planning/machine_file.h"
#include "planner/planner.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rating rating;
    struct error err;
    if (!machine_file_parse(data, size, "fuzz", &rating, &err))
        return 0;
    static const double rates[] = {1, 0.5, 0.2, 0.1};
    struct layer_load load = {.attention_bytes = 1e9,
                              .attention_read_bytes = 1e9,
                              .steps = 4,
                              .step_bytes = 2e9,
                              .chosen_bytes = 2e9,
                              .disk_bytes = 2e9,
                              .disk_reads = 1e5};
    load.chosen = load.firing = load.fetched = curve_fit(rates, 4);
    struct layer_load loads[] = {load, load, load};
    struct workload workload = {.layer_count = 3, .layers = loads};
    struct machine machine = machine_from_rating(&rating);
    struct plan plan;
    if (plan_open(&plan, &workload) && plan_solve(&plan, &workload, &machine, PLAN_BEST, &err) &&
        !(plan_fits(&plan, &machine) && plan.seconds > 0 && isfinite(plan.seconds)))
        abort();
    plan_close(&plan);
    return 0;
}
