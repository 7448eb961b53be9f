#include "nearest.h"

#include "culprit/base.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    COMPARED = 40
};

const char *name_among(const char *name, const char *const *valid) {
    while (*valid && strcasecmp(*valid, name) != 0)
        valid++;
    return *valid;
}

static bool alike(char left, char right) {
    return tolower((unsigned char)left) == tolower((unsigned char)right);
}

static int least(int left, int right) {
    return left < right ? left : right;
}

/* Insertions, deletions, replacements and swaps of neighbours. */
static int edit_distance(const char *left, const char *right) {
    int rows = (int)strnlen(left, COMPARED), columns = (int)strnlen(right, COMPARED);
    int cost[COMPARED + 1][COMPARED + 1] = {{0}};
    for (int i = 0; i <= rows; i++)
        for (int j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] = least(least(cost[i - 1][j], cost[i][j - 1]) + 1,
                               cost[i - 1][j - 1] + !alike(left[i - 1], right[j - 1]));
            if (i > 1 && j > 1 && alike(left[i - 1], right[j - 2]) &&
                alike(left[i - 2], right[j - 1]))
                cost[i][j] = least(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[rows][columns];
}

/* Lower is nearer. Relative to length, or a one-letter key would be near every short word. */
static int remoteness(const char *name, const char *candidate) {
    size_t length = strnlen(name, COMPARED), other = strnlen(candidate, COMPARED);
    int score = 100 * edit_distance(name, candidate) / (int)(length > other ? length : other);
    bool shortened =
        length >= 3 && other >= 3 && (strcasestr(candidate, name) || strcasestr(name, candidate));
    return shortened ? score / 2 : score;
}

advice nearest_advice(const char *name, const char *const *valid) {
    advice result = {""};
    const char *nearest = NULL;
    int best = INT_MAX;
    text_buffer all = {0};
    for (; *valid; valid++) {
        text_append(&all, "%s%s", nearest ? ", " : "", *valid);
        int score = remoteness(name, *valid);
        if (score < best) {
            best = score;
            nearest = *valid;
        }
    }
    if (nearest && best <= 60)
        SET_FIELD(result.text, "; did you mean '%s'? (valid: %s)", nearest, all.text);
    else if (nearest)
        SET_FIELD(result.text, " (valid: %s)", all.text);
    free(all.text);
    return result;
}
