/* `memory` finds weak cells, and says where they are. */
#include "crew.h"
#include "unit.h"

#include <limits.h>

static const uint64_t CELL = 5001, MASK = (uint64_t)1 << 37; /* a word's position, and its bit */

typedef enum {
    STUCK_HIGH,
    STUCK_LOW,
    FLIPS,
    ALIASED, /* a write to the word before also lands in it */
    SKIPPED,
} cell_fault;

static bool faulty_sweep(culprit_device *device, const pattern_sweep *sweep) {
    cell_fault fault = (cell_fault)member_of(device)->choice;
    bool covers = CELL >= sweep->first && CELL < sweep->first + sweep->words;
    bool strikes = covers && crew_strikes(device);
    if (strikes && fault == SKIPPED)
        return true;
    bool done = linked_backend()->pattern->sweep(device, sweep);
    if (strikes) {
        uint64_t *cell = (uint64_t *)sweep->block + (CELL - sweep->first);
        *cell = fault == STUCK_HIGH  ? *cell | MASK
                : fault == STUCK_LOW ? *cell & ~MASK
                : fault == FLIPS     ? *cell ^ MASK
                                     : cell[-1];
    }
    return done;
}

static crew *run_with(const char *keys, cell_fault fault, long from, long until) {
    crew *team = crew_new(1, "memory", keys);
    team->members->pattern_ops.sweep = faulty_sweep;
    team->members->choice = (int)fault;
    team->members->from = from;
    team->members->until = until;
    crew_run(team);
    return team;
}

static void healthy_memory_passes_with_every_word_counted(void **state) {
    (void)state;
    crew *team = run_with("bytes=100008 iterations=2 retention=0.001", FLIPS, -1, -1);
    crew_expect_pass(team->members);
    assert_int_equal(team->members->job.result.elements, (2 * 28 + 2) * (100000 / 8));
    assert_true(team->members->job.result.rate > 0);
    assert_non_null(crew_event(team->members, EVENT_NOTE, "in 8 blocks"));
    assert_non_null(crew_event(team->members, EVENT_BLIND_SPOT, "host memory"));
    crew_free(team);
}

static void every_pattern_finds_a_stuck_bit_either_way(void **state) {
    (void)state;
    const char *const patterns[] = {"address", "moving-inversion", "walking-bit", "random"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        for (cell_fault fault = STUCK_HIGH; fault <= STUCK_LOW; fault++) {
            char keys[80];
            SET_FIELD(keys, "bytes=65536 retention=0 pattern=%s", patterns[i]);
            crew *team = run_with(keys, fault, 0, LONG_MAX);
            crew_expect(team->members, STATUS_WRONG, BASIS_OWN, patterns[i]);
            const culprit_event *word = crew_event(team->members, EVENT_MISMATCH, "0x9c48");
            assert_true(word->position == 8 * CELL && (word->expected ^ word->actual) == MASK);
            assert_non_null(crew_event(team->members, EVENT_FAULT,
                                       fault == STUCK_HIGH ? "as 1: 0x0000002000000000, as 0: 0x00"
                                                           : "00, as 0: 0x0000002000000000"));
            crew_free(team);
        }
}

static void one_flip_after_any_write_is_found(void **state) {
    (void)state;
    for (long sweep = 0; sweep < 30; sweep++) {
        crew *team = run_with("bytes=65536 retention=0.001", FLIPS, sweep, sweep);
        crew_expect(team->members, STATUS_WRONG, BASIS_OWN, sweep < 28 ? "0x9c48" : "retention");
        assert_int_equal(team->members->job.result.mismatches, 1);
        crew_free(team);
    }
}

static void an_aliased_address_is_found(void **state) {
    (void)state;
    crew *team = run_with("bytes=65536 retention=0", ALIASED, 0, LONG_MAX);
    crew_expect(team->members, STATUS_WRONG, BASIS_OWN, "address pattern");
    crew_free(team);
}

static void a_sweep_that_did_nothing_is_not_a_pass(void **state) {
    (void)state;
    for (long sweep = 0; sweep <= 28; sweep++) {
        crew *team = run_with("bytes=65536 retention=0", SKIPPED, sweep, sweep);
        crew_expect(team->members, STATUS_WRONG, BASIS_OWN, "");
        assert_true(team->members->event_count < 30);
        crew_free(team);
    }
}

static bool blind_sweep(culprit_device *device, const pattern_sweep *sweep) {
    bool done = linked_backend()->pattern->sweep(device, sweep);
    if (sweep->tally)
        sweep->tally->wrong = 0;
    return done;
}

static void a_blind_verifier_is_an_error(void **state) {
    (void)state;
    crew *team = crew_new(1, "memory", "bytes=4096 retention=0");
    team->members->pattern_ops.sweep = blind_sweep;
    crew_run(team);
    crew_expect(team->members, STATUS_ERROR, BASIS_OWN, "one was planted");
    crew_free(team);
}

static bool only_small_blocks(culprit_device *device, size_t bytes, void **block) {
    if (bytes > (size_t)member_of(device)->choice)
        return DEVICE_FAIL(device, CAUSE_OUT_OF_MEMORY, 2, "no room");
    return linked_backend()->device->allocate(device, bytes, block);
}

static void fragmented_memory_is_taken_in_smaller_blocks(void **state) {
    (void)state;
    crew *team = crew_new(1, "memory", "pattern=address retention=0");
    team->members->device_ops.allocate = only_small_blocks;
    team->members->choice = 2 << 20;
    crew_run(team);
    crew_expect_pass(team->members);
    assert_non_null(crew_event(team->members, EVENT_NOTE, "32 MiB in 16 blocks"));
    crew_free(team);
}

static void memory_that_cannot_be_had_is_an_error(void **state) {
    (void)state;
    const char *const keys[] = {"bytes=17592186044416", "retention=0"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        crew *team = crew_new(1, "memory", keys[i]);
        team->members->device_ops.allocate = only_small_blocks;
        team->members->choice = 8192;
        crew_run(team);
        assert_false(team->members->done);
        assert_int_equal(team->members->device.failure.cause, CAUSE_OUT_OF_MEMORY);
        crew_free(team);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(healthy_memory_passes_with_every_word_counted),
        cmocka_unit_test(every_pattern_finds_a_stuck_bit_either_way),
        cmocka_unit_test(one_flip_after_any_write_is_found),
        cmocka_unit_test(an_aliased_address_is_found),
        cmocka_unit_test(a_sweep_that_did_nothing_is_not_a_pass),
        cmocka_unit_test(a_blind_verifier_is_an_error),
        cmocka_unit_test(fragmented_memory_is_taken_in_smaller_blocks),
        cmocka_unit_test(memory_that_cannot_be_had_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
