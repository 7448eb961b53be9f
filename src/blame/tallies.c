/* Questions that can be asked of a survey. */
#include "blame_survey.h"

#include <stdlib.h>

survey_count survey_tally(const survey *map, int32_t rank, uint64_t zones) {
    survey_count sum = {0};
    FOR_EACH_PAIR_OF(map, rank, at) {
        const survey_pair *pair = *at;
        if (!(zones & ZONE_BIT(pair->zone)))
            continue;
        survey_count_add(&sum, pair->count);
        if (pair->blamed_on != rank && pair->blamed_on != BLAMED_ON_NOBODY)
            sum.fails -= pair->count.fails;
    }
    return sum;
}

survey_count survey_between(const survey *map, int32_t node, int32_t other_node) {
    survey_count sum = {0};
    rank_span ranks = dossier_node(map->file, (size_t)node);
    for (size_t i = 0; i < ranks.count; i++)
        FOR_EACH_PAIR_OF(map, ranks.ranks[i], at) {
            if (map->file->node_of[survey_partner(*at, ranks.ranks[i])] == other_node)
                survey_count_add(
                    &sum, (survey_count){1, (*at)->count.passes > 0, (*at)->count.fails > 0});
        }
    return sum;
}

static int compare_hash(const void *hash, const void *set) {
    uint64_t a = *(const uint64_t *)hash, b = ((const survey_set *)set)->hash;
    return (a > b) - (a < b);
}

survey_count survey_lookup(const survey *map, rank_span members) {
    survey_count sum = {0};
    if (members.count == 2) {
        FOR_EACH_PAIR_OF(map, members.ranks[0], at) {
            if (survey_partner(*at, members.ranks[0]) == members.ranks[1])
                survey_count_add(&sum, (*at)->count);
        }
        return sum;
    }
    uint64_t hash = span_hash(members);
    const survey_set *set =
        map->set_count ? bsearch(&hash, map->sets, map->set_count, sizeof *set, compare_hash)
                       : NULL;
    return set ? set->count : sum;
}

size_t survey_members_on(const survey *map, int32_t node) {
    rank_span ranks = dossier_node(map->file, (size_t)node);
    size_t count = 0;
    for (size_t i = 0; i < ranks.count; i++)
        count += map->ranks[ranks.ranks[i]].member && !map->ranks[ranks.ranks[i]].own;
    return count;
}

survey_count survey_elsewhere(const survey *map, const survey_pair *pair, int32_t end) {
    size_t here = survey_members_on(map, map->file->node_of[end]);
    bool has_others = pair->zone == ZONE_INSIDE ? here > 2 : map->member_count > here + 1;
    survey_count sum = {0};
    FOR_EACH_PAIR_OF(map, end, at) {
        if (survey_partner(*at, end) != survey_partner(pair, end) &&
            (!has_others || (*at)->zone == pair->zone))
            survey_count_add(&sum, (*at)->count);
    }
    return sum;
}

survey_claim *survey_add_claim(survey *map, claim_kind kind, rank_span ranks) {
    span_sort(&ranks);
    map->claims = grow(map->claims, map->claim_count, sizeof *map->claims);
    survey_claim *claim = &map->claims[map->claim_count++];
    *claim = (survey_claim){
        .kind = kind, .symptom = map->symptom, .case_index = map->case_index, .ranks = ranks};
    return claim;
}

void survey_blame_path(survey_pair *pair, survey_claim *claim) {
    pair->blamed_on = BLAMED_ON_PATH;
    survey_count_add(&claim->count, pair->count);
    claim->cause = cause_graver(claim->cause, pair->cause);
    if (pair->limit > 0 && (claim->limit == 0 || pair->rate < claim->rate)) {
        claim->rate = pair->rate;
        claim->limit = pair->limit;
    }
}
