#include "plans.h"

#include <string.h>

culprit_plan parse_with(const char *text, const plan_extras *extras) {
    culprit_plan plan;
    culprit_error error;
    if (!plan_parse(text, strlen(text), "p.yaml", extras, &plan, &error))
        fail_msg("%s", error.text);
    return plan;
}

culprit_plan parse(const char *text) {
    return parse_with(text, NULL);
}

void assert_contains(const char *text, const char *part) {
    if (!strstr(text, part))
        fail_msg("\"%s\" lacks \"%s\"", text, part);
}

void assert_refused_bytes(const char *bytes, size_t length, int line, const char *words) {
    culprit_plan plan;
    culprit_error error;
    if (plan_parse(bytes, length, "p.yaml", NULL, &plan, &error))
        fail_msg("accepted: %.200s", bytes);
    char place[32];
    SET_FIELD(place, "p.yaml:%d: ", line);
    assert_contains(error.text, place);
    assert_contains(error.text, words);
    assert_int_equal(plan.case_count, 0);
}

void assert_refused(const char *text, int line, const char *words) {
    assert_refused_bytes(text, strlen(text), line, words);
}
