/* When joint work counts as failed, as slow, or as fallen back to sockets. */
#include "blame_survey.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Among more, a few may be fast because they spare the uplinks that the others share. */
    PAIRS_OF_ONE_SWITCH = 32
};

static const double USUAL_SLOW_BELOW = 0.9;
static const double FASTEST_PCIE = 64; /* GB/s each way, for 16 lanes of generation 5 */
/* A path through two processors' memory may be this much slower than one across a switch. */
static const double FARTHEST_SLOTS = 0.25;

bool survey_uses_sockets(const culprit_link *link) {
    return strcasestr(link->transport, "socket") != NULL;
}

typedef struct {
    uint64_t class;
    survey_pair *pair;
} classed_pair;

typedef struct {
    const culprit_run *run;
    bool planned_pairs;
    double slow_below;
    float *rates; /* scratch */
} rate_rules;

static uint64_t hash_text(const char *text) {
    return hash_bytes(0, text, strlen(text));
}

static int by_class(const void *left, const void *right) {
    uint64_t a = ((const classed_pair *)left)->class, b = ((const classed_pair *)right)->class;
    return (a > b) - (a < b);
}

/* Retests of a `links` case do not count towards the median, since most of them are of suspects. */
static odds_standard standard_among(const rate_rules *rules, const classed_pair *like,
                                    size_t count) {
    size_t rated = 0;
    for (size_t i = 0; i < count; i++)
        if (like[i].pair->count.passes && like[i].pair->planned == rules->planned_pairs)
            rules->rates[rated++] = like[i].pair->rate;
    bool on_network = like->pair->zone != ZONE_INSIDE && !like->pair->off_network;
    return odds_set_standard(rules->rates, rated, rules->slow_below,
                             on_network && rated <= PAIRS_OF_ONE_SWITCH);
}

/* Without NVLink between all of a node's GPUs, a pair's rate depends on its two slots. Then it is
 * held closely only against the same slots of other nodes. */
static void raise_limits(const rate_rules *rules, classed_pair *pairs, size_t count, bool by_slot) {
    qsort(pairs, count, sizeof *pairs, by_class);
    for (size_t first = 0, end = 0; first < count; first = end) {
        bool in_a_box = false;
        for (; end < count && pairs[end].class == pairs[first].class; end++)
            in_a_box |= pairs[end].pair->zone == ZONE_INSIDE && pairs[end].pair->off_network;
        odds_standard standard = standard_among(rules, pairs + first, end - first);
        bool uneven = !by_slot && in_a_box && standard.usual < FASTEST_PCIE;
        float limit = (float)(uneven ? FARTHEST_SLOTS * standard.limit : standard.limit);
        for (size_t i = first; i < end; i++) {
            survey_pair *pair = pairs[i].pair;
            pair->lags_few = standard.by_few && pair->rate >= pair->limit && pair->rate < limit;
            pair->limit = fmaxf(pair->limit, limit);
            if (uneven)
                pairs[i].class = hash_text(rules->run->ranks[pair->a].device.pci) +
                                 hash_text(rules->run->ranks[pair->b].device.pci);
        }
        if (uneven)
            raise_limits(rules, pairs + first, end - first, true);
    }
}

/* Like pairs join the same models: inside a node, across a rack's NVLink, or across the network. */
void survey_judge_rates(survey *map) {
    const culprit_run *run = map->file->run;
    bool planned_pairs = run->cases[map->case_index].parts & PART_PAIRS;
    rate_rules rules = {run, planned_pairs,
                        run->slow_below > 0 || planned_pairs ? run->slow_below : USUAL_SLOW_BELOW,
                        allocate(map->pair_count, sizeof *rules.rates)};
    classed_pair *pairs = allocate(map->pair_count, sizeof *pairs);
    for (size_t i = 0; i < map->pair_count; i++) {
        survey_pair *pair = &map->pairs[i];
        uint64_t models = hash_text(run->ranks[pair->a].device.model) +
                          hash_text(run->ranks[pair->b].device.model);
        pairs[i] =
            (classed_pair){4 * models + (pair->zone == ZONE_INSIDE ? 2 : pair->off_network), pair};
        pair->limit = planned_pairs || map->member_count == 2 ? (float)map->limit : 0;
        pair->cause = CAUSE_SLOW;
    }
    raise_limits(&rules, pairs, map->pair_count, false);
    for (survey_pair *pair = map->pairs; pair < map->pairs + map->pair_count; pair++)
        if (pair->rate < pair->limit)
            pair->count = (survey_count){pair->count.tries, 0, pair->count.passes};
    free(pairs);
    free(rules.rates);
}

/* Sockets are a fault where others got InfiniBand, or where a port was asked for. */
static bool fell_back(const dossier *file, size_t case_index) {
    const culprit_case *spec = &file->run->cases[case_index];
    const culprit_factor *disabled = case_find(spec, "NCCL_IB_DISABLE", true);
    const culprit_factor *network = case_find(spec, "NCCL_NET", true);
    bool asked_for = (disabled && disabled->text && strcmp(disabled->text, "0") != 0) ||
                     (network && network->text && strcasecmp(network->text, "socket") == 0);
    bool sockets = false, better = false;
    for (size_t i = file->link_start[case_index]; i < file->link_start[case_index + 1]; i++) {
        const culprit_link *link = file->links[i];
        if (file->node_of[link->from] == file->node_of[link->to])
            continue;
        sockets |= survey_uses_sockets(link);
        better |= strstr(link->transport, "IB") || (link->port[0] && !asked_for);
    }
    return sockets && better;
}

/* Members share a collective's rate, so only a floor or a baseline can call it slow. */
static void set_limit(survey *map, const culprit_cell *cells, bool pairs) {
    const culprit_run *run = map->file->run;
    for (size_t rank = 0; rank < run->rank_count; rank++) {
        const culprit_cell *cell = &cells[rank];
        if (!cell->in_group || cell->variant < 0 || !(cell->worst_rate > 0) ||
            (size_t)cell->variant >= run->variant_extent.count)
            continue;
        const culprit_variant *variant = &run->variants[cell->variant];
        double limit = fmax(variant->floor, pairs ? 0 : run->slow_below * variant->baseline);
        bool first = map->rate == 0;
        map->limit = first ? limit : fmin(map->limit, limit);
        map->rate = first ? cell->worst_rate : fmin(map->rate, cell->worst_rate);
    }
}

bool survey_shows(survey *map, const culprit_cell *cells) {
    const culprit_run *run = map->file->run;
    uint32_t parts = run->cases[map->case_index].parts;
    bool pairs = parts & PART_PAIRS;
    if (map->symptom == SYMPTOM_SOCKETS)
        return pairs && fell_back(map->file, map->case_index);
    if (map->symptom == SYMPTOM_SLOW) {
        if (parts & PART_ALONE)
            return false;
        set_limit(map, cells, pairs);
        return pairs ? run->slow_below > 0 || map->limit > 0 : map->rate < map->limit;
    }
    const size_t *links = &map->file->link_start[map->case_index];
    const size_t *trials = &map->file->trial_start[map->case_index];
    bool troubled = false;
    for (size_t i = links[0]; i < links[1]; i++)
        troubled |= status_is_failure(map->file->links[i]->status);
    for (size_t i = trials[0]; i < trials[1]; i++)
        troubled |= map->file->trials[i]->kind == RETEST_TOGETHER;
    for (size_t rank = 0; rank < run->rank_count; rank++)
        troubled |= cells[rank].in_group && cells[rank].seen != STATUS_PASS;
    return troubled;
}
