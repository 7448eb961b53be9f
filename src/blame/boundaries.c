/* Sets of nodes that reach each other, and no others: a switch with a bad uplink, say. */
#include "blame_survey.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_BOUNDARIES = 64 /* in one case; nodes behind further ones are named one by one */
};

static int32_t root_of(int32_t *parent, int32_t node) {
    while (parent[node] != node)
        node = parent[node] = parent[parent[node]];
    return node;
}

static void join(survey *map, int32_t rank, int32_t other) {
    int32_t root = root_of(map->island, map->file->node_of[rank]);
    map->island[root_of(map->island, map->file->node_of[other])] = root;
}

/* Returns each island's size in nodes. */
static size_t *find_islands(survey *map) {
    int32_t nodes = (int32_t)map->file->node_count;
    map->island = allocate((size_t)nodes, sizeof *map->island);
    for (int32_t node = 0; node < nodes; node++)
        map->island[node] = node;
    for (size_t i = 0; i < map->pair_count; i++)
        if (map->pairs[i].count.passes)
            join(map, map->pairs[i].a, map->pairs[i].b);
    for (size_t i = 0; i < map->set_count; i++)
        for (size_t j = 1; map->sets[i].count.passes && j < map->sets[i].members.count; j++)
            join(map, map->sets[i].members.ranks[0], map->sets[i].members.ranks[j]);
    size_t *sizes = allocate((size_t)nodes, sizeof *sizes);
    for (int32_t node = 0; node < nodes; node++) {
        int32_t island = map->island[node] = root_of(map->island, node);
        if (++sizes[island] > sizes[map->mainland])
            map->mainland = island;
    }
    map->mainland_is_most = 2 * sizes[map->mainland] > (size_t)nodes;
    return sizes;
}

/* Whether the node failed with two others or more that lie outside its island, and do pass. */
static bool is_cut_off(const survey *map, int32_t node, const size_t *sizes) {
    rank_span ranks = dossier_node(map->file, (size_t)node);
    int32_t first = -1;
    for (size_t i = 0; i < ranks.count; i++)
        FOR_EACH_PAIR_OF(map, ranks.ranks[i], at) {
            int32_t other = map->file->node_of[survey_partner(*at, ranks.ranks[i])];
            if (!survey_is_open(*at) || map->island[other] == map->island[node] ||
                sizes[map->island[other]] < 2)
                continue;
            if (first >= 0 && other != first)
                return true;
            first = other;
        }
    return false;
}

static void claim_island(survey *map, int32_t island, const size_t *sizes) {
    const dossier *file = map->file;
    /* Between equal halves there is no telling which one is cut off. */
    bool even = sizes[island] == sizes[map->mainland];
    rank_span ranks = {0};
    for (int32_t rank = 0; (size_t)rank < file->run->rank_count; rank++) {
        int32_t home = map->island[file->node_of[rank]];
        if (map->ranks[rank].member && (home == island || (even && home == map->mainland)))
            span_add(&ranks, rank);
    }
    survey_claim *claim = survey_add_claim(map, CLAIM_BOUNDARY, ranks);
    claim->sure = map->mainland_is_most;
    for (size_t i = 0; i < claim->ranks.count; i++) {
        int32_t rank = claim->ranks.ranks[i];
        if (map->island[file->node_of[rank]] != island)
            continue;
        map->ranks[rank].aside = map->ranks[rank].excluded = true;
        FOR_EACH_PAIR_OF(map, rank, at) {
            int32_t beyond = map->island[file->node_of[survey_partner(*at, rank)]];
            if (!survey_is_open(*at) || beyond == island || sizes[beyond] < 2)
                continue;
            survey_blame_path(*at, claim);
            claim->sure &= beyond == map->mainland;
        }
    }
}

void survey_find_boundaries(survey *map) {
    int32_t nodes = (int32_t)map->file->node_count;
    size_t *sizes = find_islands(map);
    size_t *cut_off = allocate((size_t)nodes, sizeof *cut_off);
    /* The plainest first: its failures may be all that speaks against another. */
    for (int found = 0; found < MAX_BOUNDARIES; found++) {
        int32_t best = -1;
        memset(cut_off, 0, (size_t)nodes * sizeof *cut_off);
        for (int32_t node = 0; node < nodes; node++)
            if (map->island[node] != map->mainland && sizes[map->island[node]] >= 2)
                cut_off[map->island[node]] += is_cut_off(map, node, sizes);
        for (int32_t island = 0; island < nodes; island++)
            if (cut_off[island] >= 2 && 2 * cut_off[island] >= sizes[island] &&
                (best < 0 || cut_off[island] > cut_off[best]))
                best = island;
        if (best < 0)
            break;
        claim_island(map, best, sizes);
    }
    free(sizes);
    free(cut_off);
}
