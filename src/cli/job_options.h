/* The options of `run`, `launch` and `drill`, which overlap. */
#ifndef CLI_JOB_OPTIONS_H
#define CLI_JOB_OPTIONS_H

#include "cluster.h"

enum {
    TAKES_RUN_OPTIONS = 1,
    TAKES_LAUNCH_OPTIONS = 2,
};

typedef struct {
    run_request run;
    launch_request launch;
    bool help;
    char default_file[48];
    text_buffer packed; /* the file of --arguments-from */
} job_options;

/* The options point into `argv`, and must be freed either way. */
MUST_CHECK bool job_options_parse(int argc, char **argv, int takes, job_options *options,
                                  culprit_error *error);
void job_options_free(job_options *options);

extern const char RUN_OPTIONS_HELP[];
extern const char LAUNCH_OPTIONS_HELP[];

#endif
