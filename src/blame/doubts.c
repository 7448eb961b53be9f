/* Joint work finds the simplest explanation. Where a second fault, or a switch that no retest
 * isolated, would look the same, that explanation stands but is not confirmed. */
#include "blame_inquiry.h"

#include <stdlib.h>

enum {
    STEADY_WITNESSES = 2,
    OTHER_WITNESSES = 3,
    ENOUGH_NODE_PAIRS = 3, /* disjoint ones, which two bad nodes cannot explain */
};

static const double CLEARLY_SLOWER = 0.85;

static void add_witness(inquiry_testimony *testimony, const survey_pair *pair, int32_t end) {
    span_add(pair->zone == ZONE_INSIDE ? &testimony->inside : &testimony->outside,
             survey_partner(pair, end));
}

static inquiry_testimony *add_testimony(inquiry *self, inquiry_testimony testimony) {
    self->testimonies = grow(self->testimonies, self->testimony_count, sizeof testimony);
    self->testimonies[self->testimony_count] = testimony;
    return &self->testimonies[self->testimony_count++];
}

/* Nodes with neighbouring names tend to share a switch, so those are the control for one. */
static bool lacks_good_neighbour(const survey *map, int32_t node) {
    for (int32_t other = node - 1; other <= node + 1; other += 2)
        if (other >= 0 && (size_t)other < map->file->node_count &&
            map->island[other] != map->mainland && map->island[other] != map->island[node])
            return true;
    return false;
}

static bool lags_only_a_few(const survey *map, int32_t rank) {
    FOR_EACH_PAIR_OF(map, rank, at) {
        if ((*at)->lags_few)
            return true;
    }
    return false;
}

static mark_doubt doubt_of_rank(const survey *map, int32_t index) {
    if (lags_only_a_few(map, index))
        return DOUBT_FASTEST;
    const survey_rank *rank = &map->ranks[index];
    int32_t node = map->file->node_of[index], only_node = NO_NODE;
    size_t siblings = dossier_node(map->file, (size_t)node).count - 1, inside = 0;
    bool one_node = true, alike = true;
    FOR_EACH_PAIR_OF(map, index, at) {
        int32_t other = map->file->node_of[survey_partner(*at, index)];
        if (!(*at)->count.fails || !(rank->guilty_zones & ZONE_BIT((*at)->zone)))
            continue;
        inside += other == node;
        alike &= (*at)->cause == rank->cause;
        one_node &= only_node == NO_NODE || other == only_node;
        only_node = other;
    }
    if (inside == 0 && (rank->with_node || siblings == 0) && lacks_good_neighbour(map, node))
        return DOUBT_SWITCH;
    /* Both ends are pinned to the port, so one other node's is as likely. */
    if (one_node && inside == 0 && !(rank->guilty_zones & ZONE_BIT(ZONE_OUTSIDE)))
        return DOUBT_WITNESSES;
    /* One slow timing inside its node does not tell a GPU from its port. */
    if (map->symptom == SYMPTOM_SLOW && survey_tally(map, index, ZONE_BIT(ZONE_INSIDE)).fails == 1)
        return DOUBT_WITNESSES;
    /* In a ring of four, two bad ranks fail every pair. */
    bool only_inside = !(rank->guilty_zones & ZONES_OUTWARD);
    if (rank->with_node && only_inside && (inside < 3 || !alike) &&
        survey_members_on(map, node) <= 4)
        return DOUBT_SEVERAL;
    return DOUBT_NONE;
}

static void hear_rank(inquiry *self, const survey *map, int32_t index) {
    const survey_rank *rank = &map->ranks[index];
    study_mark *mark = inquiry_mark(self, map->case_index, (size_t)index);
    if (!rank->convicted || !mark_is_of_pairs(mark) || !mark->sure || mark->cause != rank->cause)
        return;
    mark_cast_doubt(mark, doubt_of_rank(map, index));
    size_t needed = rank->with_node                 ? 1
                    : mark->failures == mark->tries ? STEADY_WITNESSES
                                                    : OTHER_WITNESSES;
    inquiry_testimony *testimony =
        add_testimony(self, (inquiry_testimony){.mark = mark, .needed = needed});
    FOR_EACH_PAIR_OF(map, index, at) {
        if ((*at)->blamed_on == index && !(rank->with_node && (*at)->zone == ZONE_INSIDE))
            add_witness(testimony, *at, index);
    }
}

/* Whether the end worked with another partner inside its node, where it has any. */
static bool is_vouched_for_inside(const survey *map, int32_t end) {
    return dossier_node(map->file, (size_t)map->file->node_of[end]).count <= 2 ||
           map->ranks[end].pass_zones & ZONE_BIT(ZONE_INSIDE);
}

static mark_doubt doubt_of_link(const survey *map, const survey_claim *claim) {
    int32_t ends[] = {claim->ranks.ranks[0], claim->ranks.ranks[claim->ranks.count - 1]};
    const int32_t *node_of = map->file->node_of;
    for (size_t i = 0; i < claim->ranks.count; i++)
        if (map->island[node_of[claim->ranks.ranks[i]]] != map->island[node_of[ends[0]]])
            return DOUBT_SWITCH;
    /* A slow end whose rates lie around the limit passes with some partners and not others. */
    bool marginal = claim->limit > 0 && claim->rate > CLEARLY_SLOWER * claim->limit;
    bool vouched = claim->kind != CLAIM_LINK || node_of[ends[0]] != node_of[ends[1]] ||
                   (is_vouched_for_inside(map, ends[0]) && is_vouched_for_inside(map, ends[1]));
    return marginal || !vouched || claim->luck > SURVEY_LINK_PROOF ? DOUBT_END : DOUBT_NONE;
}

static size_t count_disjoint_node_pairs(const survey *map, const survey_claim *claim) {
    bool *taken = allocate(map->file->node_count, sizeof *taken);
    size_t count = 0;
    for (size_t i = 0; i < claim->ranks.count; i++)
        FOR_EACH_PAIR_OF(map, claim->ranks.ranks[i], at) {
            int32_t a = map->file->node_of[(*at)->a], b = map->file->node_of[(*at)->b];
            if ((*at)->blamed_on == BLAMED_ON_PATH && a != b && !taken[a] && !taken[b]) {
                taken[a] = taken[b] = true;
                count++;
            }
        }
    free(taken);
    return count;
}

/* Whether all of a node's failures across a boundary could have gone through one of its ports. */
static bool fails_by_one_port(const survey *map, int32_t node) {
    rank_span ranks = dossier_node(map->file, (size_t)node);
    size_t failing = 0;
    uint64_t zones = 0;
    for (size_t i = 0; i < ranks.count; i++) {
        uint64_t own = map->ranks[ranks.ranks[i]].fail_zones & ZONES_OUTWARD;
        failing += own != 0;
        zones |= own;
    }
    bool one_pin = zones >= ZONE_BIT(ZONE_FIRST_PORT) && (zones & (zones - 1)) == 0;
    return ranks.count > 1 && (failing <= 1 || one_pin);
}

static void hear_boundary(inquiry *self, const survey *map, size_t number) {
    inquiry_claim *item = &self->claims[number];
    inquiry_testimony *testimony =
        add_testimony(self, (inquiry_testimony){.claim = number, .needed = OTHER_WITNESSES});
    bool by_ports = true;
    for (size_t i = 0; i < item->claim.ranks.count; i++) {
        int32_t rank = item->claim.ranks.ranks[i];
        by_ports &= fails_by_one_port(map, map->file->node_of[rank]);
        if (lacks_good_neighbour(map, map->file->node_of[rank]))
            item->doubt = DOUBT_SWITCH;
        FOR_EACH_PAIR_OF(map, rank, at) {
            if ((*at)->blamed_on == BLAMED_ON_PATH && (*at)->zone != ZONE_INSIDE)
                add_witness(testimony, *at, rank);
        }
    }
    if (by_ports)
        item->doubt = DOUBT_FEW_NODES;
}

static void hear_claim(inquiry *self, const survey *map, size_t number) {
    inquiry_claim *item = &self->claims[number];
    const survey_claim *claim = &item->claim;
    if (claim->kind == CLAIM_BOUNDARY)
        hear_boundary(self, map, number);
    if (claim->kind <= CLAIM_NODE_LINK)
        item->doubt = doubt_of_link(map, claim);
    if ((claim->kind == CLAIM_RAIL || claim->kind == CLAIM_ALL_OUTWARD) &&
        count_disjoint_node_pairs(map, claim) < ENOUGH_NODE_PAIRS)
        item->doubt = DOUBT_FEW_NODES;
    for (size_t i = 0; i < claim->ranks.count; i++)
        if (lags_only_a_few(map, claim->ranks.ranks[i]))
            item->doubt = DOUBT_FASTEST;
}

void inquiry_hear_survey(inquiry *self, const survey *map, size_t first_claim) {
    for (int32_t rank = 0; map->ranks && (size_t)rank < self->run->rank_count; rank++)
        hear_rank(self, map, rank);
    for (size_t i = first_claim; map->ranks && i < self->claim_count; i++)
        if (self->claims[i].claim.sure)
            hear_claim(self, map, i);
}

static size_t count_credible(rank_span *witnesses, const bool *accused) {
    size_t count = 0;
    span_sort(witnesses);
    for (size_t i = 0; i < witnesses->count; i++)
        count += !accused[witnesses->ranks[i]];
    return count;
}

void inquiry_weigh_witnesses(inquiry *self) {
    bool *accused = allocate(self->run->rank_count, sizeof *accused);
    for (size_t i = 0; i < self->run->case_count; i++)
        for (size_t rank = 0; self->failed_in[i] > 0 && rank < self->run->rank_count; rank++)
            accused[rank] |= mark_is_of_pairs(inquiry_mark(self, i, rank));
    for (size_t i = 0; i < self->testimony_count; i++) {
        inquiry_testimony *heard = &self->testimonies[i];
        size_t inside = count_credible(&heard->inside, accused);
        size_t credible = inside + count_credible(&heard->outside, accused);
        bool too_few =
            credible < heard->needed && credible < heard->inside.count + heard->outside.count;
        /* Only a witness in its own node tells a GPU from its port. */
        if (too_few || (inside == 0 && heard->inside.count > 0)) {
            if (heard->mark)
                mark_cast_doubt(heard->mark, DOUBT_WITNESSES);
            else
                self->claims[heard->claim].doubt = DOUBT_WITNESSES;
        }
        free(heard->inside.ranks);
        free(heard->outside.ranks);
    }
    free(self->testimonies);
    self->testimonies = NULL;
    self->testimony_count = 0;
    free(accused);
}
