/* The ranks' inventories, as a table of traits that can be compared. */
#ifndef BLAME_SOFTWARE_H
#define BLAME_SOFTWARE_H

#include "blame_dossier.h"

enum {
    MAX_TRAITS = 128
};

typedef struct {
    char *name;       /* "driver", "libnccl", "NCCL_ALGO" */
    bool is_variable; /* so that having no value is a value too, and not a gap */
    bool is_software;
} software_trait;

typedef struct {
    software_trait traits[MAX_TRAITS]; /* those likeliest to matter come first */
    size_t trait_count;
    int32_t *image_of; /* by rank: equal for equal inventories */
    size_t image_count;
    char **values; /* [image][MAX_TRAITS]; NULL where there is none */
} software_table;

software_table software_open(const culprit_run *run);
void software_close(software_table *table);
/* NULL where it is not known. */
const char *software_value(const software_table *table, size_t trait, int32_t rank);

#endif
