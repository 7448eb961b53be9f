/* Planted faults in `replica` get the right rank, and only it. */
#include "crew.h"
#include "unit.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SMALL "layers=1 width=16 heads=2 sequence=3 batch=2 vocab=13 "
enum {
    GEMMS_A_PASS = 23,
    GRADIENT_GEMM = 7, /* the output head's weight gradient */
};

typedef enum {
    FLIP_FIRST,
    FLIP_LAST,
    STUCK,
    NOT_A_NUMBER,
    SKIP,
    SPARE_KNOWN_ANSWER, /* always wrong, but only in attention */
    FLIP_OWN_BIT,       /* the same, and in another way on each rank */
} gemm_fault;

static bool faulty_gemm(culprit_device *device, const gemm_plan *plan, const void *a, const void *b,
                        void *c) {
    const gemm_shape *shape = linked_backend()->gemm->shape(plan);
    gemm_fault fault = (gemm_fault)member_of(device)->choice;
    bool strikes = crew_strikes(device);
    if (strikes && fault == SKIP)
        return true;
    bool done = linked_backend()->gemm->run(device, plan, a, b, c);
    uint32_t *bits = c;
    if (!strikes || (fault >= SPARE_KNOWN_ANSWER && shape->batch == 1))
        return done;
    if (fault == FLIP_LAST)
        bits += (shape->batch - 1) * shape->stride_c + (shape->n - 1) * shape->ldc + shape->m - 1;
    *bits = fault == STUCK          ? 0x3f000000
            : fault == NOT_A_NUMBER ? 0x7fc00000
            : fault == FLIP_OWN_BIT ? *bits ^ 1u << device->host->group.index
                                    : *bits ^ 1;
    return done;
}

static void plant(crew_member *member, gemm_fault fault, long from, long until) {
    member->gemm_ops.run = faulty_gemm;
    member->choice = (int)fault;
    member->from = from;
    member->until = until;
}

/* `guilty` has a bit for each member. */
static void run_and_expect(crew *team, unsigned guilty, culprit_basis basis, const char *words) {
    crew_run(team);
    for (int i = 0; i < team->size; i++)
        if (guilty >> i & 1)
            crew_expect(&team->members[i], STATUS_WRONG, basis, words);
        else
            crew_expect_pass(&team->members[i]);
    crew_free(team);
}

static void healthy_ranks_pass_with_equal_weights(void **state) {
    (void)state;
    for (int size = 1; size <= CREW_MOST; size++) {
        crew *team = crew_new(size, "replica", SMALL "steps=9");
        crew_run(team);
        for (int i = 0; i < size; i++) {
            crew_expect_pass(&team->members[i]);
            assert_int_equal(team->members[i].job.result.digest,
                             team->members[0].job.result.digest);
            assert_int_equal(!crew_event(&team->members[i], EVENT_BLIND_SPOT, "no like"), size > 1);
        }
        crew_free(team);
    }
}

static void one_fault_in_any_gemm_is_that_ranks_own(void **state) {
    (void)state;
    const long calls = 2 * 2 * GEMMS_A_PASS + 1;
    for (int size = 1; size <= 4; size++)
        for (gemm_fault fault = FLIP_FIRST; fault <= SKIP; fault++)
            for (long call = 0; call < calls; call++) {
                crew *team = crew_new(size, "replica", SMALL "steps=2");
                int guilty = (int)(call % size);
                char step[32];
                SET_FIELD(step, "step %ld, ", call / 2 / GEMMS_A_PASS);
                plant(&team->members[guilty], fault, call, call);
                run_and_expect(team, 1u << guilty, BASIS_OWN,
                               call < calls - 1 ? step : "picks rows");
            }
}

static void a_failure_names_step_stage_and_tensor(void **state) {
    (void)state;
    crew *team = crew_new(3, "replica", SMALL "steps=5");
    const crew_member *member = &team->members[2];
    long call = 3 * 2 * GEMMS_A_PASS + GRADIENT_GEMM;
    plant(&team->members[2], FLIP_FIRST, call, call);
    crew_run(team);
    crew_expect(member, STATUS_WRONG, BASIS_OWN, "step 3, backward: output head weight gradient");
    assert_string_equal(member->job.result.stage, "backward");
    const culprit_event *event = crew_event(member, EVENT_MISMATCH, "step 3");
    assert_true(event->iteration == 3 && event->seed == 7 && event->expected != event->actual);
    assert_int_equal(team->members[0].job.result.digest, member->job.result.digest);
    crew_free(team);
}

static void a_rank_that_is_always_wrong_misses_the_known_answer(void **state) {
    (void)state;
    for (int size = 1; size <= 3; size++)
        for (unsigned guilty = 1; guilty < 1u << size; guilty++)
            for (gemm_fault fault = FLIP_FIRST; fault <= SKIP; fault++) {
                crew *team = crew_new(size, "replica", SMALL "steps=2");
                for (int i = 0; i < size; i++)
                    if (guilty >> i & 1)
                        plant(&team->members[i], fault, 0, LONG_MAX);
                run_and_expect(team, guilty, BASIS_OWN, "");
            }
}

static void a_consistent_liar_is_outvoted_or_tied(void **state) {
    (void)state;
    for (int size = 2; size <= 5; size++)
        for (int guilty = 0; guilty < size; guilty++) {
            crew *team = crew_new(size, "replica", SMALL "steps=3");
            plant(&team->members[guilty], SPARE_KNOWN_ANSWER, 0, LONG_MAX);
            run_and_expect(
                team, size == 2 ? 3 : 1u << guilty, size == 2 ? BASIS_TIE : BASIS_VOTE,
                "step 0, forward: layer 0 qkv attention scores differs from that of rank 1");
        }
}

static void two_liars_do_not_frame_their_neighbours(void **state) {
    (void)state;
    for (int other = 1; other < 6; other++) {
        crew *team = crew_new(6, "replica", SMALL "steps=6");
        plant(&team->members[0], FLIP_OWN_BIT, 0, LONG_MAX);
        plant(&team->members[other], FLIP_OWN_BIT, 0, LONG_MAX);
        run_and_expect(team, 1 | 1u << other, BASIS_VOTE, "");
    }
}

static void two_like_liars_do_not_outvote_a_healthy_majority(void **state) {
    (void)state;
    for (int other = 1; other < 6; other++) {
        crew *team = crew_new(6, "replica", SMALL "steps=6");
        plant(&team->members[0], SPARE_KNOWN_ANSWER, 0, LONG_MAX);
        plant(&team->members[other], SPARE_KNOWN_ANSWER, 0, LONG_MAX);
        run_and_expect(team, 1 | 1u << other, BASIS_VOTE, "");
    }
}

static void other_model(culprit_device *device, const gemm_plan *plan, char *text, size_t size) {
    (void)plan;
    field_format(text, size, "model %d", member_of(device)->choice);
}

/* Members 1 and 3 round attention otherwise, and member 4 in a third way. */
static crew *mixed_fleet(void) {
    crew *team = crew_new(5, "replica", SMALL "steps=4");
    for (int i = 1; i < 5; i += i == 1 ? 2 : 1) {
        plant(&team->members[i], i == 4 ? FLIP_OWN_BIT : SPARE_KNOWN_ANSWER, 0, LONG_MAX);
        team->members[i].gemm_ops.fingerprint = other_model;
    }
    return team;
}

static void unlike_ranks_are_not_compared(void **state) {
    (void)state;
    run_and_expect(mixed_fleet(), 0, BASIS_OWN, "");
    crew *team = mixed_fleet();
    plant(&team->members[2], FLIP_LAST, 60, 60);
    run_and_expect(team, 1 << 2, BASIS_OWN, "step 1, ");
}

static bool faulty_reduce(culprit_device *device, const comm_call *call) {
    bool done = linked_backend()->comm->run(device, call);
    if (crew_strikes(device))
        ((int32_t *)call->receive)[call->count - 1] ^= 1;
    return done;
}

static void a_wrong_sum_belongs_to_the_group(void **state) {
    (void)state;
    for (unsigned seen_by = 1; seen_by < 8; seen_by++) {
        crew *team = crew_new(3, "replica", SMALL "steps=4");
        for (int i = 0; i < 3; i++) {
            team->members[i].from = team->members[i].until = seen_by >> i & 1 ? 2 : -1;
            team->members[i].comm_ops.run = faulty_reduce;
        }
        run_and_expect(team, seen_by, BASIS_SHARED,
                       "step 2, reduce: layer 0 mlp contract reduced gradient is not the sum");
    }
}

/* In the operation `choice`. */
static bool faulty_tensor(culprit_device *device, const tensor_call *call) {
    bool done = linked_backend()->tensor->run(device, call);
    if ((int)call->operation == member_of(device)->choice && crew_strikes(device))
        *(uint32_t *)call->out ^= call->operation == TENSOR_ADAM ? 1 : 1 << 21;
    return done;
}

static crew *with_tensor_fault(int size, tensor_operation operation, long from, long until) {
    crew *team = crew_new(size, "replica", SMALL "steps=3");
    crew_member *member = &team->members[size - 1];
    member->tensor_ops.run = faulty_tensor;
    member->choice = (int)operation;
    member->from = from;
    member->until = until;
    return team;
}

static void one_fault_between_the_gemms_is_that_ranks_own(void **state) {
    (void)state;
    for (int size = 1; size <= 3; size++)
        for (int operation = 0; operation <= TENSOR_CROSS_ENTROPY_BACK; operation++) {
            if (operation == TENSOR_CONVERT)
                continue; /* bf16 only */
            long call = operation == TENSOR_RANDOM ? 8 : 1;
            run_and_expect(with_tensor_fault(size, (tensor_operation)operation, call, call),
                           1u << (size - 1), BASIS_OWN, "step ");
        }
}

static void an_update_that_is_always_wrong_is_outvoted_or_tied(void **state) {
    (void)state;
    const char *words = "step 1, update: token embedding weight differs from that of rank 1";
    run_and_expect(with_tensor_fault(3, TENSOR_ADAM, 1, LONG_MAX), 4, BASIS_VOTE, words);
    run_and_expect(with_tensor_fault(2, TENSOR_ADAM, 1, LONG_MAX), 3, BASIS_TIE, words);
}

static bool decaying_weights(culprit_device *device, const tensor_call *call) {
    if (call->operation == TENSOR_ADAM && crew_strikes(device))
        *(uint32_t *)call->a ^= 1 << 12;
    return linked_backend()->tensor->run(device, call);
}

static void weights_that_change_at_rest_are_that_ranks_own(void **state) {
    (void)state;
    for (int size = 2; size <= 3; size++) {
        crew *team = with_tensor_fault(size, TENSOR_ADAM, 1, 1);
        team->members[size - 1].tensor_ops.run = decaying_weights;
        run_and_expect(team, 1u << (size - 1), BASIS_OWN,
                       "step 1, state: token embedding weight changed in this rank's memory");
    }
}

static void sampling_recomputes_less_and_says_so(void **state) {
    (void)state;
    crew *team = crew_new(2, "replica", SMALL "steps=6 recompute_every=3");
    plant(&team->members[0], FLIP_FIRST, -1, -1);
    crew_run(team);
    crew_expect_pass(&team->members[0]);
    assert_int_equal(team->members[0].calls, (6 + 2) * GEMMS_A_PASS + 1);
    assert_non_null(crew_event(&team->members[0], EVENT_BLIND_SPOT, "one step of 3"));
    crew_free(team);

    team = crew_new(2, "replica", SMALL "steps=6 recompute_every=3");
    plant(&team->members[1], NOT_A_NUMBER, 2 * GEMMS_A_PASS, 2 * GEMMS_A_PASS);
    run_and_expect(team, 2, BASIS_OWN, "step 1, backward: output head weight gradient holds an");
}

static void a_duration_ends_all_ranks_at_one_step(void **state) {
    (void)state;
    run_and_expect(crew_new(3, "replica", SMALL "duration=0.02"), 0, BASIS_OWN, "");
}

static void an_index_out_of_range_is_the_plans_fault(void **state) {
    (void)state;
    const char *const cases[][2] = {
        {"max_token=12 max_position=2", NULL},
        {"max_token=0 max_position=0", NULL},
        {"positions=9 max_position=8", NULL},
        {"max_token=13", "max_token=13 is out of range for vocab=13"},
        {"max_token=2147483646", "max_token=2147483646 is out of range"},
        {"max_position=3", "max_position=3 is out of range for positions=3"},
        {"positions=2", "max_position=2 is out of range for positions=2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char keys[160];
        SET_FIELD(keys, SMALL "steps=2 %s", cases[i][0]);
        crew *team = crew_new(2, "replica", keys);
        crew_run(team);
        for (const crew_member *member = team->members; member < team->members + 2; member++) {
            crew_expect(member, cases[i][1] ? STATUS_ERROR : STATUS_PASS, BASIS_OWN,
                        cases[i][1] ? cases[i][1] : "");
            assert_int_equal(member->job.result.cause, cases[i][1] ? CAUSE_BAD_INDEX : CAUSE_NONE);
        }
        crew_free(team);
    }
}

static void the_largest_model_is_refused_for_its_memory(void **state) {
    (void)state;
    crew *team = crew_new(1, "replica",
                          "layers=128 width=16384 heads=256 sequence=16384 "
                          "batch=1024 vocab=1048576 positions=1048576");
    crew_run(team);
    assert_false(team->members[0].done);
    assert_int_equal(team->members[0].device.failure.cause, CAUSE_OUT_OF_MEMORY);
    crew_free(team);
}

static bool blind_digest(culprit_device *device, culprit_dtype dtype, const void *values,
                         size_t bytes, tensor_digest *digest) {
    return linked_backend()->tensor->digest(device, dtype, values, bytes % 2, digest);
}

static void blind_digests_are_an_error(void **state) {
    (void)state;
    crew *team = crew_new(1, "replica", SMALL);
    team->members[0].tensor_ops.digest = blind_digest;
    crew_run(team);
    crew_expect(&team->members[0], STATUS_ERROR, BASIS_OWN, "planted bit");
    crew_free(team);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(healthy_ranks_pass_with_equal_weights),
        cmocka_unit_test(one_fault_in_any_gemm_is_that_ranks_own),
        cmocka_unit_test(a_failure_names_step_stage_and_tensor),
        cmocka_unit_test(a_rank_that_is_always_wrong_misses_the_known_answer),
        cmocka_unit_test(a_consistent_liar_is_outvoted_or_tied),
        cmocka_unit_test(two_liars_do_not_frame_their_neighbours),
        cmocka_unit_test(two_like_liars_do_not_outvote_a_healthy_majority),
        cmocka_unit_test(unlike_ranks_are_not_compared),
        cmocka_unit_test(a_wrong_sum_belongs_to_the_group),
        cmocka_unit_test(one_fault_between_the_gemms_is_that_ranks_own),
        cmocka_unit_test(an_update_that_is_always_wrong_is_outvoted_or_tied),
        cmocka_unit_test(weights_that_change_at_rest_are_that_ranks_own),
        cmocka_unit_test(sampling_recomputes_less_and_says_so),
        cmocka_unit_test(a_duration_ends_all_ranks_at_one_step),
        cmocka_unit_test(an_index_out_of_range_is_the_plans_fault),
        cmocka_unit_test(the_largest_model_is_refused_for_its_memory),
        cmocka_unit_test(blind_digests_are_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
