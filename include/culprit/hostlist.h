/* Host lists in Slurm's form: "gpu[01-03,07],login1". */
#ifndef CULPRIT_HOSTLIST_H
#define CULPRIT_HOSTLIST_H

#include "culprit/base.h"

enum {
    HOSTLIST_MAX_HOSTS = 65536,
    HOSTLIST_MAX_NAME = 127
};

/* Appends the names, each once, in the list's order. An empty list is valid. Commas or white
 * space part the names. On failure `hosts` is as it was. */
MUST_CHECK bool hostlist_expand(const char *list, text_list *hosts, culprit_error *error);
/* The shortest usual spelling of these names, in natural order. */
NEVER_NULL char *hostlist_fold(const text_list *hosts);

#endif
