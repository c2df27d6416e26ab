#include "app/planning/planning.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "app/planning/plan_problem.h"

static bool decide(struct plan_problem *s, struct plan *p, struct planning *out, struct error *err)
{
    if (!s->request.machine && !s->machine.vram_bytes && plan_problem_fits_in_ram(s)) {
        out->ram_bytes = workload_bytes(&s->workload);
        return plan_open(p, &s->workload) || fail_memory(err);
    }
    if (!plan_problem_measure(s, err) || !plan_problem_solve(s, s->request.method, p, err))
        return false;
    out->vram_bytes = account_total(&p->vram);
    out->ram_bytes = account_total(&p->ram);
    out->disk_bytes = account_total(&p->disk);
    out->disk_cache_bytes =
        out->disk_bytes ? workload_disk_cache_bytes(&s->workload, s->request.model) : 0;
    out->predicted_tokens_per_s = 1 / p->seconds;
    return true;
}

bool planning_run(const struct planning_request *request, struct planning *out, struct error *err)
{
    *out = (struct planning){.predicted_tokens_per_s = NAN};
    struct plan_problem s;
    struct plan p = {0};
    bool ok = plan_problem_open(&s, request, err) && decide(&s, &p, out, err) &&
              plan_problem_placement(&s, &p, &out->placement, err);
    out->context = s.request.context;
    out->batch = s.request.batch;
    out->vram_budget = s.machine.vram_bytes;
    out->ram_budget = s.machine.ram_bytes;
    memcpy(out->machine_name, s.machine_name, sizeof out->machine_name);
    plan_close(&p);
    plan_problem_close(&s);
    return ok;
}

void planning_close(struct planning *p)
{
    free(p->placement.layers);
    *p = (struct planning){0};
}
