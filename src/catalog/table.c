#include "catalog.h"

#include <strings.h>

extern const catalog_check catalog_replica;
extern const catalog_check catalog_memory;
extern const catalog_check catalog_sm;
extern const catalog_check catalog_transfer;
extern const catalog_check catalog_command;
extern const catalog_check catalog_init;
extern const catalog_check catalog_collective;
extern const catalog_check catalog_links;
extern const catalog_check catalog_gemm;
extern const catalog_check catalog_health;

const catalog_check *const *catalog_checks(void) {
    static const catalog_check *const checks[] = {
        &catalog_init,
        &catalog_gemm,
        &catalog_collective,
        &catalog_links,
        &catalog_replica,
        &catalog_memory,
        &catalog_sm,
        &catalog_transfer,
        &catalog_health,
        &catalog_command,
        NULL,
    };
    return checks;
}

const catalog_check *catalog_find(const char *name) {
    for (const catalog_check *const *check = catalog_checks(); *check; check++)
        if (strcasecmp((*check)->name, name) == 0)
            return *check;
    return NULL;
}
