#include "culprit/base.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>

char *shipped_path(const char *relative) {
    char *program = realpath("/proc/self/exe", NULL);
    if (!program)
        return text_copy(relative);
    /* Programs stand in PREFIX/bin or in PREFIX/libexec/culprit. */
    char *prefix = dirname(dirname(program));
    const char *last = strrchr(prefix, '/');
    if (last && strcmp(last, "/libexec") == 0)
        prefix = dirname(prefix);
    char *path = text_format("%s/%s", prefix, relative);
    free(program);
    return path;
}
