/* One GET at a time, with the headers that the hub speaks through. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "engine/base/error.h"

/* Headers are "" when absent. */
struct http_response {
    long status;
    bool redirected;
    /* From the first response that has them, which is the hub's own and may be a redirect. */
    char commit[80], linked_etag[80];
    /* From the last. */
    char etag[80], content_range[80], error_code[80], error_message[400], link[2048];
    char rate_limit[120], retry_after[40];
};

struct http_request {
    const char *url;
    const char *token;               /* or NULL; a redirect to another host never gets it */
    uint64_t range_start, range_end; /* in bytes, past the last; all of it if the end is 0 */
    /* Gets the body of a successful response, in pieces. Either may fail the request. */
    bool (*receive)(void *context, const struct http_response *response, const char *bytes,
                    size_t size, struct error *err);
    /* Called often, and about once a second while nothing arrives. */
    bool (*tick)(void *context, struct error *err);
    void *context;
};

enum http_result {
    HTTP_ANSWERED,    /* with any status */
    HTTP_UNREACHABLE, /* these two set `err` to libcurl's reason */
    HTTP_DROPPED,
    HTTP_STOPPED, /* by a callback, or for want of memory */
};

/* Keeps connections between requests. */
struct http;

struct http *http_open(struct error *err);
void http_close(struct http *http);
enum http_result http_get(struct http *http, const struct http_request *request,
                          struct http_response *response, struct error *err);
