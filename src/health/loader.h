/* What the dynamic loader would load, asked of the loader itself. No library's code runs. */
#ifndef HEALTH_LOADER_H
#define HEALTH_LOADER_H

#include "libraries.h"

/* Starts as {0}. */
typedef struct {
    library_set libraries;
    text_list missing;   /* libraries that the program needs, and that are nowhere */
    text_list undefined; /* symbols that they should have, and lack */
} loader_view;

/* For `program` under `settings` (or NULL), if it also opened the names in `also` (or NULL), which
 * are separated by spaces and may be absent. */
MUST_CHECK bool loader_trace(const char *program, const text_list *settings, const char *also,
                             loader_view *view, culprit_error *error);
void loader_view_free(loader_view *view);

/* The driver's two libraries, and the toolkit's of that major version (0: none), for `also`. */
NEVER_NULL char *loader_cuda_names(int major);

#endif
