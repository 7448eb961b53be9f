/* Plans from text, for the tests of this folder. */
#ifndef TESTS_PLANS_H
#define TESTS_PLANS_H

#include "../unit.h"
#include "plan.h"

/* Fails the test unless the plan is valid. */
culprit_plan parse_with(const char *text, const plan_extras *extras);
culprit_plan parse(const char *text);
/* Fails the test unless "p.yaml" is refused at that line, with those words in the message. */
void assert_refused_bytes(const char *bytes, size_t length, int line, const char *words);
void assert_refused(const char *text, int line, const char *words);
void assert_contains(const char *text, const char *part);

#endif
