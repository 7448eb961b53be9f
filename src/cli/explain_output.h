/* What `culprit explain` prints. */
#ifndef CLI_EXPLAIN_OUTPUT_H
#define CLI_EXPLAIN_OUTPUT_H

#include "explain.h"

void print_explanation(const explanation *found, bool json);
/* `files` has the printable name of each job's log. */
void print_jobs(const explanation *jobs, const text_list *files, bool json);

#endif
