/* usage: steady_writer FILE RANKS CASES [PAUSE-AFTER-CELLS]
 *
 * Writes cells whose values follow from their index, and prints a dot when each is written, so that
 * a test can kill it and know what the file must hold. It pauses until its input ends. */
#include "store.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool write_cell(culprit_store *store, culprit_run *run, size_t rank, size_t c,
                       culprit_error *error) {
    size_t index = rank * run->case_count + c;
    culprit_cell *cell = run_cell(run, rank, c);
    cell->status = cell->seen = STATUS_STARTED;
    if (!store_write_cell(store, rank, c, error))
        return false;
    bool wrong = index % 7 == 3;
    if (wrong) {
        culprit_event event = event_new(EVENT_MISMATCH);
        event.rank = (int32_t)rank;
        event.case_index = (int32_t)c;
        event.position = index;
        SET_FIELD(event.text, "%0300zu", index);
        run_add_event(run, &event);
    }
    culprit_variant variant = {.case_index = (int32_t)c};
    cell->variant = (int32_t)run_add_variant(run, &variant);
    cell_record(cell, &(culprit_result){.status = wrong ? STATUS_WRONG : STATUS_PASS,
                                        .cause = wrong ? CAUSE_WRONG_RESULT : CAUSE_NONE,
                                        .error_code = -(int32_t)index,
                                        .mismatches = wrong,
                                        .elements = 1000 + index,
                                        .digest = (index + 1) * 0x9e3779b97f4a7c15u,
                                        .seconds = 0.5,
                                        .rate = (double)index + 1});
    run->ranks[rank].last_heard = (double)index;
    run_add_sample(run, rank, &(culprit_sample){.time = (double)index, .looks = 1});
    return store_write_cell(store, rank, c, error) && store_write_rank(store, rank, error) &&
           store_write_samples(store, rank, error);
}

int main(int argc, char **argv) {
    if (argc < 4)
        return EXIT_USAGE;
    culprit_run *run = run_new(strtoul(argv[2], NULL, 10), strtoul(argv[3], NULL, 10));
    size_t pause = argc > 4 ? strtoul(argv[4], NULL, 10) : SIZE_MAX;
    for (size_t rank = 0; rank < run->rank_count; rank++)
        SET_FIELD(run->ranks[rank].node, "n%zu", rank);
    run->began = clock_unix();
    culprit_error error;
    culprit_store *store;
    bool ok = store_create(argv[1], false, run, &store, &error);
    for (size_t done = 0; ok && done < run->rank_count * run->case_count; done++) {
        while (done == pause && getchar() != EOF)
            continue;
        ok = write_cell(store, run, done % run->rank_count, done / run->rank_count, &error) &&
             (write(STDOUT_FILENO, ".", 1) == 1 || FAIL(&error, "nobody is reading"));
    }
    run->finished = true;
    run->ended = clock_unix();
    ok = ok && store_close(store, &error);
    if (!ok)
        fprintf(stderr, "%s\n", error.text);
    run_free(run);
    return ok ? EXIT_PASS : EXIT_USAGE;
}
