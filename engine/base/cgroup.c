#include "engine/base/cgroup.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

#include "engine/base/numbers.h"

static int64_t least_up_from(const char *root, const char *mount, char *group, cgroup_limit *limit)
{
    int64_t least = INT64_MAX;
    for (char *cut = strchr(group, '\0'); cut; cut = strrchr(group, '/')) {
        char folder[PATH_MAX];
        *cut = '\0';
        snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s%s%s", root, *mount ? "/" : "", mount,
                 group);
        int64_t own = limit(folder);
        least = MIN(least, own);
    }
    return least;
}

static bool lists(char *controllers, const char *wanted)
{
    for (char *name; (name = strsep(&controllers, ":,"));)
        if (strcmp(name, wanted) == 0)
            return true;
    return false;
}

int64_t cgroup_least(const char *root, const char *controller, cgroup_limit *limit)
{
    int64_t least = INT64_MAX;
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *groups = fopen(line, "re");
    while (groups && fgets(line, sizeof line, groups)) { /* NUMBER:CONTROLLERS:PATH */
        line[strcspn(line, "\n")] = '\0';
        bool unified = strncmp(line, "0::", 3) == 0;
        char *group = strchr(line, '/');
        if (!group || group == line)
            continue;
        group[-1] = '\0';
        if (unified || lists(line, controller)) {
            int64_t own = least_up_from(root, unified ? "" : controller, group, limit);
            least = MIN(least, own);
        }
    }
    if (groups)
        fclose(groups);
    return least;
}
