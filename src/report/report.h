/* A run and its diagnosis, in each output format. */
#ifndef REPORT_REPORT_H
#define REPORT_REPORT_H

#include "culprit/finding.h"
#include "culprit/run.h"

#include <stdio.h>

typedef struct {
    const culprit_run *run;
    const culprit_diagnosis *diagnosis;
    const char *file; /* the run file's name, for the commands that a report suggests */
} report_input;

typedef struct {
    const char *name;
    const char *summary;
    /* The caller checks the stream for write errors. */
    bool (*write)(const report_input *input, FILE *out, culprit_error *error);
} report_format;

const report_format *report_formats(void); /* ends with a NULL name */
const report_format *report_find(const char *name);

#endif
