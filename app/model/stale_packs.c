#include "app/model/stale_packs.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/base/buffer.h"

/* Files lie at MODEL/prepared/PRECISION/, and start with their source's fingerprint. */
enum { FILE_DEPTH = 4, FINGERPRINT_LETTERS = 12 };

static bool is_stale_pack(const char *path)
{
    static const char opening[] = "HEARTH\r\npack 1";
    char found[sizeof opening];
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return false;
    bool stale = read(descriptor, found, sizeof found) == sizeof found &&
                 memcmp(found, opening, sizeof found) == 0;
    close(descriptor);
    return stale;
}

static int visit(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    if (place->level == 2 && type == FTW_D && strcmp(path + place->base, "prepared") != 0)
        return FTW_SKIP_SUBTREE;
    if (place->level != FILE_DEPTH || type != FTW_F || !is_stale_pack(path))
        return FTW_CONTINUE;
    char *folder = strndup(path, place->base);
    DIR *listing = folder ? opendir(folder) : NULL;
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (strncmp(entry->d_name, path + place->base, FINGERPRINT_LETTERS) == 0)
            unlinkat(dirfd(listing), entry->d_name, 0);
    if (listing)
        closedir(listing);
    free(folder);
    return FTW_CONTINUE;
}

void stale_packs_remove(const char *cache)
{
    char *models = string_format("%s/../..", cache);
    if (models)
        nftw(models, visit, FILE_DEPTH, FTW_PHYS | FTW_ACTIONRETVAL);
    free(models);
}
