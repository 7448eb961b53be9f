/* The plan's `checks` and `env`, multiplied out into labelled cases. */
#ifndef PLAN_CASES_H
#define PLAN_CASES_H

#include "document.h"
#include "plan.h"

/* `checks` is a list; `env` and `extras` may be NULL. */
MUST_CHECK bool cases_read(const document *file, const document_node *checks,
                           const document_node *env, const plan_extras *extras, culprit_plan *plan);

/* Gives each case a label of its own, from the values that set it apart within its check. */
void cases_label(culprit_case *cases, size_t count);
/* " key=value", with "~" for an unset variable. */
void factor_append(text_buffer *out, const culprit_factor *factor);

#endif
