/* The collective check does not take its own verifier on trust. */
#include "culprit/backend/traffic.h"
#include "rig.h"
#include "unit.h"

#include <string.h>

static bench_rig rig;
static int calls;

static culprit_result run_with(struct traffic_ops traffic) {
    assert_true(rig_open(&rig));
    rig.ops.traffic = &traffic;
    calls = 0;
    culprit_case spec = rig_case("check: collective, bytes: 4KiB, iterations: 2");
    culprit_result result = rig_run(&rig, &spec, 7);
    case_free(&spec);
    rig_close(&rig);
    return result;
}

static bool see_nothing_wrong(culprit_device *device, const traffic_pattern *pattern,
                              const void *data, traffic_tally *tally) {
    (void)device, (void)data;
    tally->checked += pattern->count;
    return true;
}

static bool stop_short(culprit_device *device, const traffic_pattern *pattern, const void *data,
                       traffic_tally *tally) {
    traffic_pattern most = *pattern;
    most.count -= calls++ > 0;
    return linked_backend()->traffic->verify(device, &most, data, tally);
}

static bool fill_badly(culprit_device *device, const traffic_pattern *pattern, void *to) {
    bool filled = linked_backend()->traffic->fill(device, pattern, to);
    *(uint32_t *)to ^= calls++ == 2;
    return filled;
}

static void a_blind_or_lazy_verifier_is_an_error(void **state) {
    (void)state;
    struct traffic_ops traffic = *linked_backend()->traffic;
    assert_int_equal(run_with(traffic).status, STATUS_PASS);
    traffic.verify = see_nothing_wrong;
    culprit_result result = run_with(traffic);
    assert_true(result.status == STATUS_ERROR && strstr(result.message, "flipped on purpose"));
    traffic.verify = stop_short;
    result = run_with(traffic);
    assert_true(result.status == STATUS_ERROR && strstr(result.message, "1023 elements of 1024"));
}

static void a_wrong_input_is_the_ranks_own(void **state) {
    (void)state;
    culprit_result result =
        run_with((struct traffic_ops){fill_badly, linked_backend()->traffic->verify});
    assert_true(result.status == STATUS_WRONG && strstr(result.message, "own input"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_blind_or_lazy_verifier_is_an_error),
        cmocka_unit_test(a_wrong_input_is_the_ranks_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
