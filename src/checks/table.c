#include "checks.h"

#include <string.h>

extern const culprit_check check_gemm;

const culprit_check *check_find(const char *name) {
    static const culprit_check *const checks[] = {
        &check_gemm,
        NULL,
    };
    for (const culprit_check *const *check = checks; *check; check++)
        if (strcmp((*check)->name, name) == 0)
            return *check;
    return NULL;
}
