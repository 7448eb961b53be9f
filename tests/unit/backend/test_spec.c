#include "catalog.h"
#include "inject/fault.h"
#include "unit.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static planted_fault fault;

static void parse(const char *spec) {
    culprit_error error;
    if (!fault_parse(spec, &fault, &error))
        fail_msg("%s: %s", spec, error.text);
}

static void refuse(const char *spec, const char *reason) {
    culprit_error error = {""};
    if (inject_check_spec(spec, &error) || !strstr(error.text, reason))
        fail_msg("%s gave \"%s\", not \"%s\"", spec, error.text, reason);
}

static void reads_every_key(void **state) {
    (void)state;
    parse("FLIP: Rank=0-3+8, node=N1,check=GEMM,DType=FP32,when=Once,bit=63,rate=0.25,after=9,"
          "NCCL_ALGO=Ring,env.rank=~");
    assert_true(fault.kind == FAULT_FLIP && fault.when == WHEN_ONCE && fault.site == SITE_AUTO);
    assert_true(fault.bit == 63 && fault.rate == 0.25 && fault.after == 9);
    assert_string_equal(fault.nodes, "N1");
    assert_string_equal(fault.checks, "gemm");
    assert_int_equal(fault.factor_count, 3);
    assert_string_equal(fault.factors[0].key, "dtype");
    assert_string_equal(fault.factors[2].key, "rank");
    assert_true(!fault.factors[0].is_env && fault.factors[1].is_env && fault.factors[2].is_env);

    parse("crash:signal=kill,at=blas");
    assert_true(fault.signal == SIGKILL && fault.site == SITE_OPEN + DEVICE_STAGE_BLAS);
    parse("error:cause=out-of-memory,code=2");
    assert_true(fault.cause == CAUSE_OUT_OF_MEMORY && fault.code == 2);
    parse("error");
    assert_int_equal(fault.cause, CAUSE_GPU_HARDWARE);
    parse("nan:sm=17,unit=fp64");
    assert_true(fault.site == SITE_SM && fault.sm == 17 && fault.unit == 2);
    parse("link:pair=10-3,mode=slow,by=2.5,direction=out,port=mlx5_0:1");
    assert_true(fault.kind == FAULT_SLOW && fault.on_link && fault.one_way && fault.by == 2.5);
    assert_string_equal(fault.ranks, "10");
    assert_string_equal(fault.peer_ranks, "3");
    assert_string_equal(fault.port, "mlx5_0:1");
}

static void lists_match_whole_items(void **state) {
    (void)state;
    for (int rank = 0; rank < 12; rank++)
        assert_int_equal(fault_lists_rank("1-3+10", rank), (rank >= 1 && rank <= 3) || rank == 10);
    assert_true(fault_lists_name("n1+n10", "n10") && fault_lists_name(NULL, "n1"));
    assert_false(fault_lists_name("n10+xn1", "n1") || fault_lists_name("n1", "n10") ||
                 fault_lists_name("mlx5_0:1", ""));
}

static void refuses_what_could_never_strike(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "is not one of flip, nan"},
        {"flop:rank=1", "'flop' is not one of"},
        {"flip:", "is not key=value"},
        {"flip:rank", "'rank' is not key=value"},
        {"flip:rank=1,", "is not key=value"},
        {"flip:rnak=1", "'rnak' is no key"},
        {"flip:rank=1,rank=2", "given twice"},
        {"flip:dtype=fp32,DTYPE=fp64", "given twice"},
        {"flip:rank=-1", "rank must be"},
        {"flip:rank=3-1", "rank must be"},
        {"flip:rank=1+", "rank must be"},
        {"flip:rank=2147483648", "rank must be"},
        {"flip:rank=99999999999999999999", "rank must be"},
        {"flip:check=gem", "no check 'gem'"},
        {"flip:check=gemm+", "no check ''"},
        {"flip:check=links,dtype=fp32", "nor of links"},
        {"flip:dtype=fp33", "'fp33' is not one of"},
        {"flip:bit=64", "from 0 to 63"},
        {"flip:rate=0", "above 0"},
        {"flip:rate=nan", "above 0"},
        {"flip:rate=1.01", "at most 1"},
        {"slow:by=1", "above 1"},
        {"flip:at=wait", "stop a call"},
        {"flip:sm=1,at=gemm", "go with at=sm"},
        {"hang:bit=1", "does not go with hang"},
        {"flip:pair=0-1", "does not go with flip"},
        {"link:pair=1-1", "two different ranks"},
        {"link:pair=1", "two different ranks"},
        {"link:pair=0-1,node=a", "names both ends"},
        {"link:by=2", "mode=slow"},
        {"error:cause=none", "is not one of"},
        {"hang\nflip", "line breaks"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        refuse(cases[i][0], cases[i][1]);
}

static void holds_its_limits(void **state) {
    (void)state;
    text_buffer spec = {0};
    text_append(&spec, "hang:node=%0*d", INJECT_MAX_LENGTH - (int)strlen("hang:node="), 0);
    parse(spec.text);
    text_append(&spec, "0");
    refuse(spec.text, "at most 511");

    spec.length = 0;
    for (int i = 0; i < FAULT_MAX_FACTORS; i++)
        text_append(&spec, "%sV%d=1", i ? "," : "hang:", i);
    parse(spec.text);
    text_append(&spec, ",W=1");
    refuse(spec.text, "more than 16");
    free(spec.text);
}

/* `unit` is both, and means the same either way. */
static void no_plan_key_is_hidden_by_a_key_of_faults(void **state) {
    (void)state;
    for (const catalog_check *const *check = catalog_checks(); *check; check++)
        for (const catalog_key *key = (*check)->keys; key && key->name; key++) {
            char *spec = text_format("hang:%s=~", key->name);
            if (strcmp(key->name, "unit") != 0) {
                parse(spec);
                assert_int_equal(fault.factor_count, 1);
            }
            free(spec);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_key),
        cmocka_unit_test(lists_match_whole_items),
        cmocka_unit_test(refuses_what_could_never_strike),
        cmocka_unit_test(holds_its_limits),
        cmocka_unit_test(no_plan_key_is_hidden_by_a_key_of_faults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
