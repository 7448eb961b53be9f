/* When joint work counts as failed, as slow, or as fallen back to sockets. */
#include "blame_survey.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double USUAL_SLOW_BELOW = 0.9;

bool survey_uses_sockets(const culprit_link *link) {
    return strcasestr(link->transport, "socket") != NULL;
}

static uint64_t class_of(const uint64_t *models, const survey_pair *pair) {
    return 2 * (models[pair->a] + models[pair->b]) + (pair->zone == ZONE_INSIDE);
}

/* Like pairs join the same models, and are both inside a node or both across two. Retests of a
 * `links` case do not count towards the median, since most of them are of suspects. */
void survey_judge_rates(survey *map) {
    const culprit_run *run = map->file->run;
    bool planned_pairs = run->cases[map->case_index].parts & PART_PAIRS;
    double slow_below = run->slow_below > 0 || planned_pairs ? run->slow_below : USUAL_SLOW_BELOW;
    double floor = planned_pairs || map->member_count == 2 ? map->limit : 0;
    uint64_t *models = allocate(run->rank_count, sizeof *models);
    for (size_t i = 0; i < run->rank_count; i++)
        models[i] = hash_bytes(0, run->ranks[i].device.model, strlen(run->ranks[i].device.model));
    float *rates = allocate(map->pair_count, sizeof *rates);
    bool *judged = allocate(map->pair_count, sizeof *judged);
    for (size_t first = 0; first < map->pair_count; first++) {
        if (judged[first])
            continue;
        uint64_t class = class_of(models, &map->pairs[first]);
        size_t count = 0;
        for (size_t i = first; i < map->pair_count; i++)
            if (class_of(models, &map->pairs[i]) == class && map->pairs[i].count.passes &&
                map->pairs[i].planned == planned_pairs)
                rates[count++] = map->pairs[i].rate;
        double median, limit = fmax(floor, odds_lagging_below(rates, count, slow_below, &median));
        for (size_t i = first; i < map->pair_count; i++) {
            survey_pair *pair = &map->pairs[i];
            if (class_of(models, pair) != class)
                continue;
            judged[i] = true;
            pair->limit = (float)limit;
            pair->cause = CAUSE_SLOW;
            if (pair->rate < limit)
                pair->count = (survey_count){pair->count.tries, 0, pair->count.passes};
        }
    }
    free(models);
    free(rates);
    free(judged);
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
