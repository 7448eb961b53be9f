/* A file that is written under a hidden name beside its place, and appears there whole. */
#ifndef CULPRIT_DRAFT_H
#define CULPRIT_DRAFT_H

#include "culprit/base.h"

typedef struct {
    int fd;       /* for reading and writing */
    char *target; /* where it will appear; a symbolic link is followed */
    char *hidden; /* NULL once published */
} file_draft;

MUST_CHECK bool draft_open(const char *path, file_draft *draft, culprit_error *error);
/* Syncs the file and moves it into place, where it stays open. A file that it replaces passes on
 * its permissions. */
MUST_CHECK bool draft_publish(file_draft *draft, bool replace, culprit_error *error);
/* Closes the file, and removes it unless it was published. Follows any `draft_open`. */
void draft_close(file_draft *draft);

#endif
