/* The FFN's dealings with the disk tier. For a layer with nothing on disk they do nothing. */
#include "engine/cpu/cpu.h"
#include "engine/disk/tier.h"

void cold_begin(struct ffn_job *job)
{
    const struct disk_tier *disk = job->cpu->disk;
    job->cold = disk ? disk_tier_view(disk, job->layer) : NULL;
    job->cold_first = job->cold ? disk_tier_first_neuron(disk, job->layer) : job->ffn->neurons;
}

void cold_fetch(const struct ffn_job *job, const uint8_t *wanted)
{
    if (job->cold)
        disk_tier_fetch(job->cpu->disk, job->layer, wanted);
}

int cold_await(const struct ffn_job *job, int end)
{
    struct cpu *c = job->cpu;
    int arrived = job->cold && !c->failed ? disk_tier_await(c->disk, end, &c->failure) : INT32_MAX;
    c->failed |= arrived < 0;
    return c->failed ? INT32_MAX : arrived;
}

void cold_finish(const struct ffn_job *job)
{
    const struct cpu *c = job->cpu;
    uint64_t bytes = job->cold ? disk_tier_finish(c->disk) : 0;
    if (c->step->tallies)
        c->step->tallies[job->layer].disk_bytes += bytes;
}
