/* What stands between a file's bytes and code that trusts a run. */
#ifndef STORE_STORE_VALIDATE_H
#define STORE_STORE_VALIDATE_H

#include "store_schema.h"

/* Ends every string, and refuses an enum that is out of range. */
MUST_CHECK bool validate_rows(const schema_table *table, void *rows, size_t count,
                              culprit_error *error);
/* The same for all of a run, and its indices; then settles the cells that a kill interrupted. */
MUST_CHECK bool validate_run(culprit_run *run, culprit_error *error);

#endif
