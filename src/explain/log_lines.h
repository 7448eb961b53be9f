/* Any bytes to lines of bounded length, without colours, NULs or typographic quotes. */
#ifndef EXPLAIN_LOG_LINES_H
#define EXPLAIN_LOG_LINES_H

#include "culprit/base.h"

enum {
    LINE_CAPACITY = 32768,
    LINE_HEAD = 256,   /* of a long line, repeated in every piece: it says who printed the line */
    LINE_REACH = 2048, /* context that a piece has on both sides of its own part */
};

/* A line, or a piece of a long one. Each byte of the line is in [from, to) of exactly one piece. */
typedef struct {
    const char *text; /* terminated */
    size_t length;
    size_t from, to;
    uint64_t number; /* a carriage return ends a line too, but only newlines are counted */
} log_line;

/* Starts zeroed, but for `take` and `context`. */
typedef struct {
    void (*take)(void *context, const log_line *line);
    void *context;
    uint64_t newlines;
    size_t length, from;
    size_t escape_length;
    int escape;
    char text[LINE_CAPACITY + 1];
} line_splitter;

void lines_feed(line_splitter *splitter, const void *bytes, size_t length);
/* Hands over an unfinished last line, and counts from 1 again. */
void lines_finish(line_splitter *splitter);

#endif
