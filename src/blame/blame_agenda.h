/* The next round of retests, as it is put together. */
#ifndef BLAME_AGENDA_H
#define BLAME_AGENDA_H

#include "blame.h"
#include "blame_study.h"

typedef struct {
    const study *column;
    const culprit_run *run;
    blame_round round;
    bool *busy;  /* by rank: it has a retest in this round, or cannot run one */
    size_t room; /* rows left in the table of trials */
} agenda;

/* Copies the ranks. False, and nothing is added, if one is busy or the results would not fit. */
bool agenda_add(agenda *next, culprit_retest_kind kind, rank_span ranks, const char *port);
bool agenda_add_pair(agenda *next, int32_t a, int32_t b, const char *port);

/* Each adds what it can still learn from, on ranks that are not busy. */
void agenda_retest_alone(agenda *next);
void agenda_retest_suspects(agenda *next, const survey *map);
void agenda_retest_stranded(agenda *next, const survey *map);
void agenda_pair_up_sets(agenda *next, const survey *map);
void agenda_split_sets(agenda *next, const survey *map);
void agenda_retest_the_rest(agenda *next, const survey *map);

#endif
