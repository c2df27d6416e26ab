/* The FFN's dealings with the disk tier. For a layer with nothing on disk they do nothing. */
#include "engine/cpu/cpu.h"
#include "engine/disk/tier.h"

static bool reaches_disk(const struct ffn_job *job)
{
    return job->cold_first < job->end;
}

void cold_begin(struct ffn_job *job)
{
    const struct disk_tier *disk = job->cpu->disk;
    job->cold_first = disk ? disk_tier_first(disk, job->index) : job->cpu->shape->neurons;
    job->cold = disk ? disk_tier_view(disk, job->index) : NULL;
}

void cold_fetch(const struct ffn_job *job, const uint8_t *wanted)
{
    if (reaches_disk(job))
        disk_tier_fetch(job->cpu->disk, job->index, wanted);
}

int cold_await(const struct ffn_job *job, int end)
{
    struct cpu *c = job->cpu;
    int arrived =
        reaches_disk(job) && !c->failed ? disk_tier_await(c->disk, end, &c->failure) : job->end;
    c->failed |= arrived < 0;
    return c->failed ? job->end : arrived;
}

uint64_t cold_finish(const struct ffn_job *job)
{
    return reaches_disk(job) ? disk_tier_finish(job->cpu->disk) : 0;
}
