#include "catalog.h"

#include <strings.h>

extern const catalog_check catalog_command;

const catalog_check *const *catalog_checks(void) {
    static const catalog_check *const checks[] = {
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
