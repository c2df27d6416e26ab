#include "data/models/hub.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "data/models/hash.h"
#include "data/models/name.h"
#include "data/models/others.h"
#include "data/paths.h"
#include "engine/base/clock.h"
#include "engine/base/file.h"
#include "engine/base/json.h"
#include "engine/base/numbers.h"

enum {
    RETRY_LIMIT = 4, /* in a row, with nothing gained */
    WAIT_LIMIT_SECONDS = 330,
    TOKEN_LIMIT_BYTES = 4096,
    PAGE_LIMIT = 100,
    PAGE_LIMIT_BYTES = 16 << 20,
    LISTED_FILE_LIMIT = 100000,
    NAME_LIMIT_BYTES = 1024,
    LONGEST_SKIP_BYTES = 64 << 20,
    RANGED_BYTES = 1 << 30, /* the hub refuses very large files without a range */
};
#define FILE_LIMIT_BYTES (INT64_C(1) << 44)
#define FIRST_RETRY_SECONDS 0.25

static bool is_offline(void)
{
    const char *value = paths_variable("HF_HUB_OFFLINE");
    return value && (!strcmp(value, "1") || !strcasecmp(value, "true") ||
                     !strcasecmp(value, "yes") || !strcasecmp(value, "on"));
}

static char *find_token(void)
{
    struct error ignored;
    struct buffer file = {0};
    const char *text = paths_variable("HF_TOKEN"), *path = paths_variable("HF_TOKEN_PATH");
    char *usual_path = text || path ? NULL : hugging_face_path("token", &ignored);
    if (!text && (path || (path = usual_path)) &&
        file_read(path, TOKEN_LIMIT_BYTES, &file, &ignored))
        text = file.data;
    text = text ? text + strspn(text, " \t\r\n") : "";
    char *token = *text ? strndup(text, strcspn(text, " \t\r\n")) : NULL;
    free(usual_path);
    buffer_free(&file);
    return token;
}

bool hub_open(struct hub *hub, const char *name, const struct progress *progress, struct error *err)
{
    *hub = (struct hub){.progress = progress};
    if (is_offline())
        return fail(err, "%s is not on this computer, and HF_HUB_OFFLINE forbids a download", name);
    const char *endpoint = paths_variable("HF_ENDPOINT");
    endpoint = endpoint ? endpoint : "https://huggingface.co";
    hub->endpoint = strndup(endpoint, strlen(endpoint) - ends_with(endpoint, "/"));
    hub->repository = name_repository(name);
    hub->token = find_token();
    hub->token_source = paths_variable("HF_TOKEN") ? "HF_TOKEN" : "it with 'hf auth login'";
    char *revision = name_revision(name);
    snprintf(hub->revision, sizeof hub->revision, "%s", revision ? revision : "");
    free(revision);
    if (!hub->endpoint || !hub->repository || !hub->revision[0])
        return fail_memory(err);
    return (hub->http = http_open(err));
}

void hub_close(struct hub *hub)
{
    http_close(hub->http);
    free(hub->endpoint);
    free(hub->repository);
    free(hub->token);
    *hub = (struct hub){0};
}

/* The way of one address into a sink. */
struct transfer {
    struct hub *hub;
    const char *url, *name; /* the name is for messages */
    struct hub_sink *sink;
    uint64_t limit_bytes;
    bool exact;   /* the limit is its size, so it can be resumed */
    bool partial; /* or the limit is only as far as it is wanted */
    bool started; /* the body of the present response */
    struct http_response response;
};

/* A server's words may repeat the token, which must stay out of logs. */
static void hide_token(const struct hub *hub, struct http_response *r)
{
    if (hub->token && (strstr(r->error_message, hub->token) ||
                       strlen(r->error_message) + 1 == sizeof r->error_message))
        r->error_message[0] = '\0';
}

static bool fail_status(struct transfer *t, struct error *err)
{
    const struct hub *hub = t->hub;
    struct http_response *r = &t->response;
    if (r->status == 401 && hub->token_refused)
        fail(err,
             "the hub refused your token, and has no public model %s: check the spelling, or renew "
             "%s",
             hub->repository, hub->token_source);
    else if (!strcmp(r->error_code, "RevisionNotFound"))
        fail(err, "%s has no branch, tag or commit %s", hub->repository, hub->revision);
    else if (!strcmp(r->error_code, "GatedRepo"))
        fail(err, "%s is gated: accept its terms at %s/%s, %s", hub->repository, hub->endpoint,
             hub->repository, hub->token ? "as the owner of your token" : "then set HF_TOKEN");
    else if (!strcmp(r->error_code, "RepoNotFound") || (r->status == 401 && !hub->token))
        fail(err, "the hub has no model %s: check the spelling, or, if it is private, %s",
             hub->repository, hub->token ? "that your token may read it" : "set HF_TOKEN");
    else if (r->status == 403 || r->status == 404)
        fail(err, "%s does not offer %s of %s (HTTP %ld); check the name", hub->endpoint, t->name,
             hub->repository, r->status);
    else if (r->status == 429)
        fail(err, "the hub is limiting your requests; wait some minutes, or set HF_TOKEN");
    else
        fail(err, "%s answered HTTP %ld for %s; try again later", hub->endpoint, r->status,
             t->name);
    hide_token(hub, r);
    return r->error_message[0] &&
           fail(err, "%s (the hub says: %s)", err->message, r->error_message);
}

static bool on_tick(void *context, struct error *err)
{
    const struct transfer *t = context;
    const struct hub *hub = t->hub;
    if (hub->total_bytes == 0)
        return progress_report(hub->progress, "asking the hub", 0, 0, err);
    return progress_report(hub->progress, "downloading", hub->done_bytes + t->sink->size,
                           hub->total_bytes, err);
}

static bool on_receive(void *context, const struct http_response *response, const char *bytes,
                       size_t size, struct error *err)
{
    struct transfer *t = context;
    struct hub_sink *sink = t->sink;
    if (!t->started) {
        const char *range = strchr(response->content_range, ' ');
        uint64_t start = response->status == 206 && range ? strtoull(range, NULL, 10) : 0;
        if (start != 0 && start != sink->size)
            return fail(err, "the server sent the wrong part of %s; try again later", t->name);
        if (t->partial && sink->size - start > LONGEST_SKIP_BYTES) {
            t->hub->ignores_ranges = true;
            return fail(err, "the server cannot send a part of %s; pull it first", t->name);
        }
        sink->size = start;
        t->started = true;
    }
    bool enough = t->partial && size > t->limit_bytes - sink->size;
    if (enough)
        size = t->limit_bytes - sink->size;
    if (size > t->limit_bytes - sink->size)
        return fail(err, "the server sent more than the %" PRIu64 " bytes expected of %s",
                    t->limit_bytes, t->name);
    if (!sink->write(sink->context, sink->size, bytes, size, err))
        return false;
    sink->size += size;
    return !enough;
}

static enum http_result attempt(struct transfer *t, struct error *err)
{
    struct hub *hub = t->hub;
    struct http_request request = {t->url, .receive = on_receive, .tick = on_tick, .context = t};
    if (!hub->token_refused && starts_with(t->url, hub->endpoint) &&
        t->url[strlen(hub->endpoint)] == '/')
        request.token = hub->token;
    if (t->exact && (t->partial || t->sink->size > 0 || t->limit_bytes > RANGED_BYTES)) {
        request.range_start = t->sink->size;
        request.range_end = t->limit_bytes;
    }
    t->started = false;
    enum http_result result = http_get(hub->http, &request, &t->response, err);
    if (!hash_is_valid(hub->revision) && hash_is_valid(t->response.commit))
        memcpy(hub->revision, t->response.commit, sizeof hub->revision);
    if (result == HTTP_UNREACHABLE)
        fail(err,
             "cannot reach %s: %s; check the network, or give the path of a model on this "
             "computer",
             hub->endpoint, err->message);
    if (result == HTTP_DROPPED)
        fail(err, "the download of %s broke off: %s; run the command again to resume it", t->name,
             err->message);
    return result;
}

static double asked_wait_seconds(const struct http_response *r)
{
    const char *reset = strstr(r->rate_limit, "t=");
    return r->status == 429 && reset ? strtod(reset + 2, NULL) : strtod(r->retry_after, NULL);
}

static bool pause_for(const struct hub *hub, double seconds, struct error *err)
{
    for (double end = clock_seconds() + seconds; clock_seconds() < end; usleep(50000))
        if (!progress_report(hub->progress, "waiting for the hub", 0, 0, err))
            return false;
    return true;
}

static bool run_transfer(struct transfer *t, struct error *err)
{
    uint64_t furthest = t->sink->size;
    for (int failures = 0;; failures++) {
        enum http_result result = attempt(t, err);
        long status = t->response.status;
        bool whole = t->exact && t->sink->size == t->limit_bytes;
        if (t->partial && whole)
            return true;
        if (status == 401 && t->hub->token && !t->hub->token_refused) {
            t->hub->token_refused = true; /* it may have expired, and a public model needs none */
            continue;
        }
        if (result == HTTP_STOPPED || (result == HTTP_UNREACHABLE && failures == 0))
            return false;
        if (status / 100 == 2 && (t->exact ? whole : result == HTTP_ANSWERED))
            return true;
        if (result == HTTP_ANSWERED && status / 100 == 2)
            fail(err, "the server sent only a part of %s; run the command again", t->name);
        else if (result == HTTP_ANSWERED && !fail_status(t, err) && status != 429 && status < 500)
            return false;
        if (t->sink->size > furthest) {
            furthest = t->sink->size;
            failures = 0;
        }
        double wait = fmax(asked_wait_seconds(&t->response), FIRST_RETRY_SECONDS * (1 << failures));
        if (failures == RETRY_LIMIT || wait > WAIT_LIMIT_SECONDS || !pause_for(t->hub, wait, err))
            return false;
    }
}

static char *file_url(const struct hub *hub, const char *name)
{
    struct buffer url = {0};
    buffer_printf(&url, "%s/%s/resolve/%s/", hub->endpoint, hub->repository, hub->revision);
    for (const unsigned char *c = (const unsigned char *)name; *c; c++)
        buffer_printf(&url, (isascii(*c) && isalnum(*c)) || strchr("-._/", *c) ? "%c" : "%%%02X",
                      *c);
    return buffer_take(&url);
}

static void set_hash(struct listed_file *file, const char *hash)
{
    if (!file->hash[0] && hash_is_valid(hash))
        memcpy(file->hash, hash, strlen(hash) + 1);
}

bool hub_fetch(struct hub *hub, struct listed_file *file, struct hub_sink *sink, struct error *err)
{
    char *url = file_url(hub, file->name);
    struct transfer t = {hub, url, file->name, sink, file->bytes, .exact = true};
    bool ok = url ? run_transfer(&t, err) : fail_memory(err);
    /* After a redirect, the plain ETag is the storage's own, and another kind of hash. */
    set_hash(file, t.response.linked_etag);
    set_hash(file, t.response.redirected ? NULL : t.response.etag);
    free(url);
    return ok;
}

bool hub_fetch_part(struct hub *hub, const struct listed_file *file, uint64_t end,
                    struct hub_sink *sink, struct error *err)
{
    char *url = file_url(hub, file->name);
    struct transfer t = {hub, url, file->name, sink, end, .exact = true, .partial = true};
    bool ok = url ? sink->size >= end || run_transfer(&t, err) : fail_memory(err);
    free(url);
    return ok;
}

static bool write_to_buffer(void *context, uint64_t offset, const char *bytes, size_t size,
                            struct error *err)
{
    struct buffer *out = context;
    buffer_truncate(out, offset);
    buffer_append(out, bytes, size);
    return !out->failed || fail_memory(err);
}

bool hub_read(struct hub *hub, const struct listed_file *file, size_t limit_bytes,
              struct buffer *out, struct error *err)
{
    if (file->bytes > limit_bytes)
        return fail(err, "%s is too large: the limit is %zu bytes", file->name, limit_bytes);
    struct listed_file copy = *file;
    return hub_fetch(hub, &copy, &(struct hub_sink){write_to_buffer, out, 0}, err);
}

static bool add_page(const json_t *page, struct listing *files, struct error *err)
{
    size_t index;
    const json_t *entry;
    json_array_foreach (page, index, entry) {
        const json_t *large = json_object_get(entry, "lfs");
        const char *path, *hash = NULL;
        int64_t size;
        if (!json_member_is(entry, "type", "file") || !json_get_string(entry, "path", &path) ||
            !json_get_integer(entry, "size", &size) || size < 0 || size > FILE_LIMIT_BYTES ||
            strlen(path) > NAME_LIMIT_BYTES)
            continue;
        struct listed_file *file = listing_add(files, path, size);
        if (!file)
            return fail_memory(err);
        json_get_string(json_is_object(large) ? large : entry, "oid", &hash);
        set_hash(file, hash);
    }
    return true;
}

/* From `<address>; rel="next"`, whose last quote is gone. NULL on the last page. */
static char *next_page_url(const char *link)
{
    const char *relation = strstr(link, "rel=\"next");
    const char *start = relation ? memrchr(link, '<', relation - link) : NULL;
    return start ? strndup(start + 1, strcspn(start + 1, ">")) : NULL;
}

/* Replaces `url` by that of the next page. */
static bool list_page(struct hub *hub, char **url, struct listing *files, struct error *err)
{
    struct buffer body = {0};
    struct hub_sink sink = {write_to_buffer, &body, 0};
    struct transfer t = {hub, *url, "the list of files", &sink, PAGE_LIMIT_BYTES, .exact = false};
    bool ok = run_transfer(&t, err);
    json_t *page = ok ? json_parse(buffer_text(&body), body.size, t.name, err) : NULL;
    if (ok && !json_is_array(page))
        ok = fail(err,
                  "%s did not answer with a list of files; check HF_ENDPOINT, and whether "
                  "the network wants you to log in",
                  hub->endpoint);
    ok = ok && add_page(page, files, err);
    json_decref(page);
    buffer_free(&body);
    free(*url);
    *url = next_page_url(t.response.link);
    return ok;
}

bool hub_list(struct hub *hub, struct listing *files, struct error *err)
{
    char *url = string_format("%s/api/models/%s/tree/%s?recursive=true", hub->endpoint,
                              hub->repository, hub->revision);
    bool ok = url || fail_memory(err);
    for (int pages = 1; ok && url; pages++) {
        ok = list_page(hub, &url, files, err);
        if (ok && (files->count > LISTED_FILE_LIMIT || (url && pages == PAGE_LIMIT)))
            ok = fail(err, "%s has too many files to list: the limit is %d, in %d pages",
                      hub->repository, LISTED_FILE_LIMIT, PAGE_LIMIT);
    }
    free(url);
    return ok;
}
