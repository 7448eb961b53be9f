#ifndef TESTS_EXPLAIN_READING_H
#define TESTS_EXPLAIN_READING_H

#include "explain.h"

/* Feeds the text in pieces of that size; a line "--- NAME" begins another log. If `plan` is not
 * NULL, it gets the plan. */
explanation explain_text(const char *text, size_t length, size_t piece, char **plan);
bool has_note(const explanation *found, const char *part);

#endif
