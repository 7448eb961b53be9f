/* Differences in driver, libraries, firmware or environment that split failing nodes from passing
 * ones. */
#include "blame_inquiry.h"

#include <stdlib.h>
#include <string.h>

enum {
    VALUES_TRIED = 16, /* of one trait: with more, it differs by host and explains nothing */
};

/* The tested ranks that have one value of a trait. */
typedef struct {
    const char *value;
    size_t failing, passing;
    size_t failing_nodes, passing_nodes;
    int32_t last_failing, last_passing;
} camp;

typedef struct {
    size_t trait;
    camp own;
    const char *other_value;
    size_t passing_nodes;
    bool clear; /* few ranks fail without the value */
} split;

static size_t form_camps(const inquiry *self, const int8_t *sides, size_t trait, camp *camps) {
    size_t count = 0;
    for (size_t i = 0; i < self->run->rank_count; i++) {
        int32_t rank = self->file.by_node[i], node = self->file.node_of[rank];
        const char *value = software_value(&self->software, trait, rank);
        if (!value || (sides[rank] != SIDE_FAILING && sides[rank] != SIDE_PASSING))
            continue;
        size_t at = 0;
        while (at < count && camps[at].value != value && strcmp(camps[at].value, value) != 0)
            at++;
        if (at == VALUES_TRIED)
            return 0;
        if (at == count)
            camps[count++] = (camp){.value = value, .last_failing = -1, .last_passing = -1};
        camp *own = &camps[at];
        if (sides[rank] == SIDE_FAILING) {
            own->failing++;
            own->failing_nodes += own->last_failing != node;
            own->last_failing = node;
        } else {
            own->passing++;
            own->passing_nodes += own->last_passing != node;
            own->last_passing = node;
        }
    }
    return count;
}

static const camp *largest_passing(const camp *camps, size_t count) {
    const camp *largest = &camps[0];
    for (size_t i = 1; i < count; i++)
        largest = camps[i].passing > largest->passing ? &camps[i] : largest;
    return largest;
}

/* Nearly all ranks with one value fail, and most ranks without it pass. */
static split best_split(const inquiry *self, const int8_t *sides, size_t trait) {
    camp camps[VALUES_TRIED], all = {0};
    size_t count = form_camps(self, sides, trait, camps);
    for (size_t i = 0; i < count; i++) {
        all.failing += camps[i].failing;
        all.passing += camps[i].passing;
        all.passing_nodes += camps[i].passing_nodes;
        all.failing_nodes += camps[i].failing_nodes;
    }
    split best = {0};
    for (size_t i = 0; i < count; i++) {
        const camp *own = &camps[i];
        size_t passing_nodes = all.passing_nodes - own->passing_nodes;
        if (own->failing_nodes >= 2 && own->failing >= 9 * own->passing && passing_nodes >= 2 &&
            all.passing - own->passing > all.failing - own->failing &&
            passing_nodes > all.failing_nodes - own->failing_nodes &&
            own->failing > best.own.failing)
            best = (split){trait, *own, largest_passing(camps, count)->value, passing_nodes,
                           all.passing - own->passing >= 4 * (all.failing - own->failing)};
    }
    return best;
}

int32_t inquiry_split_by_stack(inquiry *self, int8_t *sides, culprit_cause cause) {
    const software_table *table = &self->software;
    split best = {0}, rival = {0};
    for (size_t trait = 0; table->image_count > 1 && trait < table->trait_count; trait++) {
        split found = best_split(self, sides, trait);
        if (found.own.failing > best.own.failing) {
            best = found;
            rival = (split){0};
        } else if (found.own.failing == best.own.failing && rival.own.failing == 0) {
            rival = found;
        }
    }
    if (best.own.failing == 0)
        return NO_DRAFT;
    const software_trait *trait = &table->traits[best.trait];
    int32_t number = inquiry_add(self, SCOPE_STACK, cause, NO_NODE);
    for (int32_t rank = 0; (size_t)rank < self->run->rank_count; rank++) {
        const char *value = software_value(table, best.trait, rank);
        if (sides[rank] == SIDE_FAILING && value && strcmp(value, best.own.value) == 0) {
            sides[rank] = SIDE_EXPLAINED;
            inquiry_name(self, number, rank);
        }
    }
    culprit_finding *finding = inquiry_finding(self, number);
    /* A flaky program may fail on just the two or three nodes that have something in common. */
    bool by_luck = cause == CAUSE_COMMAND_FAILED && best.own.failing <= 3;
    finding->confirmed = trait->is_software && best.clear && !by_luck;
    SET_FIELD(finding->part, "%s", trait->name);
    text_list_add(
        &finding->evidence, "%s is %s on the %zu failing nodes; on %zu that pass it differs (%s)",
        trait->name, best.own.value, best.own.failing_nodes, best.passing_nodes, best.other_value);
    if (rival.own.failing > 0)
        text_list_add(&finding->alternatives,
                      "%s (%s) splits the nodes as well: change one of the two on one node",
                      table->traits[rival.trait].name, rival.own.value);
    return number;
}

static bool passed_own_part(const inquiry *self, size_t case_index, const study_mark *mark) {
    return mark->state == MARK_CLEAN ||
           (mark->state == MARK_VICTIM && self->run->cases[case_index].parts & PART_ALONE);
}

/* Whether the cause shows on two nodes or more, while some rank passes. */
static bool is_divided(const inquiry *self, size_t case_index, culprit_cause cause) {
    int32_t first_node = NO_NODE;
    bool several = false, any_clean = false;
    for (size_t rank = 0; self->failed_in[case_index] >= 2 && rank < self->run->rank_count;
         rank++) {
        const study_mark *mark = inquiry_mark(self, case_index, rank);
        any_clean |= passed_own_part(self, case_index, mark);
        if (!mark_is_open(mark) || mark->cause != cause || mark->source == SOURCE_DIRECT)
            continue;
        several |= first_node != NO_NODE && first_node != self->file.node_of[rank];
        first_node = self->file.node_of[rank];
    }
    return several && any_clean;
}

/* Where the failure comes and goes, the few with other software may just have been spared. */
static bool may_be_luck(const inquiry *self, culprit_cause cause, const int8_t *sides) {
    double failures = 0, tries = 0, controls = 0;
    bool flickers = false;
    for (size_t i = 0; i < self->run->case_count; i++) {
        if (!is_divided(self, i, cause))
            continue;
        for (size_t rank = 0; rank < self->run->rank_count; rank++) {
            const study_mark *mark = inquiry_mark(self, i, rank);
            if (sides[rank] == SIDE_PASSING && passed_own_part(self, i, mark))
                controls += mark->tries;
            if (sides[rank] != SIDE_EXPLAINED)
                continue;
            flickers |= mark_is_open(mark) && mark->failures < mark->tries;
            failures += mark_is_open(mark) ? mark->failures : 0;
            tries += mark->tries;
        }
    }
    return flickers && odds_of_luck(failures, tries, controls) > SURVEY_PROOF;
}

static bool take_split(inquiry *self, culprit_cause cause, int8_t *sides) {
    const culprit_run *run = self->run;
    memset(sides, SIDE_UNTESTED, run->rank_count);
    for (size_t i = 0; i < run->case_count; i++) {
        if (!is_divided(self, i, cause))
            continue;
        for (size_t rank = 0; rank < run->rank_count; rank++) {
            const study_mark *mark = inquiry_mark(self, i, rank);
            if (mark_is_open(mark) && mark->cause == cause)
                sides[rank] = SIDE_FAILING;
            else if (passed_own_part(self, i, mark) && sides[rank] == SIDE_UNTESTED)
                sides[rank] = SIDE_PASSING;
        }
    }
    int32_t number = inquiry_split_by_stack(self, sides, cause);
    if (number == NO_DRAFT)
        return false;
    if (may_be_luck(self, cause, sides)) {
        inquiry_finding(self, number)->confirmed = false;
        self->drafts[number].doubt = DOUBT_SPARED;
    }
    rank_span ranks = self->drafts[number].ranks;
    for (size_t i = 0; i < run->case_count; i++) {
        size_t failing = 0;
        for (size_t j = 0; j < ranks.count; j++)
            failing += mark_is_open(inquiry_mark(self, i, (size_t)ranks.ranks[j]));
        bool divided = is_divided(self, i, cause);
        for (size_t j = 0; j < ranks.count; j++) {
            const study_mark *mark = inquiry_mark(self, i, (size_t)ranks.ranks[j]);
            if (mark_is_open(mark) && ((divided && mark->cause == cause) ||
                                       (failing == ranks.count && failing == self->failed_in[i])))
                inquiry_take(self, number, i, (size_t)ranks.ranks[j]);
        }
    }
    inquiry_find_factors(self, number);
    return true;
}

void inquiry_explain_stack_splits(inquiry *self) {
    bool seen[CAUSE_COUNT] = {false};
    if (self->software.image_count < 2)
        return;
    for (size_t i = 0; i < self->run->case_count; i++)
        for (size_t rank = 0; self->failed_in[i] >= 2 && rank < self->run->rank_count; rank++)
            seen[inquiry_mark(self, i, rank)->cause] = true;
    seen[CAUSE_NONE] = seen[CAUSE_LOST] = seen[CAUSE_NO_DEVICE] = false;
    /* A smaller card runs out of memory first, and that is still the plan's doing. */
    seen[CAUSE_OUT_OF_MEMORY] = seen[CAUSE_BAD_INDEX] = false;
    int8_t *sides = allocate(self->run->rank_count, sizeof *sides);
    for (culprit_cause cause = 0; cause < CAUSE_COUNT; cause++)
        while (seen[cause])
            seen[cause] = take_split(self, cause, sides);
    free(sides);
}

static void compare_with_usual(const inquiry *self, draft *item, int32_t usual) {
    const software_table *table = &self->software;
    culprit_finding *finding = &item->finding;
    for (size_t trait = 0; trait < table->trait_count; trait++) {
        const char *own = software_value(table, trait, item->ranks.ranks[0]);
        const char *other = software_value(table, trait, usual);
        if (!table->traits[trait].is_software || !own || !other || strcmp(own, other) == 0)
            continue;
        if (finding->scope == SCOPE_STACK)
            text_list_add(&finding->evidence, "%s is %s here, and %s on passing ranks",
                          table->traits[trait].name, own, other);
        else
            text_list_add(&finding->alternatives,
                          "its software: %s is %s here, and %s on passing ranks; make them equal "
                          "and run again",
                          table->traits[trait].name, own, other);
        return;
    }
}

void inquiry_note_odd_software(inquiry *self) {
    const software_table *table = &self->software;
    size_t *passing = allocate(table->image_count, sizeof *passing);
    int32_t usual = -1;
    for (int32_t rank = 0; (size_t)rank < self->run->rank_count; rank++)
        if (self->failed_on[rank] == 0 && self->named_by[rank] == NO_DRAFT) {
            size_t count = ++passing[table->image_of[rank]];
            usual = usual < 0 || count > passing[table->image_of[usual]] ? rank : usual;
        }
    for (size_t i = 0; usual >= 0 && i < self->draft_count; i++) {
        draft *item = &self->drafts[i];
        const culprit_finding *finding = &item->finding;
        bool unexplained =
            finding->scope == SCOPE_STACK ? !finding->part[0] : item->node != NO_NODE;
        bool ran = finding->cause != CAUSE_LOST && finding->cause != CAUSE_NO_DEVICE;
        if (unexplained && ran && item->ranks.count > 0 &&
            passing[table->image_of[item->ranks.ranks[0]]] == 0)
            compare_with_usual(self, item, usual);
    }
    free(passing);
}
