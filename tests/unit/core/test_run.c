#include "culprit/run.h"
#include "unit.h"

static void a_later_pass_never_clears_a_wrong_answer(void **state) {
    (void)state;
    culprit_cell cell = {0};
    cell_record(&cell, &(culprit_result){.status = STATUS_PASS, .elements = 5});
    cell_record(&cell, &(culprit_result){.status = STATUS_WRONG, .mismatches = 1, .elements = 5});
    cell_record(&cell, &(culprit_result){.status = STATUS_PASS, .elements = 5});
    cell_record(&cell, &(culprit_result){.status = STATUS_CRASH});
    assert_int_equal(cell.status, STATUS_WRONG);
    assert_int_equal(cell.elements, 15);
    assert_int_equal(cell.runs, 4);
    assert_int_equal(cell.failures, 2);
}

static void an_own_failure_replaces_a_shared_one(void **state) {
    (void)state;
    culprit_cell cell = {0};
    cell_record(&cell, &(culprit_result){.status = STATUS_HANG, .basis = BASIS_SHARED});
    cell_record(&cell, &(culprit_result){.status = STATUS_WRONG, .basis = BASIS_OWN});
    assert_int_equal(cell.seen, STATUS_WRONG);
}

static void full_tables_count_what_they_drop(void **state) {
    (void)state;
    culprit_run *run = run_new(1, 1);
    run->event_extent.capacity = 3;
    culprit_event event = event_new(EVENT_NOTE);
    for (long i = 0; i < 5; i++)
        assert_int_equal(run_add_event(run, &event), i < 3 ? i : -1);
    assert_int_equal(run->event_extent.dropped, 2);
    run_free(run);
}

static void folded_samples_keep_every_look_and_the_peak(void **state) {
    (void)state;
    culprit_run *run = run_new(1, 0);
    for (int i = 0; i < 10000; i++)
        run_add_sample(run, 0,
                       &(culprit_sample){.time = i, .temperature = i == 777 ? 95 : 60, .looks = 1});
    uint32_t looks = 0;
    for (size_t i = 0; i < RUN_SAMPLE_SLOTS && run->samples[i].looks; i++) {
        const culprit_sample *slot = &run->samples[i];
        assert_int_equal(slot->time, looks);
        looks += slot->looks;
        assert_int_equal(slot->temperature, slot->time <= 777 && 777 < looks ? 95 : 60);
    }
    assert_int_equal(looks, 10000);
    run_free(run);
}

static void control_characters_and_bad_bytes_become_printable(void **state) {
    (void)state;
    char text[] = "a\x1b[31m\xc3\xa9\xff\xc2\x9b\tz\n\xe2\x82";
    text_make_printable(text);
    assert_string_equal(text, "a?[31m\xc3\xa9??? z\n??");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_later_pass_never_clears_a_wrong_answer),
        cmocka_unit_test(an_own_failure_replaces_a_shared_one),
        cmocka_unit_test(full_tables_count_what_they_drop),
        cmocka_unit_test(folded_samples_keep_every_look_and_the_peak),
        cmocka_unit_test(control_characters_and_bad_bytes_become_printable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
