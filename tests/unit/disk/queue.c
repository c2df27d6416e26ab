#include <criterion/criterion.h>
#include <stdalign.h>
#include <string.h>
#include <unistd.h>

#include "engine/base/file.h"
#include "engine/base/random.h"
#include "engine/disk/queue.h"
#include "engine/disk/recent.h"
#include "tests/support/scratch.h"

enum { BLOCK = DISK_MOST_ALIGNMENT, BLOCKS = 3 * DISK_QUEUE_DEPTH, TAIL = 100 };

static uint8_t contents[BLOCKS * BLOCK];
static alignas(BLOCK) uint8_t room[BLOCKS * BLOCK];
static struct disk_read reads[BLOCKS];
static struct error err;
static const unsigned ways[] = {0, DISK_NO_ASYNC, DISK_NO_DIRECT};

/* The file ends TAIL bytes into its last block. */
static struct disk_queue *open_queue(unsigned without)
{
    uint64_t random = 1;
    for (size_t i = 0; i < sizeof contents; i++)
        contents[i] = (uint8_t)random_next(&random);
    cr_assert(file_write(scratch_path("file"), contents, sizeof contents - BLOCK + TAIL, &err));
    struct disk_queue *q = disk_queue_open(scratch_path("file"), without, &err);
    cr_assert(q, "%s", err.message);
    return q;
}

static void start_backwards(struct disk_queue *q)
{
    memset(room, 0, sizeof room);
    for (size_t i = 0, at = sizeof room - BLOCK; i < BLOCKS; i++, at -= BLOCK)
        reads[i] = (struct disk_read){at, room + at, BLOCK, i ? BLOCK : TAIL, false};
    disk_queue_start(q, reads, BLOCKS);
}

Test(queue, every_way_of_reading_gives_the_file)
{
    for (int way = 0; way < 3; way++) {
        struct disk_queue *q = open_queue(ways[way]);
        start_backwards(q);
        disk_queue_stop(q);
        start_backwards(q);
        for (int i = 0; i < BLOCKS; i++) {
            disk_queue_poll(q);
            cr_assert(disk_queue_wait(q, i + 1, &err), "%s", err.message);
            cr_assert(memcmp(reads[i].into, contents + reads[i].offset, reads[i].needed) == 0);
        }
        disk_queue_close(q);
    }
}

Test(queue, a_file_that_is_cut_short_is_an_error_each_time)
{
    for (int way = 0; way < 3; way++) {
        struct disk_queue *q = open_queue(ways[way]);
        cr_assert_eq(truncate(scratch_path("file"), sizeof contents - BLOCK + TAIL - 1), 0);
        for (int attempt = 0; attempt < 2; attempt++) {
            start_backwards(q);
            cr_assert_not(disk_queue_wait(q, BLOCKS, &err));
            cr_assert_not_null(strstr(err.message, "cut short"), "%s", err.message);
        }
        disk_queue_close(q);
    }
}

/* One token that wants neurons `first` to `end` - 1 of 100. Returns how many the cache had. */
static int use(struct recent *r, int first, int end)
{
    uint32_t rows[100] = {0};
    bool missing[100] = {0};
    memset(missing + first, true, (size_t)(end - first));
    recent_supply(r, (uint8_t *)rows, missing);
    int hits = 0;
    for (int n = first; n < end; n++) {
        cr_assert_eq(rows[n], missing[n] ? 0 : 1000U + n);
        hits += !missing[n];
        rows[n] = 1000U + n;
    }
    recent_keep(r, (uint8_t *)rows, missing, 0, 100);
    return hits;
}

Test(recent, keeps_hitting_when_tokens_want_more_than_it_holds_and_follows_a_change)
{
    struct recent r;
    cr_assert(recent_open(&r, 10 * (sizeof(uint32_t) + sizeof *r.slots), sizeof(uint32_t), 100));
    cr_assert_eq(use(&r, 0, 50), 0);
    for (int token = 0; token < 9; token++)
        cr_assert_eq(use(&r, 0, 50), 10);
    for (int token = 0; token < 5; token++)
        use(&r, 60, 66);
    cr_assert_eq(use(&r, 60, 66), 6);
    recent_close(&r);
}
