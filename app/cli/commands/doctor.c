/* hearth doctor: what was found on this computer, and what to do about anything amiss. */
#include <langinfo.h>
#include <libgen.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "app/cli/commands.h"
#include "app/cli/config.h"
#include "app/model/loader.h"
#include "app/output/console.h"
#include "app/output/json.h"
#include "cuda/gpu.h"
#include "data/chats.h"
#include "data/paths.h"
#include "engine/base/memory.h"
#include "engine/cpu/device.h"

#define GIGABYTE UINT64_C(1000000000)

enum verdict { FINE, NOTE, BROKEN };

struct checkup {
    const struct settings *settings;
    json_t *checks; /* NULL when printing for a person */
    int broken;
};

static void print_finding(const char *topic, enum verdict verdict, char *text)
{
    static const char *const marks[] = {"ok", "note", "FIX"};
    printf("%-5s%-10s", marks[verdict], topic);
    for (char *rest = text; rest;) {
        console_write(stdout, strsep(&rest, "\n"));
        printf("\n%*s", rest ? 15 : 0, "");
    }
}

/* Lines after the first say what to do. */
__attribute__((format(printf, 4, 5))) static void
report(struct checkup *c, const char *topic, enum verdict verdict, const char *format, ...)
{
    static const char *const names[] = {"ok", "note", "broken"};
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    c->broken += verdict == BROKEN;
    if (c->checks)
        json_array_append_new(c->checks, json_pack("{ss ss so}", "topic", topic, "status",
                                                   names[verdict], "text", output_string(text)));
    else
        print_finding(topic, verdict, text);
}

static void check_processor(struct checkup *c)
{
    struct error err;
    const char *level = cpu_level(&err);
    int threads = c->settings->threads ? c->settings->threads : pool_default_threads();
    if (!level)
        report(c, "CPU", BROKEN, "%s", err.message);
    else if (strcmp(level, "portable") == 0)
        report(c, "CPU", NOTE, "%d threads, plain C kernels, which are several times slower\n%s",
               threads,
               paths_variable("HEARTH_CPU") ? "Unset HEARTH_CPU to use vector instructions."
                                            : "In a virtual machine, pass the host's CPU through.");
    else
        report(c, "CPU", FINE, "%d threads, %s kernels", threads, level);

    uint64_t bytes = memory_available("");
    bool small = bytes < 2 * GIGABYTE;
    report(c, "memory", small ? NOTE : FINE, "%s available%s", format_bytes(bytes).text,
           small ? "\nThe default model will be slow; try " QUICK_MODEL "." : "");
}

static void check_card(struct checkup *c, struct gpu *gpu)
{
    const struct gpu_facts *facts = gpu_facts(gpu);
    struct error err;
    uint64_t available;
    struct pool *pool = pool_open(c->settings->threads, &err);
    if (pool && gpu_available_bytes(gpu, &available, &err) &&
        gpu_self_check(gpu, pool, available, NULL, &err))
        report(c, "GPU", FINE, "%s, %s usable of %s; sm_%d, CUDA %d.%d; agrees with the CPU%s",
               facts->name, format_bytes(available).text, format_bytes(facts->total_bytes).text,
               facts->capability, facts->driver / 1000, facts->driver % 1000 / 10,
               facts->uses_tensor_cores ? "" : ", without tensor cores");
    else
        report(c, "GPU", NOTE, "%s cannot be used\n%s", facts->name, err.message);
    pool_close(pool);
}

static void check_gpu(struct checkup *c)
{
    if (c->settings->gpu == GPU_OFF) {
        report(c, "GPU", FINE, "turned off in the settings");
        return;
    }
    struct error err;
    enum gpu_fault fault;
    struct gpu *gpu = gpu_open(c->settings->gpu, console_progress(), &fault, &err);
    console_progress_end();
    if (gpu)
        check_card(c, gpu);
    else if (fault == GPU_ABSENT)
        report(c, "GPU", FINE, "no GPU, so the CPU does the work\n%s", err.message);
    else
        report(c, "GPU", NOTE, "%s\n%s", gpu_fault_note(fault), err.message);
    gpu_close(gpu);
}

static bool terminal_is_described(const char *name)
{
    char *own = paths_home(".terminfo", &(struct error){0});
    const char *folders[] = {paths_variable("TERMINFO"), own, "/etc/terminfo", "/lib/terminfo",
                             "/usr/share/terminfo"};
    bool found = paths_variable("TERMINFO_DIRS"); /* then the user knows where it is */
    for (size_t i = 0; !found && i < COUNT_OF(folders); i++) {
        char *path = folders[i] ? string_format("%s/%c/%s", folders[i], *name, name) : NULL;
        found = path && file_exists(path);
        free(path);
    }
    free(own);
    return found;
}

static void check_terminal(struct checkup *c)
{
    const char *name = paths_variable("TERM");
    if (!name || strcmp(name, "dumb") == 0)
        report(c, "terminal", NOTE, "TERM is %s\nThe chat needs a terminal; 'hearth ask' does not.",
               name ? name : "not set");
    else if (!terminal_is_described(name))
        report(c, "terminal", NOTE,
               "%s is unknown here, so it is taken for xterm-256color\n"
               "Install ncurses-term, or the terminal's own terminfo entry.",
               name);
    else
        report(c, "terminal", FINE, "%s%s%s", name, paths_variable("TMUX") ? ", inside tmux" : "",
               paths_variable("NO_COLOR") ? ", without colour (NO_COLOR)" : "");

    locale_t locale = newlocale(LC_CTYPE_MASK, "", NULL);
    const char *encoding = locale ? nl_langinfo_l(CODESET, locale) : "not installed";
    if (strcmp(encoding, "UTF-8") == 0)
        report(c, "locale", FINE, "UTF-8");
    else
        report(c, "locale", NOTE, "%s\nIf the terminal speaks UTF-8, set LANG=C.UTF-8.",
               locale ? "not UTF-8" : encoding);
    if (locale)
        freelocale(locale);
}

/* Cuts `path` down to its nearest part that exists: where the rest would be created. */
static const char *existing_part(char *path)
{
    while (!file_exists(path) && strchr(path, '/'))
        path = dirname(path);
    return path;
}

static void check_folder(struct checkup *c, const char *topic, enum place place, uint64_t wanted)
{
    struct error err;
    char *path = paths_find(place, NULL, &err), *copy = path ? strdup(path) : NULL;
    const char *base = copy ? existing_part(copy) : NULL;
    struct stat status;
    struct statvfs disk;
    if (!base) {
        report(c, topic, BROKEN, "%s", path ? "out of memory" : err.message);
    } else if (stat(base, &status) != 0 || !S_ISDIR(status.st_mode) ||
               access(base, W_OK | X_OK) != 0 || statvfs(base, &disk) != 0) {
        report(c, topic, BROKEN, "%s cannot be written\nMake %s a folder of yours, or set %s.",
               path, base, place == PLACE_DATA ? "XDG_DATA_HOME" : "XDG_CACHE_HOME");
    } else {
        uint64_t room = (uint64_t)disk.f_bavail * disk.f_frsize;
        report(c, topic, room < wanted ? NOTE : FINE, "%s, %s free%s", path,
               format_bytes(room).text,
               room < wanted ? "\nThat is little; 'hearth models' shows what could go." : "");
    }
    free(copy);
    free(path);
}

static void check_config(struct checkup *c)
{
    char *path = paths_find(PLACE_CONFIG, CONFIG_NAME, &(struct error){0});
    if (c->settings->config_problems)
        report(c, "config", NOTE, "%s", c->settings->config_problems);
    else if (path)
        report(c, "config", FINE, "%s%s", path, file_exists(path) ? "" : " (none yet)");
    free(path);
}

static void check_chats(struct checkup *c)
{
    struct error err;
    bool exists = chats_exist();
    struct chats *db = exists ? chats_open_watched(NULL, console_progress(), &err) : NULL;
    struct chat_list list = {0};
    if (!exists || (db && chats_list(db, 0, &list, &err)))
        report(c, "chats", FINE, "%zu stored", list.count);
    else
        report(c, "chats", BROKEN, "%s", err.message);
    chat_list_free(&list);
    chats_close(db);
}

static void check_model(struct checkup *c)
{
    char *name = loader_model_name(c->settings);
    struct stored_model stored = {0};
    struct source *source = NULL;
    struct error err;
    if (!name)
        return;
    if (!store_find(name, STORE_WEIGHTS, &stored, &err) ||
        (stored.source && !(source = source_open(stored.source, &err))))
        report(c, "model", NOTE, "%s\nChoose another with -m MODEL.", err.message);
    else if (!source)
        report(c, "model", FINE, "%s, to be downloaded when first used", name);
    else
        report(c, "model", FINE, "%s: %s, %s, %s", name, source_info(source)->family,
               source_info(source)->format, format_bytes(source_info(source)->bytes).text);
    source_close(source);
    stored_model_free(&stored);
    free(name);
}

bool command_doctor(const struct settings *settings, struct error *err)
{
    struct checkup c = {.settings = settings};
    if (settings->json && !(c.checks = json_array()))
        return fail_memory(err);
    report(&c, "hearth", FINE, "version %s", HEARTH_VERSION);
    check_processor(&c);
    check_gpu(&c);
    check_terminal(&c);
    check_config(&c);
    check_folder(&c, "data", PLACE_DATA, GIGABYTE / 10);
    check_folder(&c, "cache", PLACE_CACHE, 6 * GIGABYTE);
    check_chats(&c);
    check_model(&c);
    if (c.checks && !output_print(json_pack("{sb so}", "ok", !c.broken, "checks", c.checks), err))
        return false;
    fflush(stdout);
    return !c.broken ||
           fail(err, "%d %s fixing", c.broken, c.broken == 1 ? "thing needs" : "things need");
}
