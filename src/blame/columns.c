/* Cases that fail on every rank: a setting, or the cluster. */
#include "blame_inquiry.h"

#include <math.h>
#include <stdlib.h>

enum {
    SCATTERED_NODES = 8, /* as many nodes do not start to flicker in one run by themselves */
    SCATTERED_PERCENT = 5,
};

/* What a column needs to be put down to a setting. Without it, a later step gets the failures. */
typedef enum {
    NEEDS_NOTHING,
    NEEDS_FACTOR,
    NEEDS_ENV,
} column_need;

typedef struct {
    bool open, sure, scattered, joint;
    culprit_cause cause;
    column_need need;
    case_outcome outcome;
    inquiry_claim *claim; /* or NULL: its failures are marks */
} wide_failure;

typedef struct {
    size_t failing, flickering, clean, nodes, tested_nodes;
    case_outcome outcome;
    culprit_cause cause; /* the commonest */
    size_t with_cause;
    bool direct, joint;
} column_count;

static bool counts(const study_mark *mark) {
    return mark_is_open(mark) && mark->cause != CAUSE_LOST;
}

static column_count count_column(const inquiry *self, size_t case_index) {
    column_count sum = {.direct = true, .joint = true};
    size_t by_cause[CAUSE_COUNT] = {0}, joint_clean = 0;
    int32_t last_failing = NO_NODE, last_tested = NO_NODE;
    for (size_t i = 0; i < self->run->rank_count; i++) {
        int32_t rank = self->file.by_node[i], node = self->file.node_of[rank];
        const study_mark *mark = inquiry_mark(self, case_index, (size_t)rank);
        if (mark->state != MARK_CLEAN && !counts(mark))
            continue;
        sum.tested_nodes += node != last_tested;
        last_tested = node;
        sum.outcome.tries += mark->tries;
        if (mark->state == MARK_CLEAN) {
            sum.clean++;
            joint_clean += mark->joint;
            continue;
        }
        sum.failing++;
        sum.flickering += mark->failures < mark->tries;
        sum.outcome.failures += mark->failures;
        sum.nodes += node != last_failing;
        last_failing = node;
        sum.direct &= mark->source == SOURCE_DIRECT;
        sum.joint &= mark->joint && mark->source != SOURCE_RATE;
        if (++by_cause[mark->cause] > sum.with_cause) {
            sum.with_cause = by_cause[mark->cause];
            sum.cause = mark->cause;
        }
    }
    if (sum.failing > 0 && sum.joint)
        sum.clean = joint_clean;
    return sum;
}

static column_need need_of(const inquiry *self, size_t case_index, column_count count) {
    cause_nature nature = cause_nature_of(count.cause);
    bool one_node = count.nodes < 2;
    if (nature == NATURE_SOFTWARE || inquiry_is_command(self, case_index) ||
        (one_node && (nature == NATURE_HOST || count.cause == CAUSE_THROTTLED)))
        return NEEDS_ENV;
    return NEEDS_NOTHING;
}

/* A rank that fails this check's other cases too is no witness that this one is special. */
static size_t count_witnesses(const inquiry *self, const column_count *counts_by_case,
                              size_t case_index) {
    size_t witnesses = 0;
    for (size_t rank = 0; rank < self->run->rank_count && witnesses < 2; rank++) {
        size_t failed = 0, passed = 0;
        for (size_t i = 0; i < self->run->case_count; i++) {
            if (self->space.check_of[i] != self->space.check_of[case_index] ||
                counts_by_case[i].clean == 0)
                continue;
            failed += counts(inquiry_mark(self, i, rank));
            passed += inquiry_mark(self, i, rank)->state == MARK_CLEAN;
        }
        witnesses += counts(inquiry_mark(self, case_index, rank)) && failed <= passed;
    }
    return witnesses;
}

static wide_failure from_marks(const inquiry *self, size_t case_index, column_count count) {
    return (wide_failure){.open = true,
                          .sure = true,
                          .joint = count.joint,
                          .cause = count.cause,
                          .need = need_of(self, case_index, count),
                          .outcome = count.outcome};
}

/* Whether failures of this check come and go on most ranks, or on too many nodes. */
static bool is_scattered(const inquiry *self, const column_count *by_case, size_t check) {
    size_t failing = 0, flickering = 0, tested = 0, nodes = 0, tested_nodes = 0;
    for (size_t node = 0; node < self->file.node_count; node++) {
        rank_span ranks = dossier_node(&self->file, node);
        size_t failing_before = failing, tested_before = tested;
        for (size_t j = 0; j < ranks.count; j++) {
            bool failed = false, flickered = false, ran = false;
            for (size_t i = check; i < self->run->case_count; i++) {
                const study_mark *mark = inquiry_mark(self, i, (size_t)ranks.ranks[j]);
                if (self->space.check_of[i] != check || by_case[i].failing == 0 ||
                    by_case[i].clean == 0)
                    continue;
                ran |= mark->state == MARK_CLEAN || counts(mark);
                failed |= counts(mark) && mark->source <= SOURCE_VOTE;
                flickered |= counts(mark) && mark->failures < mark->tries;
            }
            tested += ran;
            failing += failed;
            flickering += failed && flickered;
        }
        nodes += failing > failing_before;
        tested_nodes += tested > tested_before;
    }
    bool most = failing >= 3 && 2 * failing > tested && 4 * nodes >= 3 * tested_nodes;
    bool many = nodes >= SCATTERED_NODES && 100 * failing >= SCATTERED_PERCENT * tested;
    return flickering >= 2 && (most || (many && flickering >= SCATTERED_NODES));
}

static void find_scattered(const inquiry *self, const column_count *by_case, wide_failure *wide) {
    size_t cases = self->run->case_count;
    for (size_t check = 0; check < cases; check++) {
        size_t flickering = 0, most = 0;
        for (size_t i = check; self->space.check_of[check] == check && i < cases; i++)
            if (self->space.check_of[i] == check) {
                flickering += by_case[i].flickering;
                most = by_case[i].failing > most ? by_case[i].failing : most;
            }
        if (flickering < 2 || inquiry_is_command(self, check) ||
            !is_scattered(self, by_case, check))
            continue;
        for (size_t i = check; i < cases; i++) {
            const column_count *count = &by_case[i];
            /* A few failures in an otherwise clean case are their devices' own. */
            bool stray = 4 * count->failing <= most && count->flickering < count->failing;
            if (self->space.check_of[i] != check || 16 * count->failing <= most || stray)
                continue;
            wide[i] = from_marks(self, i, *count);
            wide[i].scattered = true;
        }
    }
}

static void find_wide_claims(inquiry *self, wide_failure *wide) {
    for (size_t i = 0; i < self->claim_count; i++) {
        inquiry_claim *item = &self->claims[i];
        const survey_claim *claim = &item->claim;
        if (claim->kind < CLAIM_ALL_OUTWARD || item->owner != NO_DRAFT ||
            wide[claim->case_index].open)
            continue;
        /* Of two ranks, or two nodes, either one alone would explain it. */
        bool two_sided = claim->ranks.count == 2 ||
                         (claim->kind == CLAIM_ALL_OUTWARD && self->file.node_count == 2);
        bool plain = claim->sure && !two_sided &&
                     (claim->kind == CLAIM_ALL_PAIRS || claim->cause == CAUSE_SLOW);
        uint32_t fails = claim->count.fails > 2 ? claim->count.fails : 2;
        wide[claim->case_index] =
            (wide_failure){.open = true,
                           .sure = claim->sure && !two_sided,
                           .joint = true,
                           .cause = claim->cause,
                           .need = inquiry_is_command(self, claim->case_index) ? NEEDS_ENV
                                   : plain                                     ? NEEDS_NOTHING
                                                                               : NEEDS_FACTOR,
                           .outcome = {fails, fails},
                           .claim = item};
    }
}

typedef struct {
    inquiry *all;
    column_count *counts;
    wide_failure *wide;
    uint32_t *passes[2]; /* by case, unless it is a column: tries that passed; in the joint part */
    case_outcome *outcomes;
} column_search;

static bool belongs_with(const wide_failure *other, const wide_failure *seed) {
    return other->open && other->scattered == seed->scattered &&
           cause_is_speed(other->cause) == cause_is_speed(seed->cause);
}

static void set_outcomes(column_search *self, const wide_failure *seed) {
    for (size_t i = 0; i < self->all->run->case_count; i++)
        self->outcomes[i] = belongs_with(&self->wide[i], seed)
                                ? self->wide[i].outcome
                                : (case_outcome){0, self->passes[seed->joint][i]};
}

static void take_column(column_search *self, int32_t number, size_t case_index) {
    wide_failure *wide = &self->wide[case_index];
    wide->open = false;
    if (wide->claim)
        inquiry_take_claim(self->all, number, wide->claim);
    for (size_t rank = 0; !wide->claim && rank < self->all->run->rank_count; rank++)
        if (counts(inquiry_mark(self->all, case_index, rank)))
            inquiry_take(self->all, number, case_index, rank);
    culprit_finding *finding = inquiry_finding(self->all, number);
    finding->cause = cause_graver(finding->cause, wide->cause);
}

static int32_t add_setting(column_search *self, const wide_failure *seed, const factor_rule *rule) {
    int32_t number = inquiry_add(self->all, SCOPE_CONFIG, seed->cause, NO_NODE);
    culprit_finding *finding = inquiry_finding(self->all, number);
    finding->confirmed = seed->sure;
    inquiry_apply_rule(self->all, number, rule);
    if (!seed->sure && seed->claim)
        text_list_add(&finding->alternatives,
                      "one of the members alone, under this setting: run with more nodes");
    return number;
}

/* Whether a control of the case's own check obeys the rule, which then says nothing about it. */
static bool is_contradicted(const column_search *self, const factor_rule *rule, size_t case_index) {
    const factor_space *space = &self->all->space;
    for (size_t i = 0; i < self->all->run->case_count; i++)
        if (space->check_of[i] == space->check_of[case_index] && self->outcomes[i].tries > 0 &&
            self->outcomes[i].failures == 0 && factors_match(space, rule, i))
            return true;
    return false;
}

static void explain_by_factors(column_search *self, size_t first) {
    const factor_space *space = &self->all->space;
    wide_failure seed = self->wide[first];
    set_outcomes(self, &seed);
    factor_rule rule = seed.scattered ? factors_shared(space, self->outcomes, false)
                                      : factors_around(space, self->outcomes, first);
    if (rule.count == 0 || (seed.need == NEEDS_ENV && !rule.has_env))
        return;
    int32_t number = add_setting(self, &seed, &rule);
    for (size_t i = 0; i < self->all->run->case_count; i++)
        if (belongs_with(&self->wide[i], &seed) &&
            (seed.scattered ||
             (factors_match(space, &rule, i) &&
              (space->check_of[i] == space->check_of[first] || !is_contradicted(self, &rule, i)))))
            take_column(self, number, i);
}

/* No factor within a check explains these: it is a variable of theirs, the check, or everything. */
static void explain_whole_checks(column_search *self, size_t first) {
    const factor_space *space = &self->all->space;
    size_t cases = self->all->run->case_count;
    wide_failure seed = self->wide[first];
    bool one_check = true, has_control = false, own_control = false;
    for (size_t i = 0; i < cases; i++)
        self->wide[i].scattered = seed.scattered;
    set_outcomes(self, &seed);
    for (size_t i = 0; i < cases; i++) {
        bool same_check = space->check_of[i] == space->check_of[first];
        one_check &= same_check || self->outcomes[i].failures == 0;
        has_control |= self->passes[false][i] > 0 && !same_check;
        own_control |= self->passes[seed.joint][i] > 0 && same_check;
    }
    factor_rule rule = factors_shared(space, self->outcomes, true);
    bool by_check = one_check && has_control && !cause_is_speed(seed.cause);
    rule.count = one_check ? 0 : rule.count;
    rule.hint = -1;
    int32_t number = add_setting(self, &seed, &rule);
    culprit_finding *finding = inquiry_finding(self->all, number);
    if (by_check) {
        culprit_case chosen = {0};
        case_set(&chosen, "check", self->all->run->cases[first].check, NAN, false);
        finding->factors = chosen.factors;
        finding->factor_count = chosen.factor_count;
        finding->confirmed &= !own_control && !seed.scattered;
    } else if (rule.count == 0) {
        finding->scope = SCOPE_CLUSTER;
        finding->confirmed = cause_nature_of(seed.cause) == NATURE_HOST;
    }
    for (size_t i = 0; i < cases; i++)
        if (belongs_with(&self->wide[i], &seed))
            take_column(self, number, i);
}

static void count_passes(column_search *self, size_t case_index) {
    for (size_t rank = 0; rank < self->all->run->rank_count; rank++) {
        const study_mark *mark = inquiry_mark(self->all, case_index, rank);
        if (mark->state != MARK_CLEAN)
            continue;
        self->passes[false][case_index] += mark->tries;
        self->passes[true][case_index] += mark->joint ? mark->tries : 0;
    }
}

static void find_columns(column_search *self) {
    inquiry *all = self->all;
    size_t cases = all->run->case_count;
    for (size_t i = 0; i < cases; i++)
        self->counts[i] = count_column(all, i);
    for (size_t i = 0; i < cases; i++) {
        column_count count = self->counts[i];
        /* Counters that grew on each GPU are each GPU's, however many there are. */
        if (count.clean == 0 && count.with_cause >= 2 && !count.direct &&
            count_witnesses(all, self->counts, i) >= 2)
            self->wide[i] = from_marks(all, i, count);
    }
    find_scattered(all, self->counts, self->wide);
    find_wide_claims(all, self->wide);
    for (size_t i = 0; i < cases; i++)
        if (!self->wide[i].open)
            count_passes(self, i);
}

void inquiry_explain_columns(inquiry *self) {
    size_t cases = self->run->case_count;
    column_search search = {self,
                            allocate(cases, sizeof(column_count)),
                            allocate(cases, sizeof(wide_failure)),
                            {allocate(cases, sizeof(uint32_t)), allocate(cases, sizeof(uint32_t))},
                            allocate(cases, sizeof(case_outcome))};
    find_columns(&search);
    for (size_t i = 0; i < cases; i++)
        if (search.wide[i].open)
            explain_by_factors(&search, i);
    for (size_t i = 0; i < cases; i++)
        search.wide[i].open &= search.wide[i].need == NEEDS_NOTHING;
    for (size_t i = 0; i < cases; i++)
        if (search.wide[i].open)
            explain_whole_checks(&search, i);
    void *blocks[] = {search.counts, search.wide, search.passes[0], search.passes[1],
                      search.outcomes};
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        free(blocks[i]);
}
