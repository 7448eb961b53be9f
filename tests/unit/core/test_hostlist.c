#include "culprit/hostlist.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>

static text_list expand(const char *list) {
    text_list hosts = {0};
    culprit_error error;
    if (!hostlist_expand(list, &hosts, &error))
        fail_msg("%s", error.text);
    return hosts;
}

static void lists_expand_in_order_and_fold_back(void **state) {
    (void)state;
    static const char *const rows[][3] = {
        {"", "", ""},
        {"gpu[01-03,07],login1", "gpu01 gpu02 gpu03 gpu07 login1 ", "gpu[01-03,07],login1"},
        {"n10 n9,\r\nn10,,n8", "n10 n9 n8 ", "n[8-10]"},
        {"n[098-100]", "n098 n099 n100 ", "n[098-100]"},
        {"n1,n01,n2,n02,n", "n1 n01 n2 n02 n ", "n,n[1-2,01-02]"},
        {"n9,n010", "n9 n010 ", "n[9,010]"},
        {"r[9-10]n[1, 2]", "r9n1 r9n2 r10n1 r10n2 ", "r9n[1-2],r10n[1-2]"},
        {"g[1-3]-ib0.dc2", "g1-ib0.dc2 g2-ib0.dc2 g3-ib0.dc2 ", "g[1-3]-ib0.dc2"},
        {"10.0.0.[1-2]", "10.0.0.1 10.0.0.2 ", "10.0.0.[1-2]"},
        {"a12345678901234567890", "a12345678901234567890 ", "a12345678901234567890"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        text_list hosts = expand(rows[i][0]);
        text_buffer names = {0};
        for (size_t host = 0; host < hosts.count; host++)
            text_append(&names, "%s ", hosts.items[host]);
        assert_string_equal(names.text ? names.text : "", rows[i][1]);
        char *folded = hostlist_fold(&hosts);
        assert_string_equal(folded, rows[i][2]);
        free(folded);
        free(names.text);
        text_list_free(&hosts);
    }
}

static void any_name_can_be_folded(void **state) {
    (void)state;
    char *folded = hostlist_fold(&(text_list){(char *[]){"n2", "<b>1", "n1", "<b>2", "n2"}, 5});
    assert_string_equal(folded, "<b>1,<b>2,n[1-2]");
    free(folded);
}

static void folding_loses_and_invents_no_name(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        text_buffer list = {0};
        for (int i = 0; i < 60; i++) {
            uint64_t bits = hash_bytes(seed, &i, sizeof i);
            text_append(&list, "%s%0*d%s,", bits & 1 ? "n" : "r1n", (int)(bits >> 1 & 3),
                        (int)(bits >> 8 & 15) + (bits & 16 ? 92 : 0), bits & 32 ? "" : "-ib0");
        }
        text_list hosts = expand(list.text);
        char *folded = hostlist_fold(&hosts);
        text_list again = expand(folded);
        assert_int_equal(again.count, hosts.count);
        for (size_t i = 0; i < hosts.count; i++)
            assert_true(text_list_has(&again, hosts.items[i]));
        text_list_free(&hosts);
        text_list_free(&again);
        free(folded);
        free(list.text);
    }
}

static void bad_lists_name_their_cause_and_add_nothing(void **state) {
    (void)state;
    char long_name[HOSTLIST_MAX_NAME + 8];
    SET_FIELD(long_name, "%0*d[9-10]", HOSTLIST_MAX_NAME - 1, 0);
    const char *const rows[][2] = {
        {"ok,n[1-3", "no ']'"},
        {"n1]", "cannot hold ']'"},
        {"n[]", "numbers and ranges"},
        {"n[1,]", "numbers and ranges"},
        {"n[1-]", "numbers and ranges"},
        {"n[a-c]", "numbers and ranges"},
        {"n[[1]]", "numbers and ranges"},
        {"n[3-1]", "backwards"},
        {"n;reboot", "cannot hold ';'"},
        {"-oProxyCommand", "start with '-'"},
        {"n\xe2\x80\x93", "ASCII"},
        {"n[0-65536]", "more than 65536"},
        {"n[1-999999999999999999]x[1-9]", "more than 65536"},
        {"n[1-99999999999999999999]", "digits"},
        {long_name, "longer than 127"},
    };
    text_list hosts = expand("first");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        culprit_error error;
        assert_false(hostlist_expand(rows[i][0], &hosts, &error));
        if (!strstr(error.text, rows[i][1]))
            fail_msg("%s", error.text);
        assert_int_equal(hosts.count, 1);
    }
    text_list_free(&hosts);

    hosts = expand("n[1-65536]");
    assert_int_equal(hosts.count, HOSTLIST_MAX_HOSTS);
    text_list_free(&hosts);
    long_name[HOSTLIST_MAX_NAME - 1] = 'x';
    long_name[HOSTLIST_MAX_NAME] = '\0';
    hosts = expand(long_name);
    text_list_free(&hosts);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_expand_in_order_and_fold_back),
        cmocka_unit_test(any_name_can_be_folded),
        cmocka_unit_test(folding_loses_and_invents_no_name),
        cmocka_unit_test(bad_lists_name_their_cause_and_add_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
