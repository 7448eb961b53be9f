#include "checks.h"

#include <string.h>

extern const culprit_check check_init;
extern const culprit_check check_collective;
extern const culprit_check check_links;
extern const culprit_check check_gemm;
extern const culprit_check check_replica;
extern const culprit_check check_memory;
extern const culprit_check check_sm;
extern const culprit_check check_transfer;
extern const culprit_check check_health;
extern const culprit_check check_command;

const culprit_check *check_find(const char *name) {
    static const culprit_check *const checks[] = {
        &check_init,   &check_collective, &check_links,   &check_gemm,
        &check_health, &check_command,    &check_replica, &check_memory,
        &check_sm,     &check_transfer,   NULL,
    };
    for (const culprit_check *const *check = checks; *check; check++)
        if (strcmp((*check)->name, name) == 0)
            return *check;
    return NULL;
}
