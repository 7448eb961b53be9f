/* Plants faults under each check, and prints how many it caught, as a Markdown table. */
#include "plant.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char USAGE[] =
    "usage: detection-BACKEND [TRIALS [CHECK]]\n"
    "Plants each fault TRIALS times (default 4), in a random call and element, with a new seed.\n"
    "Exits 1 if a changed result was missed, or an unchanged one failed.\n"
    "Example: detection-cpu 20 gemm\n";

#define GEMM "check: gemm, m: 32, n: 20, k: 112, iterations: 4, dtype: "
#define REPLICA                                                                                    \
    "check: replica, steps: 2, layers: 1, width: 16, heads: 2, sequence: 8, batch: 2, vocab: 32, " \
    "dtype: "

static const struct {
    const char *name, *keys;
    plant_site site;
} ROWS[] = {
    {"gemm fp64", GEMM "fp64", SITE_GEMM}, {"gemm fp32", GEMM "fp32", SITE_GEMM},
    {"gemm tf32", GEMM "tf32", SITE_GEMM}, {"gemm bf16", GEMM "bf16", SITE_GEMM},
    {"gemm fp16", GEMM "fp16", SITE_GEMM}, {"gemm fp8", GEMM "fp8", SITE_GEMM},
    {"gemm int8", GEMM "int8", SITE_GEMM},
};

typedef struct {
    int changed, caught;
} tally;

typedef struct {
    bench_rig *rig;
    culprit_case spec;
    planted_fault fault;
    uint64_t calls, seed;
    int false_alarms;
} experiment;

static void try_fault(experiment *test, plant_kind kind, int bit, tally *count) {
    uint64_t seed = ++test->seed, random = hash_bytes(seed, NULL, 0);
    test->fault.kind = kind;
    test->fault.bit = bit;
    test->fault.call = random % test->calls;
    test->fault.element = random >> 24;
    plant_outcome outcome = plant_run(test->rig, &test->spec, seed, test->fault);
    bool failed = outcome.result.status != STATUS_PASS;
    count->changed += outcome.changed;
    count->caught += outcome.changed && failed;
    test->false_alarms += !outcome.changed && failed;
}

static bool print_row(bench_rig *rig, size_t row, int trials) {
    experiment test = {.rig = rig, .spec = rig_case("%s", ROWS[row].keys)};
    test.fault.site = ROWS[row].site;
    plant_outcome clean = plant_run(rig, &test.spec, 0, test.fault);
    if (clean.result.status != STATUS_PASS) {
        if (clean.result.status != STATUS_UNSUPPORTED)
            printf("| %s | fails with no fault: %s |\n", ROWS[row].name, clean.result.message);
        case_free(&test.spec);
        return clean.result.status == STATUS_UNSUPPORTED;
    }
    test.calls = clean.calls;
    tally once = {0}, stuck = {0}, nan = {0}, stale = {0}, skipped = {0}, none = {0};
    for (int trial = 0; trial < trials; trial++) {
        for (int bit = 0; bit < clean.width; bit++) {
            try_fault(&test, PLANT_FLIP, bit, &once);
            try_fault(&test, PLANT_STUCK_LOW, bit, &stuck);
            try_fault(&test, PLANT_STUCK_HIGH, bit, &stuck);
        }
        for (int i = 0; i < 8; i++) {
            try_fault(&test, PLANT_NAN, 0, &nan);
            try_fault(&test, PLANT_STALE, 0, &stale);
            try_fault(&test, PLANT_SKIP, 0, &skipped);
            try_fault(&test, PLANT_NOTHING, 0, &none);
        }
    }
    case_free(&test.spec);
    const tally columns[] = {once, stuck, nan, stale, skipped};
    bool all_caught = true;
    printf("| %s | %d |", ROWS[row].name, clean.width);
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        printf(" %d/%d |", columns[i].caught, columns[i].changed);
        all_caught &= columns[i].caught == columns[i].changed;
    }
    printf(" %d |\n", test.false_alarms);
    return all_caught && test.false_alarms == 0;
}

int main(int argc, char **argv) {
    long trials = argc > 1 ? strtol(argv[1], NULL, 10) : 4;
    if (argc > 3 || trials < 1 || trials > 100000) {
        fputs(USAGE, stdout);
        return strcmp(argv[1], "--help") == 0 ? EXIT_PASS : EXIT_USAGE;
    }
    const char *only = argc > 2 ? argv[2] : "";
    bench_rig rig;
    if (!rig_open(&rig))
        return EXIT_INCOMPLETE;
    puts("| check | bits | one bit, once | one bit, stuck | NaN | stale tile | skipped call | "
         "false alarms |\n|---|---|---|---|---|---|---|---|");
    bool perfect = true;
    for (size_t row = 0; row < COUNT_OF(ROWS); row++)
        if (strncmp(ROWS[row].name, only, strlen(only)) == 0)
            perfect &= print_row(&rig, row, (int)trials);
    rig_close(&rig);
    return perfect ? EXIT_PASS : EXIT_FAIL;
}
