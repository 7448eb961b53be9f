#include "unit.h"
#include "wire.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void an_order_arrives_whole_or_is_refused(void **state) {
    (void)state;
    int32_t members[] = {4, 5, 6, 0, 9};
    wire_order sent = {
        .own = {.seed = 7}, .spec = {.check = "command"}, members, COUNT_OF(members)};
    case_set(&sent.spec, "size", "512", 512, false);
    case_set(&sent.spec, "UNSET", NULL, NAN, true);
    case_set(&sent.spec, "EMPTY", "", NAN, true);
    text_list_add(&sent.spec.command, "two words");
    text_list_add(&sent.spec.command, "%s", "");
    text_buffer body = {0};
    wire_pack_order(&sent, &body);

    for (size_t length = 0; length <= body.length; length++) {
        wire_message *message = message_new(MESSAGE_ORDER, 0, 1, body.text, length);
        wire_order got;
        bool whole = wire_read_order(message, &got) && got.member_count == COUNT_OF(members);
        assert_int_equal(whole, length == body.length);
        if (whole) {
            assert_int_equal(case_identity(&got.spec), case_identity(&sent.spec));
            assert_memory_equal(got.members, members, sizeof members);
            assert_int_equal(got.own.seed, 7);
        }
        wire_order_free(&got);
        free(message);
    }
    free(body.text);
    case_free(&sent.spec);
}

static bool is_accepted(const wire_outcome *sent, wire_outcome *got) {
    wire_message *message = message_new(MESSAGE_RESULT, 0, 1, sent, sizeof *sent);
    bool accepted = wire_read_outcome(message, got);
    free(message);
    return accepted;
}

static void a_corrupt_result_is_refused_and_its_text_is_tamed(void **state) {
    (void)state;
    wire_outcome sent = {.result = {.status = STATUS_PASS}}, got;
    memset(sent.result.stage, '\033', sizeof sent.result.stage);
    assert_true(is_accepted(&sent, &got));
    assert_int_equal(strspn(got.result.stage, "?"), sizeof got.result.stage - 1);
    sent.result.rate = NAN;
    assert_false(is_accepted(&sent, &got));
    assert_false(is_accepted(&(wire_outcome){.result = {.status = STATUS_COUNT}}, &got));
    assert_false(is_accepted(&(wire_outcome){.result = {.status = STATUS_STARTED}}, &got));
}

static void messages_survive_any_split_of_their_bytes(void **state) {
    (void)state;
    wire_message *sent = message_new(MESSAGE_STREAM, 3, 9, "payload", 8);
    size_t size = message_size(sent);
    for (size_t step = 1; step <= size; step++) {
        byte_queue queue = {0};
        size_t received = 0;
        bool garbled = false;
        for (size_t at = 0; at < 50 * size; at++) {
            queue_push(&queue, (char *)sent + at % size, 1);
            for (wire_message *got; (at % step == 0 || at + 1 == 50 * size) &&
                                    (got = queue_pop_message(&queue, &garbled));
                 received++) {
                assert_memory_equal(got, sent, size);
                free(got);
            }
        }
        assert_int_equal(received, 50);
        queue_push(&queue, &(wire_message){.length = WIRE_MAX_BODY + 1}, sizeof *sent);
        assert_null(queue_pop_message(&queue, &garbled));
        assert_true(garbled);
        queue_free(&queue);
    }
    free(sent);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_order_arrives_whole_or_is_refused),
        cmocka_unit_test(a_corrupt_result_is_refused_and_its_text_is_tamed),
        cmocka_unit_test(messages_survive_any_split_of_their_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
