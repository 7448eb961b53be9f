/* From the output of a failed job to its first cause. */
#ifndef EXPLAIN_EXPLAIN_H
#define EXPLAIN_EXPLAIN_H

#include "culprit/result.h"

typedef struct {
    char *file;
    uint64_t line;  /* from 1 */
    char *text;     /* printable, and cut to the part that matters */
    uint64_t count; /* lines of this kind in the logs */
} explain_line;

typedef struct {
    explain_line *items;
    size_t count;
} explain_lines;

typedef struct {
    culprit_cause cause; /* CAUSE_UNKNOWN where the logs do not decide */
    int32_t rank;        /* -1 unless the logs show the culprit */
    char *node;          /* or NULL */
    bool failed;         /* some line reports a failure */
    bool only_echoes;    /* all that failed here could follow from another process's failure */
    bool cuda_error;     /* an error that may have come from an earlier, asynchronous call */
    char *summary;
    culprit_cause candidates[CAUSE_COUNT];
    size_t candidate_count;
    explain_lines evidence;
    explain_lines echoes;
    text_list notes;
    char *action;
} explanation;

/* Takes logs in pieces of any size and content, in bounded memory. */
typedef struct explain_reader explain_reader;

NEVER_NULL explain_reader *explain_open(void);
/* Starts the next log of the same incident. */
void explain_begin(explain_reader *reader, const char *name);
void explain_feed(explain_reader *reader, const void *bytes, size_t length);
/* Ends the last log. */
explanation explain_conclude(explain_reader *reader);
void explain_close(explain_reader *reader);
void explanation_free(explanation *found);

#endif
