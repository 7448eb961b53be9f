#include "checks.h"

#include <string.h>

const culprit_check *check_find(const char *name) {
    static const culprit_check *const checks[] = {
        NULL,
    };
    for (const culprit_check *const *check = checks; *check; check++)
        if (strcmp((*check)->name, name) == 0)
            return *check;
    return NULL;
}
