#include "cases.h"

#include <stdlib.h>
#include <string.h>

enum {
    LABEL_ROOM = sizeof(((culprit_case *)0)->label) - sizeof " #4096",
    COMMAND_ROOM = 40,
};

void factor_append(text_buffer *out, const culprit_factor *factor) {
    text_append(out, " %s=%s", factor->key, factor->text ? factor->text : "~");
}

static bool has_same(const culprit_case *spec, const culprit_factor *factor) {
    const culprit_factor *other = case_find(spec, factor->key, factor->is_env);
    return other && (other->text && factor->text ? strcmp(other->text, factor->text) == 0
                                                 : other->text == factor->text);
}

/* The factors that every case of the first one's check has. */
static culprit_case common_factors(const culprit_case *cases, size_t count) {
    culprit_case common = {0};
    for (size_t f = 0; f < cases->factor_count; f++) {
        const culprit_factor *factor = &cases->factors[f];
        size_t i = 1;
        while (i < count &&
               (strcmp(cases[i].check, cases->check) != 0 || has_same(&cases[i], factor)))
            i++;
        if (i == count)
            case_set(&common, factor->key, factor->text, factor->number, factor->is_env);
    }
    return common;
}

static void shorten(text_buffer *text, size_t room) {
    if (text->length <= room)
        return;
    text->length = room - strlen("...");
    text_append(text, "...");
}

static void write_label(culprit_case *spec, const culprit_case *common) {
    text_buffer label = {0};
    text_append(&label, "%s", spec->check);
    for (size_t i = 0; i < spec->command.count && label.length <= COMMAND_ROOM; i++)
        text_append(&label, " %s", i ? spec->command.items[i] : basename(spec->command.items[0]));
    shorten(&label, COMMAND_ROOM);
    for (size_t i = 0; i < spec->factor_count; i++)
        if (!has_same(common, &spec->factors[i]))
            factor_append(&label, &spec->factors[i]);
    shorten(&label, LABEL_ROOM);
    text_make_printable(label.text);
    for (char *at = label.text; (at = strchr(at, '\n'));)
        *at = ' ';
    SET_FIELD(spec->label, "%s", label.text);
    free(label.text);
}

void cases_label(culprit_case *cases, size_t count) {
    for (size_t first = 0; first < count; first++) {
        if (cases[first].label[0])
            continue;
        culprit_case common = common_factors(cases + first, count - first);
        for (size_t i = first; i < count; i++)
            if (strcmp(cases[i].check, cases[first].check) == 0)
                write_label(&cases[i], &common);
        case_free(&common);
    }
    for (size_t i = count; i-- > 0;) {
        size_t earlier = 0, length = strlen(cases[i].label);
        for (size_t j = 0; j < i; j++)
            earlier += strcmp(cases[j].label, cases[i].label) == 0;
        if (earlier)
            field_format(cases[i].label + length, sizeof cases->label - length, " #%zu",
                         earlier + 1);
    }
}
