#include "streak.h"

#include <string.h>

enum {
    HANG_WEIGHT = 2, /* other failures cost only a new worker */
    SKIP_AT_WEIGHT = 4,
    MOST_HANGS = 6, /* however they are spread */
};

static bool has_factor(const culprit_case *spec, const culprit_factor *wanted) {
    const culprit_factor *own = case_find(spec, wanted->key, wanted->is_env);
    return own && (own->text && wanted->text ? strcmp(own->text, wanted->text) == 0
                                             : own->text == wanted->text);
}

static bool matches(const culprit_case *common, const culprit_case *spec) {
    if (common->check[0] && strcmp(common->check, spec->check) != 0)
        return false;
    for (size_t i = 0; i < common->factor_count; i++)
        if (!has_factor(spec, &common->factors[i]))
            return false;
    return true;
}

static void end_streak(failure_streak *streak) {
    case_free(&streak->common);
    streak->weight = 0;
}

void streak_fail(failure_streak *streak, const culprit_case *spec, bool hung) {
    if (streak->passed_since && !matches(&streak->common, spec))
        end_streak(streak);
    const culprit_case *before = streak->weight ? &streak->common : spec;
    culprit_case common = {0};
    if (strcmp(before->check, spec->check) == 0)
        SET_FIELD(common.check, "%s", spec->check);
    for (size_t i = 0; i < before->factor_count; i++) {
        const culprit_factor *factor = &before->factors[i];
        if (has_factor(spec, factor))
            case_set(&common, factor->key, factor->text, factor->number, factor->is_env);
    }
    case_free(&streak->common);
    streak->common = common;
    streak->weight += hung ? HANG_WEIGHT : 1;
    streak->hangs += hung;
    streak->passed_since = false;
}

void streak_pass(failure_streak *streak, const culprit_case *spec) {
    if (matches(&streak->common, spec))
        end_streak(streak);
    streak->passed_since = true;
}

bool streak_skips(const failure_streak *streak, const culprit_case *spec) {
    return streak->hangs >= MOST_HANGS ||
           (streak->weight >= SKIP_AT_WEIGHT && matches(&streak->common, spec));
}
