/* Where the server listens. */
#pragma once

#include "engine/base/error.h"

#define DEFAULT_ADDRESS "127.0.0.1:8642"

struct address {
    int descriptor;
    char url[128];
    bool is_loopback;
};

/* Listens on "HOST:PORT", where an IPv6 host is in brackets, no host is loopback, and port 0 is any
 * that is free. */
bool address_listen(struct address *a, const char *text, struct error *err);
