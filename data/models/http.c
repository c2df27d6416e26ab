#include "data/models/http.h"

#include <ctype.h>
#include <curl/curl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "data/models/name.h"
#include "data/paths.h"
#include "engine/base/buffer.h"
#include "engine/base/numbers.h"

enum { CONNECT_SECONDS = 20, STALL_SECONDS = 60, REDIRECT_LIMIT = 10, RECEIVE_BYTES = 512 << 10 };

struct http {
    CURL *curl;
    char reason[CURL_ERROR_SIZE];
    /* The request in progress. */
    const struct http_request *request;
    struct http_response *response;
    struct error *err;
    bool stopped;
};

/* Copies the value of the header `line`, without quotes, if it is the header `name`. */
static void keep_header(const char *line, size_t size, const char *name, char *value, size_t room)
{
    size_t start = strlen(name);
    if (size < start || strncasecmp(line, name, start) != 0 || *value)
        return;
    while (start < size && (isspace((unsigned char)line[start]) || line[start] == '"'))
        start++;
    while (size > start && (isspace((unsigned char)line[size - 1]) || line[size - 1] == '"'))
        size--;
    snprintf(value, room, "%.*s", (int)(size - start), line + start);
}

static void start_response(struct http_response *r, long status)
{
    struct http_response next = {.status = status};
    next.redirected = r->redirected || r->status / 100 == 3;
    memcpy(next.commit, r->commit, sizeof next.commit);
    memcpy(next.linked_etag, r->linked_etag, sizeof next.linked_etag);
    *r = next;
}

static size_t on_header(char *line, size_t one, size_t size, void *context)
{
    struct http *http = context;
    struct http_response *r = http->response;
    char status[16] = "";
    keep_header(line, size, "HTTP/", status, sizeof status);
    if (strchr(status, ' '))
        start_response(r, strtol(strchr(status, ' '), NULL, 10));
    keep_header(line, size, "X-Repo-Commit:", r->commit, sizeof r->commit);
    keep_header(line, size, "X-Linked-Etag:", r->linked_etag, sizeof r->linked_etag);
    keep_header(line, size, "ETag:", r->etag, sizeof r->etag);
    keep_header(line, size, "Content-Range:", r->content_range, sizeof r->content_range);
    keep_header(line, size, "X-Error-Code:", r->error_code, sizeof r->error_code);
    keep_header(line, size, "X-Error-Message:", r->error_message, sizeof r->error_message);
    keep_header(line, size, "Link:", r->link, sizeof r->link);
    keep_header(line, size, "RateLimit:", r->rate_limit, sizeof r->rate_limit);
    keep_header(line, size, "Retry-After:", r->retry_after, sizeof r->retry_after);
    return one * size;
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
    struct http *http = context;
    const struct http_request *request = http->request;
    if (http->response->status / 100 != 2)
        return 0; /* the headers say all that we need */
    http->stopped = !request->receive(request->context, http->response, bytes, size, http->err);
    return http->stopped ? 0 : one * size;
}

static int on_tick(void *context, curl_off_t total, curl_off_t done, curl_off_t total_sent,
                   curl_off_t sent)
{
    (void)total, (void)done, (void)total_sent, (void)sent;
    struct http *http = context;
    http->stopped = http->stopped || !http->request->tick(http->request->context, http->err);
    return http->stopped;
}

static void set_options(struct http *http)
{
    CURL *curl = http->curl;
    const char *timeout = paths_variable("HF_HUB_DOWNLOAD_TIMEOUT");
    const char *bundle = paths_variable("CURL_CA_BUNDLE");
    if (bundle || (bundle = paths_variable("SSL_CERT_FILE")))
        curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "hearth/" HEARTH_VERSION);
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "identity");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)REDIRECT_LIMIT);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME,
                     timeout ? MAX(1, strtol(timeout, NULL, 10)) : (long)STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BYTES);
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, http->reason);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, http);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, http);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, http);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
}

/* A secure request stays secure through its redirects. */
static void limit_protocols(CURL *curl, bool secure)
{
#if LIBCURL_VERSION_NUM >= 0x075500
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, secure ? "https" : "http,https");
#else
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS, CURLPROTO_HTTPS | (secure ? 0L : CURLPROTO_HTTP));
#endif
}

struct http *http_open(struct error *err)
{
    struct http *http = calloc(1, sizeof *http);
    if (!http || !(http->curl = curl_easy_init())) {
        free(http);
        fail_memory(err);
        return NULL;
    }
    set_options(http);
    return http;
}

void http_close(struct http *http)
{
    if (http)
        curl_easy_cleanup(http->curl);
    free(http);
}

static bool is_drop(CURLcode code)
{
    return code == CURLE_PARTIAL_FILE || code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR ||
           code == CURLE_GOT_NOTHING || code == CURLE_HTTP2 || code == CURLE_HTTP2_STREAM;
}

enum http_result http_get(struct http *http, const struct http_request *request,
                          struct http_response *response, struct error *err)
{
    *response = (struct http_response){0};
    http->request = request;
    http->response = response;
    http->err = err;
    http->stopped = false;
    char range[48];
    snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, request->range_start,
             request->range_end - 1);
    limit_protocols(http->curl, starts_with(request->url, "https:"));
    curl_easy_setopt(http->curl, CURLOPT_URL, request->url);
    curl_easy_setopt(http->curl, CURLOPT_RANGE, request->range_end ? range : NULL);
    curl_easy_setopt(http->curl, CURLOPT_XOAUTH2_BEARER, request->token);
    CURLcode code = curl_easy_perform(http->curl);
    if (http->stopped)
        return HTTP_STOPPED;
    if (code == CURLE_OK || code == CURLE_WRITE_ERROR)
        return HTTP_ANSWERED;
    fail(err, "%s", http->reason[0] ? http->reason : curl_easy_strerror(code));
    bool stalled = code == CURLE_OPERATION_TIMEDOUT && response->status;
    return is_drop(code) || stalled ? HTTP_DROPPED : HTTP_UNREACHABLE;
}
