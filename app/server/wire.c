#include "app/server/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "app/cli/option_table.h"
#include "data/paths.h"
#include "engine/base/file.h"
#include "engine/pack/archive_format.h"

enum { PARCEL_LIMIT_BYTES = 1 << 30 };

void greeting_walk(struct parcel *p, void *greeting)
{
    (void)p, (void)greeting;
}

uint64_t wire_build(void)
{
    struct mapping program;
    if (!mapping_open(&program, "/proc/self/exe", &(struct error){0}))
        return (uint64_t)getpid(); /* like no other */
    uint64_t sum = archive_sum(0, program.data, program.size);
    mapping_close(&program);
    return sum;
}

void wire_describe_option(struct buffer *out, const struct settings *settings, int row)
{
    const struct option_row *option = &option_table[row];
    const void *field = (const char *)settings + option->offset;
    buffer_printf(out, "\n%s=", option->name);
    if (option->kind == OPTION_FLAG)
        buffer_printf(out, "%d", *(const bool *)field);
    else if (option->kind <= OPTION_WORD)
        buffer_printf(out, "%.200s",
                      *(const char *const *)field ? *(const char *const *)field : "");
    else if (option->kind == OPTION_SIZE || option->kind == OPTION_SPARSITY)
        for (int i = 0; i < 8; i++)
            buffer_printf(out, "%02x", ((const uint8_t *)field)[i]);
    else
        buffer_printf(out, "%d", *(const int *)field);
    buffer_add(out, "\n");
}

/* The socket is beside the database that both ends use, and a home that is shared has one for each
 * computer. An address is shorter than a path may be, so it goes through the folder's descriptor,
 * which is returned. */
static int find_address(struct sockaddr_un *address)
{
    char *path = paths_find(PLACE_DATA, NULL, &(struct error){0});
    int folder = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    free(path);
    struct utsname system = {0};
    uname(&system);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path, sizeof address->sun_path, "/proc/self/fd/%d/%s.socket", folder,
             system.nodename);
    return folder;
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static bool keep_if_own(struct wire *w)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    bool own = getsockopt(w->descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
               peer.uid == geteuid();
    if (!own)
        wire_close(w);
    return own;
}

bool wire_connect(struct wire *w)
{
    struct sockaddr_un address;
    int folder = find_address(&address);
    *w = (struct wire){.descriptor = folder < 0 ? -1 : new_socket()};
    if (w->descriptor >= 0 && connect(w->descriptor, (void *)&address, sizeof address) != 0)
        wire_close(w);
    if (folder >= 0)
        close(folder);
    return w->descriptor >= 0 && keep_if_own(w);
}

bool wire_accept(struct wire *w, int listener)
{
    *w = (struct wire){.descriptor = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)};
    return w->descriptor >= 0 && keep_if_own(w);
}

int wire_listen(struct error *err)
{
    struct wire other;
    if (wire_connect(&other)) {
        wire_close(&other);
        fail(err, "another server of yours is running, and hearth and ask attach to that one");
        return -1;
    }
    free(paths_create(PLACE_DATA, "socket", err));
    struct sockaddr_un address;
    int folder = find_address(&address), listener = folder < 0 ? -1 : new_socket();
    if (listener >= 0)
        unlink(address.sun_path); /* as a killed server leaves it */
    bool ok = listener >= 0 && bind(listener, (void *)&address, sizeof address) == 0 &&
              chmod(address.sun_path, 0600) == 0 && listen(listener, SOMAXCONN) == 0;
    if (!ok)
        fail_errno(err, "cannot make a socket beside the chats, so hearth and ask cannot attach");
    if (!ok && listener >= 0)
        close(listener);
    if (folder >= 0)
        close(folder);
    return ok ? listener : -1;
}

void wire_stop_listening(int listener)
{
    struct sockaddr_un address;
    int folder = find_address(&address);
    if (folder >= 0) {
        unlink(address.sun_path);
        close(folder);
    }
    close(listener);
}

void wire_close(struct wire *w)
{
    if (w->descriptor >= 0)
        close(w->descriptor);
    free(w->block);
    buffer_free(&w->out);
    *w = WIRE_CLOSED;
}

void wire_put(struct wire *w, const void *object, size_t object_bytes, parcel_walk *walk)
{
    uint64_t size = 0;
    buffer_append(&w->out, &size, sizeof size);
    size_t start = w->out.size;
    parcel_pack(&w->out, object, object_bytes, walk);
    size = w->out.size - start;
    if (!w->out.failed)
        memcpy(w->out.data + start - sizeof size, &size, sizeof size);
}

static bool would_block(void)
{
    return errno == EAGAIN || errno == EINTR;
}

bool wire_flush(struct wire *w)
{
    if (w->out.failed)
        return false;
    while (w->sent < w->out.size) {
        ssize_t sent =
            send(w->descriptor, w->out.data + w->sent, w->out.size - w->sent, MSG_NOSIGNAL);
        if (sent < 0)
            return would_block();
        w->sent += sent;
    }
    buffer_free(&w->out);
    w->sent = 0;
    return true;
}

bool wire_is_flushed(const struct wire *w)
{
    return w->out.size == 0;
}

/* Reads no further than the parcel's end, so that poll tells whether another is waiting. */
bool wire_take(struct wire *w, void **object, size_t object_bytes, parcel_walk *walk)
{
    *object = NULL;
    for (;;) {
        char *into = w->block ? w->block : (char *)&w->size;
        size_t wanted = w->block ? w->size : sizeof w->size;
        ssize_t got = read(w->descriptor, into + w->arrived, wanted - w->arrived);
        if (got <= 0)
            return got < 0 && would_block();
        if ((w->arrived += got) < wanted)
            continue;
        w->arrived = 0;
        if (w->block)
            break;
        if (w->size == 0 || w->size > PARCEL_LIMIT_BYTES || !(w->block = malloc(w->size)))
            return false;
    }
    if (!parcel_unpack(w->block, w->size, object_bytes, walk))
        return false;
    *object = w->block;
    w->block = NULL;
    return true;
}
