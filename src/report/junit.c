/* A suite for the verdict and its findings, then one for each node with a test for each case. */
#include "report_escape.h"
#include "report_words.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_TESTS = 20000, /* past this, a node lists only its first failed cases */
    FEWEST_A_NODE = 3,
};

typedef enum {
    TEST_PASSED,
    TEST_FAILED,
    TEST_ERROR,
    TEST_SKIPPED,
    TEST_OUTCOME_COUNT
} test_outcome;

/* Counts stand before the tests that they count, so the tests are gathered first. */
typedef struct {
    text_buffer xml;
    size_t outcomes[TEST_OUTCOME_COUNT];
    double seconds;
} suite;

static void append_markup(text_buffer *xml, const char *before, const char *text) {
    char *safe = escaped(text, ESCAPE_MARKUP);
    text_append(xml, "%s%s", before, safe);
    free(safe);
}

typedef struct {
    const char *group, *name;
    test_outcome outcome;
    const char *type, *message;
    const text_list *details;
    double seconds;
} test;

static void add_test(suite *tests, test item) {
    static const char *const tags[] = {NULL, "failure", "error", "skipped"};
    text_buffer *xml = &tests->xml;
    tests->outcomes[item.outcome]++;
    tests->seconds += item.seconds;
    append_markup(xml, "    <testcase classname=\"", item.group);
    append_markup(xml, "\" name=\"", item.name);
    text_append(xml, "\" time=\"%.3f\"%s", item.seconds, item.outcome ? ">" : "/>\n");
    if (item.outcome == TEST_PASSED)
        return;
    text_append(xml, "<%s", tags[item.outcome]);
    if (item.outcome != TEST_SKIPPED)
        text_append(xml, " type=\"%s\"", item.type);
    append_markup(xml, " message=\"", item.message);
    text_append(xml, "\">");
    for (size_t i = 0; item.details && i < item.details->count; i++)
        append_markup(xml, i ? "\n" : "", item.details->items[i]);
    text_append(xml, "</%s></testcase>\n", tags[item.outcome]);
}

static void append_counts(text_buffer *xml, const suite *tests) {
    const size_t *of = tests->outcomes;
    text_append(xml,
                " tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\" time=\"%.3f\">\n",
                of[TEST_PASSED] + of[TEST_FAILED] + of[TEST_ERROR] + of[TEST_SKIPPED],
                of[TEST_FAILED], of[TEST_ERROR], of[TEST_SKIPPED], tests->seconds);
}

static void close_suite(suite *all, const char *name, suite *tests) {
    append_markup(&all->xml, "  <testsuite name=\"", name);
    text_append(&all->xml, "\"");
    append_counts(&all->xml, tests);
    text_append(&all->xml, "%s  </testsuite>\n", tests->xml.text);
    for (size_t i = 0; i < TEST_OUTCOME_COUNT; i++)
        all->outcomes[i] += tests->outcomes[i];
    all->seconds = fmax(all->seconds, tests->seconds);
    free(tests->xml.text);
}

/* Missing work is an error: CI systems show a skipped test as green. */
static test_outcome outcome_of(culprit_verdict verdict) {
    return verdict == VERDICT_PASS   ? TEST_PASSED
           : verdict == VERDICT_FAIL ? TEST_FAILED
                                     : TEST_ERROR;
}

static void add_finding(suite *tests, const report_view *view, const culprit_finding *finding) {
    text_list details = {0};
    text_list_add(&details, "Confidence: %s", words_confidence(finding));
    for (size_t i = 0; i < finding->evidence.count; i++)
        text_list_add(&details, "Why: %s", finding->evidence.items[i]);
    for (size_t i = 0; i < finding->alternatives.count; i++)
        text_list_add(&details, "Or: %s", finding->alternatives.items[i]);
    char *title = words_finding(view, finding);
    add_test(tests, (test){"culprit", title, TEST_FAILED, cause_name(finding->cause),
                           finding->action ? finding->action : "", &details, 0});
    free(title);
    text_list_free(&details);
}

static void add_run(suite *all, const report_view *view) {
    const culprit_diagnosis *diagnosis = view->diagnosis;
    suite tests = {0};
    char *headline = words_headline(view), *exposure = words_exposure(view);
    add_test(&tests, (test){"culprit", "verdict", outcome_of(diagnosis->verdict),
                            verdict_name(diagnosis->verdict), headline, &diagnosis->gaps, 0});
    for (size_t i = 0; i < diagnosis->finding_count; i++)
        add_finding(&tests, view, &diagnosis->findings[i]);
    text_list warnings = words_warnings(view);
    append_markup(&tests.xml, "    <system-out>", headline);
    for (size_t i = 0; i < warnings.count; i++)
        append_markup(&tests.xml, "\n", warnings.items[i]);
    append_markup(&tests.xml, "\nExposure: ", exposure);
    for (size_t i = 0; i < diagnosis->blind_spots.count; i++)
        append_markup(&tests.xml, "\nBlind to: ", diagnosis->blind_spots.items[i]);
    text_append(&tests.xml, "</system-out>\n");
    close_suite(all, "culprit", &tests);
    text_list_free(&warnings);
    free(headline);
    free(exposure);
}

static void add_case(suite *tests, const report_view *view, const view_node *node, size_t c) {
    const culprit_run *run = view->run;
    cell_tally tally = {0};
    for (size_t i = 0; i < node->rank_count; i++)
        tally_cell(&tally, run_cell(run, (size_t)node->ranks[i], c));
    culprit_status worst = tally_worst(&tally);
    bool failed = status_is_failure(worst);
    if (!failed && view->node_count * run->case_count > MOST_TESTS)
        return;
    text_list details = {0};
    for (size_t i = 0; failed && i < node->rank_count; i++) {
        const culprit_cell *cell = run_cell(run, (size_t)node->ranks[i], c);
        if (status_is_failure(cell->status))
            text_list_add(&details, "rank %d (%s): %s", node->ranks[i],
                          run->ranks[node->ranks[i]].device.uuid, status_name(cell->status));
    }
    char *name = text_format("case %zu: %s", c, run->cases[c].label);
    char *problems = words_problems(&tally);
    test_outcome outcome = failed ? TEST_FAILED : worst == STATUS_PASS ? TEST_PASSED : TEST_SKIPPED;
    add_test(tests, (test){node->name, name, outcome, status_name(worst), problems, &details,
                           tally.seconds / (double)node->rank_count});
    free(name);
    free(problems);
    text_list_free(&details);
}

static void add_node(suite *all, const report_view *view, size_t index) {
    const view_node *node = &view->nodes[index];
    suite tests = {0};
    text_list titles = {0};
    for (size_t i = 0; i < node->finding_count; i++) {
        const culprit_finding *finding = &view->diagnosis->findings[node->findings[i]];
        text_list_add(&titles, "%s %s: %s", words_confidence(finding), scope_name(finding->scope),
                      cause_name(finding->cause));
    }
    const char *standing = standing_name(node->standing);
    add_test(&tests,
             (test){node->name, "verdict", outcome_of(view->diagnosis->nodes[index].verdict),
                    standing, titles.count ? titles.items[0] : standing, &titles, 0});
    size_t most = MOST_TESTS / view->node_count + FEWEST_A_NODE;
    for (size_t c = 0;
         node->rank_count && c < view->run->case_count && tests.outcomes[TEST_FAILED] <= most; c++)
        add_case(&tests, view, node, c);
    close_suite(all, node->name, &tests);
    text_list_free(&titles);
}

void report_junit(const report_view *view, FILE *out) {
    suite all = {0};
    add_run(&all, view);
    for (size_t i = 0; i < view->node_count; i++)
        add_node(&all, view, i);
    text_buffer counts = {0};
    append_counts(&counts, &all);
    fprintf(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"culprit\"%s%s",
            counts.text, all.xml.text);
    fputs("</testsuites>\n", out);
    free(counts.text);
    free(all.xml.text);
}
