/* A study's marks, in words. */
#include "blame_study.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

char *study_describe_heat(study_heat heat) {
    static const struct {
        uint32_t bit;
        const char *name;
    } reasons[] = {{THROTTLE_HW_THERMAL, "hardware thermal slowdown"},
                   {THROTTLE_SW_THERMAL, "software thermal slowdown"},
                   {THROTTLE_POWER_BRAKE, "power brake"},
                   {THROTTLE_HW_SLOWDOWN, "hardware slowdown"}};
    text_buffer text = {0};
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (heat.reasons & reasons[i].bit)
            text_append(&text, "%s%s", text.length ? " and " : "", reasons[i].name);
    text_append(&text, "%s from %.0f s into the run", text.length ? "" : "a slowdown", heat.onset);
    if (!isnan(heat.temperature))
        text_append(&text, ", at up to %.0f C", heat.temperature);
    if (!isnan(heat.clock))
        text_append(&text, ", with the SM clock down to %.0f MHz", heat.clock);
    return text.text;
}

static const survey *survey_against(const study *column, int32_t rank) {
    for (size_t i = 0; i < SYMPTOM_COUNT; i++)
        if (column->surveys[i].ranks && column->surveys[i].ranks[rank].convicted)
            return &column->surveys[i];
    return NULL;
}

const char *study_port(const study *column, int32_t rank) {
    const survey *map = survey_against(column, rank);
    for (int zone = ZONE_FIRST_PORT; map && zone < ZONE_COUNT; zone++)
        if (map->ranks[rank].guilty_zones == ZONE_BIT(zone))
            return map->ports[zone];
    return "";
}

static void describe_pairs(const study *column, const survey *map, int32_t rank,
                           text_buffer *text) {
    static const char *const verbs[SYMPTOM_COUNT] = {"failed", "fell back to sockets", "was slow"};
    uint64_t zones = map->ranks[rank].guilty_zones;
    rank_span partners = {0};
    const survey_pair *slowest = NULL;
    bool vouched = true;
    FOR_EACH_PAIR_OF(map, rank, at) {
        int32_t partner = survey_partner(*at, rank);
        if (!(*at)->count.fails || !(zones & ZONE_BIT((*at)->zone)))
            continue;
        span_add(&partners, partner);
        vouched &= map->ranks[partner].passed && !map->ranks[partner].convicted;
        slowest = !slowest || (*at)->rate < slowest->rate ? *at : slowest;
    }
    span_sort(&partners);
    char *names = span_text(partners);
    const char *port = study_port(column, rank);
    text_append(text, "%s when paired with %s", verbs[map->symptom], names);
    if (port[0])
        text_append(text, " through port %s", port);
    else if (zones == ZONE_BIT(ZONE_INSIDE))
        text_append(text, " inside its node");
    if (vouched)
        text_append(text, ", which passed with others");
    if (slowest && map->symptom == SYMPTOM_SLOW)
        text_append(text, " (%.4g %s, limit %.4g)", slowest->rate, column->spec->unit,
                    slowest->limit);
    uint32_t there = survey_tally(map, rank, zones).passes;
    uint32_t otherwise = survey_tally(map, rank, ~zones).passes;
    if (there > 0)
        text_append(text, "; it also passed there %u time%s, so the fault is intermittent", there,
                    there == 1 ? "" : "s");
    if (otherwise > 0)
        text_append(text, "; it passed %u time%s %s", otherwise, otherwise == 1 ? "" : "s",
                    port[0]                         ? "on other paths"
                    : zones & ZONE_BIT(ZONE_INSIDE) ? "with other nodes"
                                                    : "inside its node");
    free(names);
    free(partners.ranks);
}

static void describe_pace(const study *column, int32_t rank, text_buffer *text) {
    const culprit_cell *cell = &column->cells[rank];
    const study_pace *pace = &column->paces[rank];
    text_append(text, "ran at %.4g %s", cell->worst_rate, column->spec->unit);
    if (cell->worst_rate < 0.99 * cell->rate)
        text_append(text, " in its worst window (mean %.4g)", cell->rate);
    text_append(text, ", below the limit of %.4g set by %s", pace->limit, pace->against);
    const culprit_variant *variant =
        cell->variant < 0 ? NULL : &column->run->variants[cell->variant];
    if (variant && pace->limit == variant->floor && variant->floor_source[0])
        text_append(text, " (%s)", variant->floor_source);
    else if (pace->median > cell->worst_rate)
        text_append(text, " (the usual rate is %.4g)", pace->median);
    if (column->marks[rank].cause == CAUSE_THROTTLED) {
        char *heat = study_describe_heat(study_heat_of(column->run, (size_t)rank));
        text_append(text, "; the GPU reported %s", heat);
        free(heat);
    } else {
        text_append(text, pace->cleared   ? "; a retest was fast enough"
                          : pace->retests ? "; it was slow again when retested"
                                          : "; it was not retested");
    }
}

static void describe_own(const study *column, int32_t rank, text_buffer *text) {
    const study_mark *mark = &column->marks[rank];
    const culprit_cell *cell = &column->cells[rank];
    if (mark->source == SOURCE_VOTE)
        text_append(text, "got another answer than the majority of like devices");
    else if (mark->source == SOURCE_TIE)
        text_append(text, "disagreed with like devices, with no majority");
    else if (cell->basis == BASIS_TIE)
        text_append(text, "disagreed with like devices, and went wrong again when retested");
    else
        text_append(text, "failed with %s", cause_name(mark->cause));
    if (mark->tries > 1 && mark->source != SOURCE_TIE)
        text_append(text, " in %u of %u tries", mark->failures, mark->tries);
    if (cell->mismatches > 0 && cell->elements > 0)
        text_append(text, " (%" PRIu64 " of %" PRIu64 " elements wrong)", cell->mismatches,
                    cell->elements);
    if (column->clean_count > 0)
        text_append(text, "; %zu other rank%s passed", column->clean_count,
                    column->clean_count == 1 ? "" : "s");
}

char *study_describe(const study *column, int32_t rank) {
    mark_source source = column->marks[rank].source;
    const survey *map = survey_against(column, rank);
    text_buffer text = {0};
    text_append(&text, "%s: rank %d ", column->spec->label, rank);
    if (map && mark_is_of_pairs(&column->marks[rank]))
        describe_pairs(column, map, rank, &text);
    else if (source == SOURCE_RATE)
        describe_pace(column, rank, &text);
    else
        describe_own(column, rank, &text);
    return text.text;
}
