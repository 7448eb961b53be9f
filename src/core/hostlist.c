#include "culprit/hostlist.h"

#include <ctype.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define SEPARATORS ", \t\r\n"

enum {
    MAX_DIGITS = 18,
    FOLDING_TRIES = 4
};

typedef struct {
    text_list *hosts;
    void *seen; /* a search tree over the names in `hosts` */
    size_t produced;
    char name[HOSTLIST_MAX_NAME + 1];
    culprit_error *error;
} expansion;

static int compare_names(const void *left, const void *right) {
    return strcmp(left, right);
}

static void keep(void *name) {
    (void)name;
}

static bool remember(expansion *state, const char *name) {
    return tsearch(name, &state->seen, compare_names) || FAIL(state->error, "out of memory");
}

static bool add_name(expansion *state) {
    if (++state->produced > HOSTLIST_MAX_HOSTS)
        return FAIL(state->error, "it has more than %d hosts", HOSTLIST_MAX_HOSTS);
    if (state->name[0] == '-') /* ssh would take it for an option */
        return FAIL(state->error, "a host name cannot start with '-'");
    if (tfind(state->name, &state->seen, compare_names))
        return true;
    text_list_add(state->hosts, "%s", state->name);
    return remember(state, state->hosts->items[state->hosts->count - 1]);
}

static bool read_index(const char **at, uint64_t *index, int *width, culprit_error *error) {
    size_t digits = strspn(*at, DIGITS);
    if (digits == 0)
        return FAIL(error, "brackets hold numbers and ranges, as in gpu[01-04,07]");
    if (digits > MAX_DIGITS)
        return FAIL(error, "a number has more than %d digits", MAX_DIGITS);
    *index = strtoull(*at, NULL, 10);
    *width = (int)digits;
    *at += digits;
    return true;
}

static bool expand_rest(expansion *state, size_t used, const char *at, const char *end);

static bool name_too_long(expansion *state) {
    return FAIL(state->error, "a host name is longer than %d characters", HOSTLIST_MAX_NAME);
}

/* `at` is at a '['. */
static bool expand_brackets(expansion *state, size_t used, const char *at, const char *end) {
    const char *close = memchr(at, ']', (size_t)(end - at));
    if (!close)
        return FAIL(state->error, "a '[' has no ']'");
    while (at < close) {
        uint64_t first = 0;
        int width = 0;
        at += 1 + strspn(at + 1, " ");
        if (!read_index(&at, &first, &width, state->error))
            return false;
        uint64_t last = first;
        if (*at == '-') {
            at++;
            if (!read_index(&at, &last, &(int){0}, state->error))
                return false;
        }
        if (*at != ',' && at != close)
            return FAIL(state->error, "brackets hold numbers and ranges, as in gpu[01-04,07]");
        if (last < first)
            return FAIL(state->error, "the range %" PRIu64 "-%" PRIu64 " runs backwards", first,
                        last);
        for (uint64_t index = first; index <= last; index++) {
            char digits[MAX_DIGITS + 1];
            SET_FIELD(digits, "%0*" PRIu64, width, index);
            size_t length = strlen(digits);
            if (used + length > HOSTLIST_MAX_NAME)
                return name_too_long(state);
            memcpy(state->name + used, digits, length + 1);
            if (!expand_rest(state, used + length, close + 1, end))
                return false;
        }
    }
    return true;
}

static bool is_name_character(char character) {
    return isalnum((unsigned char)character) || (character && strchr("._-", character));
}

/* Continues the `used` characters of the name with the pattern from `at` to `end`. */
static bool expand_rest(expansion *state, size_t used, const char *at, const char *end) {
    for (; at < end && *at != '['; at++) {
        if (!is_name_character(*at))
            return isprint((unsigned char)*at)
                       ? FAIL(state->error, "a host name cannot hold '%c'", *at)
                       : FAIL(state->error,
                              "a host name cannot hold the byte 0x%02x, which is "
                              "not plain ASCII",
                              (unsigned char)*at);
        if (used == HOSTLIST_MAX_NAME)
            return name_too_long(state);
        state->name[used++] = *at;
    }
    state->name[used] = '\0';
    return at < end ? expand_brackets(state, used, at, end) : add_name(state);
}

static const char *end_of_pattern(const char *at) {
    for (bool inside = false; *at && (inside || !strchr(SEPARATORS, *at)); at++)
        inside = *at == '[' || (inside && *at != ']');
    return at;
}

bool hostlist_expand(const char *list, text_list *hosts, culprit_error *error) {
    size_t before = hosts->count;
    expansion state = {.hosts = hosts, .error = error};
    bool ok = true;
    for (size_t i = 0; ok && i < before; i++)
        ok = remember(&state, hosts->items[i]);
    for (const char *at = list; ok && *(at += strspn(at, SEPARATORS));) {
        const char *end = end_of_pattern(at);
        ok = expand_rest(&state, 0, at, end);
        if (!ok)
            error_format(error, "bad host list '%.*s': %s", end - at < 80 ? (int)(end - at) : 80,
                         at, error->text);
        at = end;
    }
    tdestroy(state.seen, keep);
    while (!ok && hosts->count > before)
        free(hosts->items[--hosts->count]);
    if (!ok && before == 0)
        text_list_free(hosts);
    return ok;
}

/* A name cut around one of its numbers. Without one, all of it is the prefix. */
typedef struct {
    const char *name, *suffix;
    int prefix_length, width;
    uint64_t index;
} cut_name;

/* Cuts at the number that has `skipped` numbers after it, or at the first where there are fewer. */
static cut_name cut(const char *name, int skipped) {
    int end = (int)strlen(name);
    cut_name result = {.name = name, .suffix = name + end, .prefix_length = end};
    for (int i = 0; i < end; i++)
        if (!is_name_character(name[i]))
            return result;
    for (; skipped >= 0; skipped--) {
        while (end > 0 && !isdigit((unsigned char)name[end - 1]))
            end--;
        int start = end;
        while (start > 0 && isdigit((unsigned char)name[start - 1]))
            start--;
        if (start == end || end - start > MAX_DIGITS)
            break;
        result = (cut_name){name, name + end, start, end - start, strtoull(name + start, NULL, 10)};
        end = start;
    }
    return result;
}

static int compare_families(const cut_name *left, const cut_name *right) {
    int order = left->prefix_length - right->prefix_length;
    if (!order)
        order = memcmp(left->name, right->name, (size_t)left->prefix_length);
    if (!order)
        order = (left->width > 0) - (right->width > 0);
    return order ? order : strcmp(left->suffix, right->suffix);
}

static int compare_cuts(const void *a, const void *b) {
    const cut_name *left = a, *right = b;
    int order = compare_families(left, right);
    if (!order)
        order = left->width - right->width;
    return order ? order : strcmp(left->name, right->name);
}

static bool continues(const cut_name *first, const cut_name *last, const cut_name *next) {
    bool padded = next->name[next->prefix_length] == '0';
    return next->index == last->index + 1 && (next->width == first->width || !padded);
}

static char *fold_family(const cut_name *names, size_t count) {
    if (strcmp(names[0].name, names[count - 1].name) == 0)
        return text_copy(names->name);
    text_buffer out = {0};
    text_append(&out, "%.*s", names->prefix_length, names->name);
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && (strcmp(names[last].name, names[last + 1].name) == 0 ||
                                    continues(&names[first], &names[last], &names[last + 1])))
            last++;
        text_append(&out, "%c%0*" PRIu64, first ? ',' : '[', names[first].width,
                    names[first].index);
        if (names[last].index != names[first].index)
            text_append(&out, "-%0*" PRIu64, names[first].width, names[last].index);
    }
    text_append(&out, "]%s", names->suffix);
    return out.text;
}

typedef struct {
    const char *first_name;
    char *folded;
} family;

static int compare_naturally(const void *left, const void *right) {
    return strverscmp(((const family *)left)->first_name, ((const family *)right)->first_name);
}

static char *fold_at(const text_list *hosts, int skipped) {
    cut_name *names = allocate(hosts->count, sizeof *names);
    for (size_t i = 0; i < hosts->count; i++)
        names[i] = cut(hosts->items[i], skipped);
    qsort(names, hosts->count, sizeof *names, compare_cuts);

    family *families = allocate(hosts->count, sizeof *families);
    size_t count = 0;
    for (size_t first = 0, end = 0; first < hosts->count; first = end) {
        while (end < hosts->count && compare_families(&names[first], &names[end]) == 0)
            end++;
        families[count++] = (family){names[first].name, fold_family(names + first, end - first)};
    }
    qsort(families, count, sizeof *families, compare_naturally);

    text_buffer out = {0};
    text_append(&out, "%s", "");
    for (size_t i = 0; i < count; i++) {
        text_append(&out, "%s%s", i ? "," : "", families[i].folded);
        free(families[i].folded);
    }
    free(families);
    free(names);
    return out.text;
}

char *hostlist_fold(const text_list *hosts) {
    /* The number that counts the hosts is not always the last: gpu01-ib0, gpu01.dc2.example. */
    char *best = fold_at(hosts, 0);
    for (int skipped = 1; skipped < FOLDING_TRIES; skipped++) {
        char *other = fold_at(hosts, skipped);
        bool shorter = strlen(other) < strlen(best);
        free(shorter ? best : other);
        best = shorter ? other : best;
    }
    return best;
}
