/* Which release a library file is. It goes by the files, since libcublas answers version calls with
 * the version of whichever libcublasLt it was loaded with. */
#ifndef HEALTH_LIBRARIES_H
#define HEALTH_LIBRARIES_H

#include "culprit/base.h"

typedef enum {
    LIBRARY_CUBLAS,
    LIBRARY_CUBLAS_LT,
    LIBRARY_CUDART,
    LIBRARY_NCCL,
    LIBRARY_JIT_LINK,
    LIBRARY_DRIVER,
    LIBRARY_NVML,
    LIBRARY_NCCL_NET,
    LIBRARY_OPENBLAS,
    LIBRARY_KIND_COUNT
} library_kind;
const char *library_name(library_kind kind); /* "libcublas" */

typedef struct {
    library_kind kind;
    char *path;         /* with links resolved */
    int major;          /* of its file name; 0 where that has none */
    char version[32];   /* empty where no file says */
    const char *source; /* what says so: "file name", "pip package" or "contents" */
    char built_for[8];  /* NCCL: the CUDA version that it was compiled with */
    char build_id[41];
    bool replaced; /* a pip package installed this path, but not this file */
} library_file;

/* Starts as {0}. */
typedef struct {
    library_file *files;
    size_t count;
} library_set;

/* Passes over other libraries, and files that are in the set already. */
void libraries_add(library_set *set, const char *path);
/* The first of its kind, and of that major version unless it is 0; or NULL. */
const library_file *libraries_find(const library_set *set, library_kind kind, int major);
void libraries_free(library_set *set);
library_set libraries_mapped_here(void);

/* The version, or failing that what tells this build from others: "13+build.1a2b3c4d". */
void library_release(const library_file *file, char *text, size_t size);
/* Whether a libcublas has the libcublasLt of another release; if so, says how. */
bool libraries_mixed(const library_set *set, char *reason, size_t size);

#endif
