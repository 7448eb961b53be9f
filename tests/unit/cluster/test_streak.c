#include "coordinator/streak.h"
#include "unit.h"

#include <ctype.h>
#include <math.h>

/* Three characters a case: its check, its one variable's value, and what becomes of it: 'H' it
 * hangs, 'E' it errs, 'p' it passes, 's' it must be skipped. */
static void follow(const char *story) {
    failure_streak streak = {0};
    for (;; story += 4) {
        culprit_case spec = {.check = {story[0]}};
        case_set(&spec, "X", (char[]){story[1], '\0'}, NAN, true);
        assert_int_equal(streak_skips(&streak, &spec), story[2] == 's');
        if (story[2] == 'p')
            streak_pass(&streak, &spec);
        if (isupper((unsigned char)story[2]))
            streak_fail(&streak, &spec, story[2] == 'H');
        case_free(&spec);
        if (!story[3])
            break;
    }
    streak_end(&streak);
}

static void a_device_that_always_hangs_costs_three_timeouts(void **state) {
    (void)state;
    follow("a0H a1H a2s b0H b1s c2s");
}

static void the_controls_of_a_bad_setting_still_run(void **state) {
    (void)state;
    follow("a1H a0p b1H b0p c1s c0p");
    follow("a1H b1H c1s a0p b0p");
}

static void scattered_errors_skip_nothing(void **state) {
    (void)state;
    follow("a0E a0E a0E a0p a0E a0E a0E a1p b1E c2p d3E e4p f5E");
}

static void scattered_hangs_end_at_six(void **state) {
    (void)state;
    follow("a0H a0p a0H a0p a0H a0p a0H a0p a0H a0p a0H b1s");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_device_that_always_hangs_costs_three_timeouts),
        cmocka_unit_test(the_controls_of_a_bad_setting_still_run),
        cmocka_unit_test(scattered_errors_skip_nothing),
        cmocka_unit_test(scattered_hangs_end_at_six),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
