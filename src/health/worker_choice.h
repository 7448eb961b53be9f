/* The steps of health_choose_cuda_worker, which `doctor` takes one by one. */
#ifndef HEALTH_WORKER_CHOICE_H
#define HEALTH_WORKER_CHOICE_H

#include "python_environment.h"

/* The installed worker that fits this machine best, and its CUDA major version; NULL for none. */
char *worker_for_driver(int *major);
MUST_CHECK bool worker_for_python(const python_environment *python, char **worker_path,
                                  text_list *environment, culprit_error *error);

#endif
