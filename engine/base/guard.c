#include "engine/base/guard.h"

#include <stdatomic.h>
#include <sys/mman.h>

enum { MOST_GUARDS = 10240 }; /* a model in the most parts that it may have, and some packs */

/* A signal handler can reach nothing but globals. */
static struct guard {
    _Atomic(const uint8_t *) start;
    atomic_size_t size;
    atomic_bool tripped;
} guards[MOST_GUARDS];
static atomic_int guards_used; /* none past these has ever held a mapping */
static struct sigaction earlier;

static void on_fault(int number, siginfo_t *info, void *context)
{
    (void)context;
    bool is_fault = info->si_code > 0;
    for (struct guard *g = guards; is_fault && g < guards + guards_used; g++) {
        const uint8_t *start = g->start;
        if (!start || (uintptr_t)info->si_addr - (uintptr_t)start >= g->size)
            continue;
        g->tripped = true;
        if (mmap((void *)start, g->size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                 0) != MAP_FAILED)
            return;
    }
    sigaction(number, &earlier, NULL);
    if (!is_fault) /* a fault comes again by itself */
        raise(number);
}

void guard_mapping(const struct mapping *m)
{
    struct sigaction ours = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, found;
    if (sigaction(SIGBUS, &ours, &found) == 0 && found.sa_sigaction != on_fault)
        earlier = found;
    for (int i = 0; m->data && i < MOST_GUARDS; i++) {
        int used = i;
        atomic_compare_exchange_strong(&guards_used, &used, i + 1);
        const uint8_t *none = NULL;
        if (atomic_compare_exchange_strong(&guards[i].start, &none, m->data)) {
            guards[i].size = m->size;
            return;
        }
    }
}

static struct guard *guard_of(const struct mapping *m)
{
    for (struct guard *g = guards; m->data && g < guards + guards_used; g++)
        if (g->start == m->data)
            return g;
    return NULL;
}

void guard_release(const struct mapping *m)
{
    struct guard *g = guard_of(m);
    if (!g)
        return;
    g->size = 0;
    g->tripped = false;
    g->start = NULL;
}

bool guard_has_tripped(const struct mapping *m)
{
    const struct guard *g = guard_of(m);
    return g && g->tripped;
}

sigset_t guard_blockable_signals(void)
{
    sigset_t signals;
    sigfillset(&signals);
    sigdelset(&signals, SIGBUS);
    sigdelset(&signals, SIGSEGV);
    sigdelset(&signals, SIGFPE);
    sigdelset(&signals, SIGILL);
    return signals;
}

bool guard_start_thread(pthread_t *thread, void *(*run)(void *), void *context, struct error *err)
{
    sigset_t all = guard_blockable_signals(), before;
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return !cause || fail(err, "cannot start a thread; too many are running");
}
