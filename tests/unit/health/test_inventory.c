#include "health.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>

static culprit_inventory taken(void) {
    culprit_inventory inventory = {0};
    health_take_inventory(&inventory);
    return inventory;
}

static void variables_are_sorted_without_those_of_one_rank(void **state) {
    (void)state;
    assert_int_equal(clearenv() || setenv("NCCL_P2P_DISABLE", "1", 1) ||
                         setenv("CUDA_VISIBLE_DEVICES", "3", 1) || setenv("HOME", "/", 1) ||
                         setenv("NCCL_HOSTID", "r3", 1) || setenv("CUBLAS_LOGINFO_DBG", "1", 1),
                     0);
    assert_string_equal(taken().environment, "CUBLAS_LOGINFO_DBG=1\nNCCL_P2P_DISABLE=1\n");
}

static void a_difference_shows_even_where_it_is_cut(void **state) {
    (void)state;
    char name[16], value[400] = "";
    memset(value, 'x', sizeof value - 1);
    for (int i = 0; i < 9; i++) {
        SET_FIELD(name, "NCCL_%d", i);
        assert_int_equal(setenv(name, value, 1), 0);
    }
    value[sizeof value - 2] = 'y';
    for (int i = 0; i < 9; i += 8) {
        culprit_inventory before = taken();
        SET_FIELD(name, "NCCL_%d", i);
        assert_int_equal(setenv(name, value, 1), 0);
        assert_string_not_equal(taken().environment, before.environment);
    }
}

static void a_library_that_was_asked_for_must_be_mapped(void **state) {
    (void)state;
    char reason[200];
    assert_int_equal(health_verify_libraries(reason, sizeof reason), LIBRARIES_AS_ASKED);
    assert_int_equal(setenv("CULPRIT_LIBRARIES", "/env/libcublas.so.13", 1), 0);
    assert_int_equal(health_verify_libraries(reason, sizeof reason), LIBRARIES_NOT_AS_ASKED);
    assert_non_null(strstr(reason, "/env/libcublas.so.13"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(variables_are_sorted_without_those_of_one_rank),
        cmocka_unit_test(a_difference_shows_even_where_it_is_cut),
        cmocka_unit_test(a_library_that_was_asked_for_must_be_mapped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
