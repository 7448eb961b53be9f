#include "culprit/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool cannot_write(const char *path, culprit_error *error) {
    return FAIL(error, "cannot write %s: %s", path, strerror(errno));
}

bool draft_open(const char *path, file_draft *draft, culprit_error *error) {
    char *resolved = realpath(path, NULL);
    bool too_long = !resolved && errno == ENAMETOOLONG;
    *draft = (file_draft){.fd = -1, .target = resolved ? resolved : text_copy(path)};
    if (too_long)
        return cannot_write(path, error);
    const char *slash = strrchr(draft->target, '/');
    int folder = slash ? (int)(slash + 1 - draft->target) : 0;
    if (!draft->target[folder])
        return FAIL(error, "cannot write '%s': it is not the name of a file", path);
    /* Not mkstemp: its mode ignores the umask and the folder's default ACL. */
    char *hidden = text_format("%.*s.culprit-%d-%.0f.tmp", folder, draft->target, (int)getpid(),
                               1e9 * clock_seconds());
    draft->fd = open(hidden, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (draft->fd < 0) {
        cannot_write(path, error);
        free(hidden);
        return false;
    }
    draft->hidden = hidden;
    return true;
}

bool draft_publish(file_draft *draft, bool replace, culprit_error *error) {
    struct stat old;
    if (replace && stat(draft->target, &old) == 0 && fchmod(draft->fd, old.st_mode & 0777) != 0)
        return cannot_write(draft->target, error);
    if (fsync(draft->fd) != 0)
        return cannot_write(draft->target, error);
    if (!replace) {
        /* Claiming the name first works on every file system; link and RENAME_NOREPLACE do not. */
        int claim = open(draft->target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (claim < 0 || close(claim) != 0)
            return cannot_write(draft->target, error);
    }
    if (rename(draft->hidden, draft->target) != 0)
        return cannot_write(draft->target, error);
    free(draft->hidden);
    draft->hidden = NULL;
    return true;
}

void draft_close(file_draft *draft) {
    if (draft->fd >= 0)
        close(draft->fd);
    if (draft->hidden)
        unlink(draft->hidden);
    free(draft->hidden);
    free(draft->target);
    *draft = (file_draft){.fd = -1};
}
