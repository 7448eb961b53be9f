#include "plan.h"
#include "value.h"

#include <stdlib.h>
#include <string.h>

enum {
    TEXT_WIDTH = 96,
    KEY_WIDTH = 19
};

/* The cursor stands at `indent`. Takes the text. */
static void print_wrapped(char *text, int indent, FILE *out) {
    int column = indent;
    for (char *rest = text, *word; (word = strsep(&rest, " "));) {
        if (column > indent && column + 1 + (int)strlen(word) > TEXT_WIDTH)
            column = fprintf(out, "\n%*s", indent, "") - 1;
        column += fprintf(out, "%s%s", column > indent ? " " : "", word);
    }
    fputc('\n', out);
    free(text);
}

static void print_text(const catalog_check *check, FILE *out) {
    print_wrapped(text_format("%s", check->summary), fprintf(out, "%s: ", check->name), out);
    if (check->unit)
        fprintf(out, "  Its rate is in %s.\n", check->unit);
    const catalog_key *key = NULL;
    for (size_t i = 0; (key = catalog_key_at(check, i)); i++) {
        char *takes = value_describe(key);
        int indent = fprintf(out, "  %-*s", KEY_WIDTH - 2, key->name);
        print_wrapped(text_copy(key->help), indent, out);
        fprintf(out, "%*s", indent, "");
        print_wrapped(text_format("Takes %s. Auto: %s.", takes, key->automatic), indent, out);
        free(takes);
    }
}

static void print_cell(const char *text, FILE *out) {
    fputc(' ', out);
    for (; *text; text++)
        fprintf(out, *text == '|' ? "\\%c" : "%c", *text);
    fputs(" |", out);
}

static void print_markdown(const catalog_check *check, FILE *out) {
    fprintf(out, "## %s\n\n%s", check->name, check->summary);
    if (check->unit)
        fprintf(out, " Its rate is in %s.", check->unit);
    fprintf(out,
            "\n[What it can and cannot see.](checks/%s.md)\n\n"
            "| key | meaning | takes | `auto` gives |\n|---|---|---|---|\n",
            check->name);
    const catalog_key *key = NULL;
    for (size_t i = 0; (key = catalog_key_at(check, i)); i++) {
        char *takes = value_describe(key);
        fprintf(out, "| `%s` |", key->name);
        print_cell(key->help, out);
        print_cell(takes, out);
        print_cell(key->automatic, out);
        fputc('\n', out);
        free(takes);
    }
}

bool plan_print_reference(const text_list *names, bool markdown, FILE *out, culprit_error *error) {
    for (size_t i = 0; i < names->count; i++)
        if (!check_named(names->items[i], error))
            return false;
    if (markdown)
        fputs("<!-- Generated: culprit checks --format markdown > docs/checks.md -->\n"
              "# Checks and their keys\n\n"
              "A key that a plan leaves out is `auto`. Every check also takes `env`.\n"
              "[Plans](plans.md) has the syntax of values and sweeps.\n",
              out);
    for (size_t i = 0; names->count ? i < names->count : catalog_checks()[i] != NULL; i++) {
        if (i > 0 || markdown)
            fputc('\n', out);
        (markdown ? print_markdown : print_text)(
            names->count ? catalog_find(names->items[i]) : catalog_checks()[i], out);
    }
    return true;
}
