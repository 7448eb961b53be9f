/* Finds the ranks that failing pairs have in common.
 *
 * A partner is a witness against a rank only if it is known to work on that kind of path. */
#include "blame_survey.h"

#include <stdlib.h>

enum {
    STEADY_WITNESSES = 2,
    FLICKERING_WITNESSES = 3,
};

typedef struct {
    int32_t rank;
    double share; /* of its tries that failed */
    uint32_t fails;
} candidate;

static int compare_candidates(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    if (a->share != b->share)
        return a->share > b->share ? -1 : 1;
    return a->fails != b->fails ? (a->fails > b->fails ? -1 : 1) : a->rank - b->rank;
}

/* The zones in which the rank has failures that are not known to be another's. */
static uint64_t doubted_zones(const survey *map, int32_t rank) {
    uint64_t zones = 0;
    FOR_EACH_PAIR_OF(map, rank, at) {
        if (survey_is_open(*at) || (*at)->blamed_on == rank)
            zones |= ZONE_BIT((*at)->zone);
    }
    return zones;
}

/* Against a rank that fails on any path, a partner that works on any path will do. */
static bool fails_anywhere(const survey *map, int32_t rank) {
    uint64_t zones = doubted_zones(map, rank);
    return !map->ranks[rank].pass_zones || (zones & ZONE_BIT(ZONE_INSIDE) && zones & ZONES_OUTWARD);
}

static bool is_witness(const survey *map, const survey_pair *pair, int32_t against, bool any_path) {
    uint64_t proven = map->ranks[survey_partner(pair, against)].pass_zones;
    return proven & (any_path ? ~(uint64_t)0 : ZONE_BIT(pair->zone));
}

static bool node_passes_outward(const survey *map, int32_t node) {
    rank_span ranks = dossier_node(map->file, (size_t)node);
    for (size_t i = 0; i < ranks.count; i++)
        if (map->ranks[ranks.ranks[i]].pass_zones & ZONES_OUTWARD)
            return true;
    return false;
}

static void convict(survey *map, int32_t index, uint64_t zones) {
    survey_rank *rank = &map->ranks[index];
    rank->convicted = true;
    rank->guilty_zones = zones;
    FOR_EACH_PAIR_OF(map, index, at) {
        if (!(*at)->count.fails || !(zones & ZONE_BIT((*at)->zone)))
            continue;
        rank->cause = (uint8_t)cause_graver(rank->cause, (*at)->cause);
        if (survey_is_open(*at))
            (*at)->blamed_on = index;
    }
}

static void try_to_convict(survey *map, int32_t rank, bool lenient) {
    bool any_path = lenient && fails_anywhere(map, rank);
    const int32_t *node_of = map->file->node_of;
    size_t witnesses = 0;
    uint64_t zones = 0;
    int32_t only_node = -1;
    FOR_EACH_PAIR_OF(map, rank, at) {
        if (!survey_is_open(*at))
            continue;
        int32_t node = node_of[survey_partner(*at, rank)];
        only_node = !zones || node == only_node ? node : node_of[rank];
        zones |= ZONE_BIT((*at)->zone);
        witnesses += is_witness(map, *at, rank, any_path);
    }
    if (witnesses == 0)
        return;
    survey_count count = survey_tally(map, rank, zones);
    if (count.passes > 0 && witnesses < 2)
        return;
    if (map->symptom == SYMPTOM_SLOW && count.fails < 3 * count.passes)
        return; /* slowness does not flicker: this is noise */
    if (only_node != node_of[rank] && node_passes_outward(map, node_of[rank]) &&
        survey_between(map, node_of[rank], only_node).passes == 0)
        return; /* the path between the two nodes explains it as well */
    convict(map, rank, zones);
}

/* One that flickers only beside ranks which fail with others too was merely first in line. */
static void acquit_if_framed(survey *map, int32_t index) {
    survey_rank *rank = &map->ranks[index];
    if (!rank->convicted || !(rank->pass_zones & rank->guilty_zones))
        return;
    FOR_EACH_PAIR_OF(map, index, at) {
        if ((*at)->count.fails && !map->ranks[survey_partner(*at, index)].convicted)
            return;
        if ((*at)->count.fails && (*at)->zone == ZONE_INSIDE)
            return;
    }
    rank->convicted = false;
    rank->guilty_zones = 0;
    FOR_EACH_PAIR_OF(map, index, at) {
        if ((*at)->blamed_on == index)
            (*at)->blamed_on = survey_partner(*at, index);
    }
}

static void convict_by_witnesses(survey *map, bool lenient) {
    size_t count = 0;
    candidate *candidates = NULL;
    for (int32_t rank = 0; (size_t)rank < map->file->run->rank_count; rank++) {
        if (!map->ranks[rank].fail_zones || map->ranks[rank].convicted)
            continue;
        survey_count all = survey_tally(map, rank, ~(uint64_t)0);
        survey_count there = survey_tally(map, rank, map->ranks[rank].fail_zones);
        if (all.fails == 0)
            continue;
        candidates = grow(candidates, count, sizeof *candidates);
        candidates[count++] = (candidate){rank,
                                          (double)there.fails / (there.fails + there.passes) +
                                              (double)all.fails / (all.fails + all.passes),
                                          all.fails};
    }
    if (count > 0)
        qsort(candidates, count, sizeof *candidates, compare_candidates);
    for (size_t i = 0; i < count; i++)
        try_to_convict(map, candidates[i].rank, lenient);
    for (size_t i = count; i-- > 0;)
        acquit_if_framed(map, candidates[i].rank);
    free(candidates);
}

static bool is_in_play(const survey *map, int32_t rank) {
    return map->ranks[rank].member && !map->ranks[rank].own && !map->ranks[rank].convicted;
}

/* Whether no two ranks of the node work together, and enough pairs were tried to say so. */
static bool fails_throughout(const survey *map, rank_span node, size_t in_play) {
    for (size_t i = 0; i < node.count; i++) {
        int32_t rank = node.ranks[i];
        if (!is_in_play(map, rank))
            continue;
        size_t partners = 0, needed = map->ranks[rank].pass_zones ? 2 : 3;
        FOR_EACH_PAIR_OF(map, rank, at) {
            partners += (*at)->zone == ZONE_INSIDE && survey_is_open(*at);
        }
        if (map->ranks[rank].pass_zones & ZONE_BIT(ZONE_INSIDE) ||
            partners < (needed < in_play ? needed : in_play - 1))
            return false;
    }
    return true;
}

static size_t count_in_play(const survey *map, rank_span node) {
    size_t count = 0;
    for (size_t i = 0; i < node.count; i++)
        count += is_in_play(map, node.ranks[i]);
    return count;
}

/* Where the inside of a node is broken there are no witnesses. With two ranks, that is a link,
 * unless it is so on every node. */
static void convict_interiors(survey *map) {
    uint64_t pass_zones = 0;
    size_t broken_twins = 0;
    for (size_t rank = 0; rank < map->file->run->rank_count; rank++)
        pass_zones |= map->ranks[rank].pass_zones;
    for (size_t i = 0; i < map->file->node_count; i++) {
        rank_span node = dossier_node(map->file, i);
        broken_twins += count_in_play(map, node) == 2 && fails_throughout(map, node, 2);
    }
    size_t least = broken_twins >= 2 && !(pass_zones & ZONE_BIT(ZONE_INSIDE)) ? 2 : 3;
    for (size_t i = 0; pass_zones && i < map->file->node_count; i++) {
        rank_span node = dossier_node(map->file, i);
        size_t in_play = count_in_play(map, node);
        if (in_play < least || !fails_throughout(map, node, in_play))
            continue;
        for (size_t j = 0; j < node.count; j++)
            if (is_in_play(map, node.ranks[j])) {
                uint64_t never_passed =
                    doubted_zones(map, node.ranks[j]) & ~map->ranks[node.ranks[j]].pass_zones;
                convict(map, node.ranks[j], ZONE_BIT(ZONE_INSIDE) | never_passed);
                map->ranks[node.ranks[j]].sure = true;
            }
    }
}

/* Where no pair has passed on some path, but all that failed there had one node in common. */
static void convict_hubs(survey *map) {
    const int32_t *node_of = map->file->node_of;
    int32_t common[ZONE_COUNT][2] = {{0}};
    uint64_t open = 0, passing = 0;
    for (size_t i = 0; i < map->pair_count; i++) {
        const survey_pair *pair = &map->pairs[i];
        int32_t ends[] = {node_of[pair->a], node_of[pair->b]}, *shared = common[pair->zone];
        passing |= pair->count.passes ? ZONE_BIT(pair->zone) : 0;
        for (int j = 0; survey_is_open(pair) && j < 2; j++)
            shared[j] = !(open & ZONE_BIT(pair->zone))                 ? ends[j]
                        : shared[j] == ends[0] || shared[j] == ends[1] ? shared[j]
                                                                       : -1;
        open |= survey_is_open(pair) ? ZONE_BIT(pair->zone) : 0;
    }
    for (int zone = ZONE_OUTSIDE; passing && zone < ZONE_COUNT; zone++) {
        if (!(open & ~passing & ZONE_BIT(zone)) || (common[zone][0] < 0) == (common[zone][1] < 0))
            continue;
        rank_span hub = dossier_node(map->file, (size_t)common[zone][common[zone][0] < 0]);
        for (size_t i = 0; i < hub.count; i++)
            if (map->ranks[hub.ranks[i]].fail_zones & ZONE_BIT(zone) &&
                is_in_play(map, hub.ranks[i]))
                convict(map, hub.ranks[i], ZONE_BIT(zone));
    }
}

/* A witness that nothing else speaks against. */
static bool is_clean(const survey *map, int32_t witness) {
    FOR_EACH_PAIR_OF(map, witness, at) {
        if (survey_is_open(*at))
            return false;
    }
    return !map->ranks[witness].convicted;
}

static size_t count_convicted(const survey *map, int32_t node) {
    rank_span ranks = dossier_node(map->file, (size_t)node);
    size_t count = 0;
    for (size_t i = 0; i < ranks.count; i++)
        count += map->ranks[ranks.ranks[i]].convicted;
    return count;
}

/* Witnesses on one other node count once, unless that node is known to reach this one: they could
 * all be behind the same bad path. Against a rank that flickers they always count once. */
static size_t count_clean_witnesses(const survey *map, int32_t rank, bool steady) {
    const int32_t *node_of = map->file->node_of;
    bool fails_inside = map->ranks[rank].fail_zones & ZONE_BIT(ZONE_INSIDE);
    bool any_path = fails_anywhere(map, rank);
    size_t count = 0;
    int32_t last_node = -1;
    FOR_EACH_PAIR_OF(map, rank, at) {
        int32_t partner = survey_partner(*at, rank), node = node_of[partner];
        if ((*at)->blamed_on != rank || !is_witness(map, *at, rank, any_path) ||
            !is_clean(map, partner) || (node != node_of[rank] && count_convicted(map, node) >= 2))
            continue;
        count += node != last_node || fails_inside ||
                 (steady && survey_between(map, node_of[rank], node).passes > 0);
        last_node = node;
        if (count >= FLICKERING_WITNESSES)
            break;
    }
    return count;
}

static void weigh_node(survey *map, rank_span node) {
    size_t convicted = 0, witnesses = 0;
    bool all_steady = true;
    for (size_t i = 0; i < node.count; i++) {
        survey_rank *rank = &map->ranks[node.ranks[i]];
        if (!rank->convicted)
            continue;
        bool steady = !(rank->pass_zones & rank->guilty_zones);
        size_t clean = count_clean_witnesses(map, node.ranks[i], steady);
        rank->sure |= clean >= (steady ? STEADY_WITNESSES : FLICKERING_WITNESSES);
        rank->sure |= map->symptom == SYMPTOM_SOCKETS && clean > 0;
        convicted++;
        witnesses += clean;
        all_steady &= steady;
    }
    bool whole = convicted >= 2 && count_in_play(map, node) == 0;
    for (size_t i = 0; i < node.count; i++) {
        int32_t index = node.ranks[i];
        survey_rank *rank = &map->ranks[index];
        if (!rank->convicted)
            continue;
        rank->with_node = whole;
        bool fails_inside = rank->fail_zones & ZONE_BIT(ZONE_INSIDE);
        rank->sure |= whole && all_steady && witnesses >= (fails_inside ? 2 : convicted + 1);
        bool pinned = rank->guilty_zones >= ZONE_BIT(ZONE_FIRST_PORT);
        survey_count there = survey_tally(map, index, rank->guilty_zones);
        survey_count otherwise = survey_tally(map, index, ~rank->guilty_zones);
        rank->outward = !(rank->guilty_zones & ZONE_BIT(ZONE_INSIDE)) && (pinned || node.count > 1);
        rank->aside = true;
        rank->for_pairs = rank->outward && !whole;
        rank->excluded = rank->sure || there.passes == 0;
        if (rank->outward && !whole && map->symptom != SYMPTOM_SOCKETS)
            rank->sure &= odds_of_luck(there.fails, there.fails + there.passes, otherwise.passes) <=
                          SURVEY_PROOF;
    }
}

void survey_convict(survey *map) {
    convict_by_witnesses(map, false);
    convict_interiors(map);
    convict_by_witnesses(map, true);
    convict_hubs(map);
    for (size_t node = 0; node < map->file->node_count; node++)
        weigh_node(map, dossier_node(map->file, node));
}
