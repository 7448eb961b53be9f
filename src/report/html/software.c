/* What differs between the nodes' software and firmware, and what they all share. */
#include "report_page.h"
#include "report_words.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_VALUES = 8, /* of one property */
    SOFTWARE_BUDGET = 200000,
};

typedef struct {
    char *property, *value;
    const view_node *node;
} fact;

typedef struct {
    fact *items;
    size_t count;
} fact_list;

static void add_fact(fact_list *facts, const view_node *node, char *property, const char *value) {
    facts->items = grow(facts->items, facts->count, sizeof *facts->items);
    facts->items[facts->count++] = (fact){property, text_copy(value), node};
}

static void add_lines(fact_list *facts, const view_node *node, const char *text,
                      const char *separator) {
    char *lines = text_copy(text), *rest = lines;
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, separator);
        if (line)
            add_fact(facts, node, text_copy(name), line);
    }
    free(lines);
}

static bool same_software(const culprit_rank *a, const culprit_rank *b) {
    const culprit_inventory *x = &a->inventory, *y = &b->inventory;
    return !strcmp(a->device.model, b->device.model) && !strcmp(x->vbios, y->vbios) &&
           !strcmp(x->driver, y->driver) && !strcmp(x->libraries, y->libraries) &&
           !strcmp(x->environment, y->environment);
}

static void add_rank(fact_list *facts, const view_node *node, const culprit_rank *rank) {
    const char *const fields[][2] = {{"Device", rank->device.model},
                                     {"Driver", rank->inventory.driver},
                                     {"VBIOS", rank->inventory.vbios},
                                     {"Network ports", rank->inventory.ports}};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (fields[i][1][0])
            add_fact(facts, node, text_copy(fields[i][0]), fields[i][1]);
    add_lines(facts, node, rank->inventory.libraries, "\t");
    add_lines(facts, node, rank->inventory.environment, "=");
}

static int compare_facts(const void *left, const void *right) {
    const fact *a = left, *b = right;
    int order = strcmp(a->property, b->property);
    order = order ? order : strcmp(a->value, b->value);
    return order ? order : (a->node > b->node) - (a->node < b->node);
}

static size_t put_row(const html_page *page, const char *property, const char *value,
                      const text_list *hosts) {
    fputs("<tr>", page->out);
    size_t bytes = page_element(page, "th", property) + page_element(page, "td class=code", value);
    if (hosts) {
        bytes += page_element_free(page, "td class=number", text_format("%zu", hosts->count));
        bytes += page_element_free(page, "td", words_hosts(hosts, 200));
    }
    fputs("</tr>\n", page->out);
    return bytes + strlen("<tr></tr>\n");
}

/* A row for each value of the property, and one for the nodes that lack it. */
static size_t put_values(const html_page *page, const fact *first, const fact *end,
                         const bool *reported) {
    const report_view *view = page->view;
    bool *has = allocate(view->node_count, sizeof *has);
    size_t bytes = 0, values = 0;
    text_list hosts = {0};
    for (const fact *at = first; at < end; at++) {
        bool is_last = at + 1 == end || strcmp(at[1].value, at->value) != 0;
        has[at->node - view->nodes] = true;
        if (is_last || at[1].node != at->node)
            text_list_add(&hosts, "%s", at->node->name);
        if (is_last && (values < MOST_VALUES || at + 1 == end)) {
            bytes += put_row(page, values ? "" : at->property,
                             values < MOST_VALUES ? at->value : "(other values)", &hosts);
            text_list_free(&hosts);
            values++;
        }
    }
    for (size_t i = 0; i < view->node_count; i++)
        if (reported[i] && !has[i])
            text_list_add(&hosts, "%s", view->nodes[i].name);
    bytes += hosts.count ? put_row(page, "", "(none)", &hosts) : 0;
    text_list_free(&hosts);
    free(has);
    return bytes;
}

/* Returns how many properties differ. */
static size_t put_table(const html_page *page, const fact_list *facts, const bool *reported,
                        size_t reporting, bool differing) {
    size_t bytes = 0, different = 0;
    const fact *last = facts->items + facts->count;
    for (const fact *first = facts->items, *end = first; first < last; first = end) {
        size_t nodes = 0;
        for (; end < last && strcmp(end->property, first->property) == 0; end++)
            nodes += end == first || end->node != end[-1].node;
        bool differs = nodes != reporting || strcmp(first->value, end[-1].value) != 0;
        different += differs;
        if (differs != differing || bytes > SOFTWARE_BUDGET)
            continue;
        if (bytes == 0 && differing)
            fputs("<tr class=head><th>Differs<th>Value<th class=number>Nodes<th>Which</tr>\n",
                  page->out);
        bytes += differing ? put_values(page, first, end, reported)
                           : put_row(page, first->property, first->value, NULL);
    }
    return different;
}

void page_software(const html_page *page) {
    const report_view *view = page->view;
    fact_list facts = {0};
    bool *reported = allocate(view->node_count, sizeof *reported);
    size_t reporting = 0;
    for (size_t i = 0; i < view->node_count; i++) {
        const view_node *node = &view->nodes[i];
        size_t before = facts.count;
        for (size_t k = 0; k < node->rank_count; k++) {
            const culprit_rank *rank = &view->run->ranks[node->ranks[k]];
            if (k == 0 || !same_software(rank, &view->run->ranks[node->ranks[k - 1]]))
                add_rank(&facts, node, rank);
        }
        reporting += reported[i] = facts.count > before;
    }
    if (facts.count == 0) {
        page_element(page, "p class=quiet", "No node reported its software.");
    } else {
        qsort(facts.items, facts.count, sizeof *facts.items, compare_facts);
        fputs("<table class=facts id=differences>\n", page->out);
        size_t different = put_table(page, &facts, reported, reporting, true);
        fprintf(page->out, "</table><details><summary>%s the same on %zu node%s</summary>",
                different ? "The rest is" : "No differences: all is", reporting, plural(reporting));
        fputs("<table class=facts>\n", page->out);
        put_table(page, &facts, reported, reporting, false);
        fputs("</table></details>\n", page->out);
    }
    for (size_t i = 0; i < facts.count; i++) {
        free(facts.items[i].property);
        free(facts.items[i].value);
    }
    free(facts.items);
    free(reported);
}
