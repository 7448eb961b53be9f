/* The CUDA libraries of a Python environment, seen by letting its framework load them. */
#ifndef HEALTH_PYTHON_ENVIRONMENT_H
#define HEALTH_PYTHON_ENVIRONMENT_H

#include "libraries.h"

typedef struct {
    char version[16];
    char framework[16]; /* "torch", "jax" or "tensorflow"; empty where it has none */
    char framework_version[48];
    char cuda[16];           /* what the framework was built for; empty for a CPU build */
    text_list architectures; /* the same: "sm_90", "compute_90" */
    char failure[512];       /* why the framework or a library does not load, or empty */
    library_set loaded;
    library_set installed; /* the environment's own, loaded or not */
} python_environment;

/* `python` is an interpreter, or the folder of an environment. False when it is neither. */
MUST_CHECK bool python_inspect(const char *python, double seconds, python_environment *environment,
                               culprit_error *error);
void python_environment_free(python_environment *environment);
/* 0 where it has no CUDA. */
int python_cuda_major(const python_environment *environment);

#endif
