/* Long lines, many ranks, and bytes that must not reach a terminal. */
#include "incident.h"
#include "reading.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>

static explanation explain_and_free(text_buffer *log) {
    explanation found = explain_text(log->text, log->length, 4093, NULL);
    free(log->text);
    return found;
}

static void a_message_is_found_once_anywhere_in_a_long_line(void **state) {
    (void)state;
    const int seams[] = {LINE_CAPACITY - LINE_REACH, LINE_CAPACITY,
                         2 * LINE_CAPACITY - 3 * LINE_REACH - LINE_HEAD};
    for (size_t seam = 0; seam < COUNT_OF(seams); seam++)
        for (int at = seams[seam] - 90; at < seams[seam] + 10; at++) {
            text_buffer log = {0};
            text_append(&log,
                        "first\n[rank7]: %*s a.cu:1: thread: [1,0,0] Assertion `t >= 0 && t < "
                        "n_classes` failed.%*s\n",
                        at, ".", 40000, ".");
            explanation found = explain_and_free(&log);
            assert_int_equal(found.cause, CAUSE_BAD_INDEX);
            assert_int_equal(found.rank, 7);
            assert_int_equal(found.evidence.count, 1);
            assert_int_equal(found.evidence.items[0].count, 1);
            assert_int_equal(found.evidence.items[0].line, 2);
            assert_non_null(strstr(found.evidence.items[0].text, "n_classes"));
            assert_in_range(strlen(found.evidence.items[0].text), 1, EXCERPT_SIZE - 1);
            explanation_free(&found);
        }
}

static void control_characters_are_replaced(void **state) {
    (void)state;
    text_buffer log = {0};
    text_append(&log, "\a\b\x7f\xc2\x9b"
                      "2J \xff\033c RuntimeError: CUDA out of memory \033]52;c;x\a\x01 \u00e9");
    explanation found = explain_and_free(&log);
    assert_string_equal(found.evidence.items[0].text,
                        "?????2J ? RuntimeError: CUDA out of memory ? \u00e9");
    explanation_free(&found);
}

static void an_unfinished_escape_hides_no_later_line(void **state) {
    (void)state;
    text_buffer log = {0};
    text_append(&log, "\033]0;no end\n\033[\nRuntimeError: CUDA out of memory");
    explanation found = explain_and_free(&log);
    assert_int_equal(found.evidence.items[0].line, 3);
    explanation_free(&found);
}

static void ranks_are_compared_up_to_the_limit(void **state) {
    (void)state;
    for (int odd = MOST_RANKS - 1; odd <= MOST_RANKS; odd++) {
        text_buffer log = {0};
        for (int rank = 0; rank <= odd; rank++)
            text_append(&log,
                        "[Rank %d] timeout: WorkNCCL(SeqNum=3, OpType=ALLREDUCE, NumelIn=%d,\n",
                        rank, 1 + (rank == odd));
        explanation found = explain_and_free(&log);
        assert_int_equal(found.cause, odd < MOST_RANKS ? CAUSE_COLLECTIVE_MISMATCH : CAUSE_UNKNOWN);
        assert_int_equal(found.rank, odd < MOST_RANKS ? odd : -1);
        explanation_free(&found);
    }
}

/* A dying Python process flushes its buffered progress lines after its traceback. */
static void a_crash_is_outlived_only_by_long_progress(void **state) {
    (void)state;
    for (int steps = 200; steps <= 2000; steps *= 10) {
        text_buffer log = {0};
        text_append(&log,
                    "Traceback (most recent call last):\nRuntimeError: CUDA out of memory.\n");
        for (int step = 0; step < steps; step++)
            text_append(&log, "step %d loss 0.5\n", step);
        text_append(&log,
                    "*** JOB 1 ON n1 CANCELLED AT 2025-01-01T00:00:00 DUE TO TIME LIMIT ***\n");
        explanation found = explain_and_free(&log);
        assert_int_equal(found.cause, steps == 200 ? CAUSE_OUT_OF_MEMORY : CAUSE_PREEMPTED);
        explanation_free(&found);
    }
}

static void timestamps_order_separate_logs(void **state) {
    (void)state;
    text_buffer log = {0};
    text_append(&log,
                "2025-03-01 10:00:09 RuntimeError: CUDA error: invalid device ordinal\n--- second\n"
                "E0301 10:00:02.5 RuntimeError: CUDA out of memory.\n");
    explanation found = explain_and_free(&log);
    assert_int_equal(found.cause, CAUSE_OUT_OF_MEMORY);
    assert_true(has_note(&found, "GPU number"));
    explanation_free(&found);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_is_found_once_anywhere_in_a_long_line),
        cmocka_unit_test(control_characters_are_replaced),
        cmocka_unit_test(an_unfinished_escape_hides_no_later_line),
        cmocka_unit_test(ranks_are_compared_up_to_the_limit),
        cmocka_unit_test(a_crash_is_outlived_only_by_long_progress),
        cmocka_unit_test(timestamps_order_separate_logs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
