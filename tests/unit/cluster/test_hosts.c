#include "launch/hosts.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>

/* The hosts as "name*slots ...", or the error. */
static void assert_read(const char *text, size_t length, const char *expected) {
    host_table table = {0};
    culprit_error error;
    text_buffer found = {0};
    if (hosts_parse_file(&table, text, length, "hosts", &error))
        for (size_t i = 0; i < table.count; i++)
            text_append(&found, "%s%s*%d", i ? " " : "", table.hosts[i].name, table.hosts[i].slots);
    else
        text_append(&found, "%s", error.text);
    assert_string_equal(found.text, expected);
    free(found.text);
    hosts_free(&table);
}
#define ASSERT_READ(text, expected) assert_read(text, sizeof(text) - 1, expected)

static void hostfiles_read_alike_however_they_were_saved(void **state) {
    (void)state;
    ASSERT_READ("a slots=8\nb\n", "a*8 b*0");
    ASSERT_READ("\xef\xbb\xbf"
                "a\tSLOTS = 8 max_slots=9 \r\n\r\n  b # spare",
                "a*8 b*0");
    ASSERT_READ("a:8\rb\r", "a*8 b*0");
    ASSERT_READ("a\nA\na\ng[1-2] slots=4\n", "a*3 g1*4 g2*4");
}

static void a_bad_hostfile_names_its_line(void **state) {
    (void)state;
    ASSERT_READ("a\r\n\r\nb slots=0\r\n", "hosts:3: '0' is not a number of slots from 1 to 4096");
    ASSERT_READ("a slots=4096\nb slots=4097",
                "hosts:2: '4097' is not a number of slots from 1 to 4096");
    ASSERT_READ("a b\n", "hosts:1: 'b' after the host: a line is a host, and may add slots=N");
    ASSERT_READ("-o\n", "hosts:1: bad host list '-o': a host name cannot start with '-'");
    ASSERT_READ("\xff\xfe"
                "a\0\n\0",
                "hosts is UTF-16 or binary: save it as UTF-8");
    ASSERT_READ("# none\n", "hosts names no host");
    ASSERT_READ("n[1-65536]\nlast\n", "hosts:2: more than 65536 hosts");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hostfiles_read_alike_however_they_were_saved),
        cmocka_unit_test(a_bad_hostfile_names_its_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
