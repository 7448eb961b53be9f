/* Failures that no rank is convicted of: links, rails, sets, and those that are everywhere. */
#include "blame_survey.h"

#include <stdlib.h>
#include <string.h>

enum {
    MANY_MEMBERS = 16, /* from here on, two partners each show that every pair fails */
};

static bool in_zones(const survey_pair *pair, uint64_t zones) {
    return survey_is_open(pair) && zones & ZONE_BIT(pair->zone);
}

/* One claim for all open pairs of those zones. It is sure once each end has failed with enough
 * partners, and each pair that has no other has failed twice. */
static survey_claim *claim_zones(survey *map, claim_kind kind, uint64_t zones, size_t partners) {
    rank_span ranks = {0};
    for (size_t i = 0; i < map->pair_count; i++)
        if (in_zones(&map->pairs[i], zones)) {
            span_add(&ranks, map->pairs[i].a);
            span_add(&ranks, map->pairs[i].b);
        }
    survey_claim *claim = survey_add_claim(map, kind, ranks);
    claim->sure = true;
    for (size_t i = 0; i < claim->ranks.count; i++) {
        size_t met = 0;
        FOR_EACH_PAIR_OF(map, claim->ranks.ranks[i], at) {
            met += in_zones(*at, zones);
        }
        claim->sure &=
            met >= partners && survey_tally(map, claim->ranks.ranks[i], zones).fails >= 2;
    }
    claim->sure |= map->symptom == SYMPTOM_SOCKETS;
    for (size_t i = 0; i < map->pair_count; i++)
        if (in_zones(&map->pairs[i], zones)) {
            survey_blame_path(&map->pairs[i], claim);
            map->pairs[i].unsettled = !claim->sure;
        }
    return claim;
}

static void set_aside(survey *map, int32_t rank, bool firmly) {
    map->ranks[rank].aside = true;
    map->ranks[rank].excluded |= firmly;
}

static void claim_whole_zones(survey *map) {
    uint64_t open = 0, passing = 0;
    size_t outward_pairs = 0, in_play = 0;
    bool any_set_passed = false;
    for (size_t i = 0; i < map->pair_count; i++) {
        const survey_pair *pair = &map->pairs[i];
        open |= survey_is_open(pair) ? ZONE_BIT(pair->zone) : 0;
        passing |= pair->count.passes ? ZONE_BIT(pair->zone) : 0;
        outward_pairs += in_zones(pair, ZONES_OUTWARD);
    }
    for (size_t i = 0; i < map->set_count; i++)
        any_set_passed |= map->sets[i].count.passes && map->sets[i].members.count > 2;
    for (size_t rank = 0; rank < map->file->run->rank_count; rank++)
        in_play += map->ranks[rank].member && !map->ranks[rank].own;
    if (!open || any_set_passed)
        return;
    if (!passing) {
        size_t partners = in_play > MANY_MEMBERS ? 2 : in_play > 3 ? 3 : in_play - 1;
        survey_claim *claim = claim_zones(map, CLAIM_ALL_PAIRS, open, partners);
        claim->sure &= claim->ranks.count == in_play;
        map->everywhere = true;
    } else if (outward_pairs >= 2 && !(passing & ZONES_OUTWARD)) {
        claim_zones(map, CLAIM_ALL_OUTWARD, ZONES_OUTWARD, 1);
        map->everywhere = true;
    } else {
        for (int zone = ZONE_FIRST_PORT; zone < ZONE_COUNT; zone++)
            if (open & ~passing & ZONE_BIT(zone))
                SET_FIELD(claim_zones(map, CLAIM_RAIL, ZONE_BIT(zone), 1)->port, "%s",
                          map->ports[zone]);
    }
}

static uint32_t outward_passes(const survey *map, rank_span node) {
    uint32_t passes = 0;
    for (size_t i = 0; i < node.count; i++)
        passes += survey_tally(map, node.ranks[i], ZONES_OUTWARD).passes;
    return passes;
}

static bool joins(const survey *map, const survey_pair *pair, int32_t rank, int32_t node) {
    return map->file->node_of[survey_partner(pair, rank)] == node && pair->count.fails > 0;
}

static bool claim_node_link(survey *map, const survey_pair *pair) {
    int32_t nodes[] = {map->file->node_of[pair->a], map->file->node_of[pair->b]};
    if (nodes[0] == nodes[1])
        return false;
    rank_span here = dossier_node(map->file, nodes[0]), there = dossier_node(map->file, nodes[1]);
    survey_count between = survey_between(map, nodes[0], nodes[1]);
    uint32_t controls = outward_passes(map, here), other_controls = outward_passes(map, there);
    controls = other_controls < controls ? other_controls : controls;
    if (between.passes > 0 || between.fails < 2 || controls == 0)
        return false;

    rank_span ranks = {0};
    for (size_t i = 0; i < here.count + there.count; i++)
        span_add(&ranks, i < here.count ? here.ranks[i] : there.ranks[i - here.count]);
    survey_claim *claim = survey_add_claim(map, CLAIM_NODE_LINK, ranks);
    for (size_t i = 0; i < here.count; i++)
        FOR_EACH_PAIR_OF(map, here.ranks[i], at) {
            if (joins(map, *at, here.ranks[i], nodes[1]) && survey_is_open(*at))
                survey_blame_path(*at, claim);
        }
    claim->luck = odds_of_luck(claim->count.fails, claim->count.fails, controls);
    claim->sure = claim->luck <= SURVEY_PROOF;
    for (size_t i = 0; i < here.count; i++)
        FOR_EACH_PAIR_OF(map, here.ranks[i], at) {
            (*at)->unsettled |=
                claim->luck > SURVEY_LINK_PROOF && joins(map, *at, here.ranks[i], nodes[1]);
        }
    rank_span smaller = here.count < there.count ? here : there;
    for (size_t i = 0; i < smaller.count; i++)
        set_aside(map, smaller.ranks[i], true);
    return true;
}

static void claim_pair(survey *map, survey_pair *pair) {
    survey_count count = pair->count;
    uint32_t controls = survey_elsewhere(map, pair, pair->a).passes;
    uint32_t other_controls = survey_elsewhere(map, pair, pair->b).passes;
    controls = other_controls < controls ? other_controls : controls;
    bool is_link = controls > 0 && (count.fails >= 2 || count.passes == 0);

    rank_span ranks = {0};
    span_add(&ranks, pair->a);
    span_add(&ranks, pair->b);
    survey_claim *claim = survey_add_claim(map, is_link ? CLAIM_LINK : CLAIM_UNRESOLVED, ranks);
    survey_blame_path(pair, claim);
    claim->luck = odds_of_luck(count.fails, count.fails + count.passes, controls);
    claim->sure = is_link && claim->luck <= SURVEY_PROOF;
    if (pair->zone >= ZONE_FIRST_PORT)
        SET_FIELD(claim->port, "%s", map->ports[pair->zone]);
    pair->unsettled = !is_link || claim->luck > SURVEY_LINK_PROOF;
    map->ranks[pair->b].for_pairs |= pair->zone == ZONE_INSIDE && !map->ranks[pair->b].aside;
    if (!is_link)
        set_aside(map, pair->a, count.passes == 0);
    if (!map->ranks[pair->a].aside || !is_link)
        set_aside(map, pair->b, claim->sure || count.passes == 0);
}

static void find_open_sets(survey *map) {
    size_t ranks = map->file->run->rank_count;
    size_t *smallest = allocate(ranks, sizeof *smallest),
           *largest = allocate(ranks, sizeof *largest);
    for (size_t i = 0; i < map->set_count; i++) {
        survey_set *set = &map->sets[i];
        size_t size = set->members.count;
        set->open = set->count.fails > 0 && !map->everywhere;
        for (size_t j = 0; set->open && j < size; j++)
            set->open = !map->ranks[set->members.ranks[j]].aside;
        for (size_t j = 0; set->open && j < size; j++) {
            int32_t rank = set->members.ranks[j];
            smallest[rank] = smallest[rank] && smallest[rank] < size ? smallest[rank] : size;
            largest[rank] = largest[rank] > size ? largest[rank] : size;
        }
    }
    for (size_t i = 0; i < map->set_count; i++) {
        survey_set *set = &map->sets[i];
        set->innermost = set->outermost = set->open;
        for (size_t j = 0; set->open && j < set->members.count; j++) {
            set->innermost &= smallest[set->members.ranks[j]] == set->members.count;
            set->outermost &= largest[set->members.ranks[j]] == set->members.count;
        }
    }
    free(smallest);
    free(largest);
}

static bool is_steady(const survey_set *set) {
    return set->count.fails >= 2 && set->count.passes == 0;
}

static void add_set(const survey *map, const survey_set *set, survey_claim *claim) {
    for (size_t i = 0; i < set->members.count; i++)
        span_add(&claim->ranks, set->members.ranks[i]);
    survey_count_add(&claim->count, set->count);
    claim->cause = cause_graver(claim->cause, set->cause);
    claim->rate = map->rate;
    claim->limit = map->limit;
}

/* None is ever sure: any members might do, were there as many, or were the fault intermittent. */
static void claim_sets(survey *map) {
    size_t steady_ranks = 0, first = map->claim_count;
    for (size_t i = 0; i < map->set_count; i++)
        if (map->sets[i].innermost && is_steady(&map->sets[i]))
            steady_ranks += map->sets[i].members.count;
    bool widespread = 2 * steady_ranks > map->member_count;
    if (widespread)
        survey_add_claim(map, CLAIM_ALL_TOGETHER, (rank_span){0});
    for (size_t i = 0; i < map->set_count; i++) {
        const survey_set *set = &map->sets[i];
        if (!set->innermost)
            continue;
        claim_kind kind = is_steady(set) ? CLAIM_SET : CLAIM_UNRESOLVED;
        add_set(map, set,
                widespread ? &map->claims[first] : survey_add_claim(map, kind, (rank_span){0}));
        if (!widespread && is_steady(set))
            map->ranks[set->members.ranks[0]].excluded = true;
    }
    for (size_t i = first; i < map->claim_count; i++)
        span_sort(&map->claims[i].ranks);
}

void survey_claim_the_rest(survey *map) {
    claim_whole_zones(map);
    for (size_t i = 0; i < map->pair_count; i++)
        if (survey_is_open(&map->pairs[i]) && !claim_node_link(map, &map->pairs[i]))
            claim_pair(map, &map->pairs[i]);
    find_open_sets(map);
    claim_sets(map);
}
