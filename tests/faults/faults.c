/* A library to preload, which counts the calls that change files and spoils a chosen one.
 *
 *   FAULT_FOLDER  only files under this folder count
 *   FAULT_AT      the number of the call, from 1
 *   FAULT_KIND    kill: die in the middle of it; once: no space for it; full: nor for any later;
 *                 stall: it takes two seconds
 *   FAULT_MARK    a file to create when that call is reached
 *   FAULT_NFS     if set, every folder seems to be on NFS */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

enum verdict { PASS, NO_SPACE, KILL };

static atomic_long calls;

static enum verdict judge_path(const char *path)
{
    const char *folder = getenv("FAULT_FOLDER"), *at = getenv("FAULT_AT");
    if (!folder || !at || strncmp(path, folder, strlen(folder)) != 0)
        return PASS;
    const char *kind = getenv("FAULT_KIND");
    long past = ++calls - strtol(at, NULL, 10);
    if (past < 0 || (past > 0 && (strcmp(kind, "once") == 0 || strcmp(kind, "stall") == 0)))
        return PASS;
    close(creat(getenv("FAULT_MARK"), 0600));
    if (strcmp(kind, "stall") == 0) {
        sleep(2);
        return PASS;
    }
    return strcmp(kind, "kill") == 0 ? KILL : NO_SPACE;
}

static enum verdict judge(int descriptor)
{
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 ? judge_path(path) : PASS;
}

static bool spoils(enum verdict verdict)
{
    if (verdict == KILL)
        raise(SIGKILL);
    if (verdict == NO_SPACE)
        errno = ENOSPC;
    return verdict != PASS;
}

/* The C library's own names for these parameters are reserved. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

ssize_t write(int descriptor, const void *bytes, size_t size)
{
    enum verdict verdict = judge(descriptor);
    ssize_t wrote = REAL(write)(descriptor, bytes, verdict == PASS ? size : size / 2);
    return spoils(verdict) ? -1 : wrote;
}

ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset)
{
    enum verdict verdict = judge(descriptor);
    ssize_t wrote = REAL(pwrite)(descriptor, bytes, verdict == PASS ? size : size / 2, offset);
    return spoils(verdict) ? -1 : wrote;
}

ssize_t pwrite64(int descriptor, const void *bytes, size_t size, off64_t offset)
{
    return pwrite(descriptor, bytes, size, offset);
}

/* The machine itself stays up, so there is no need to wait for its disk. */
int fsync(int descriptor)
{
    return spoils(judge(descriptor)) ? -1 : 0;
}

int fdatasync(int descriptor)
{
    return fsync(descriptor);
}

int mkdir(const char *path, mode_t mode)
{
    return access(path, F_OK) != 0 && spoils(judge_path(path)) ? -1 : REAL(mkdir)(path, mode);
}

int rename(const char *from, const char *to)
{
    return spoils(judge_path(to)) ? -1 : REAL(rename)(from, to);
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    return spoils(judge_path(to)) ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

int statfs(const char *path, struct statfs *system)
{
    int result = REAL(statfs)(path, system);
    if (getenv("FAULT_NFS"))
        system->f_type = 0x6969;
    return result;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
