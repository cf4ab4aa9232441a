#include "config/value.h"

#include <ctype.h>

#include "common/alloc.h"
#include "common/buffer.h"

#define WORD_MAX 64

void value_replace(char **field, const char *text) {
    free(*field);
    *field = *text ? xstrdup(text) : nullptr;
}

static int choice_find(const char *text, const char *const *choices) {
    for (int i = 0; choices[i]; i++)
        if (strcasecmp(text, choices[i]) == 0)
            return i;
    return -EINVAL;
}

int value_parse_bool(const char *text, bool *ret, Error *error) {
    static const char *const words[] = {"no", "yes", "false", "true", "off",
                                        "on", "0",   "1",     nullptr};

    int i = choice_find(text, words);
    if (i < 0)
        return error_set(error, i, "'%.100s' is neither yes nor no", text);

    *ret = i % 2;
    return 0;
}

int value_parse_choice(const char *text, const char *const *choices, Error *error) {
    _cleanup_(buffer_done) Buffer list = {};

    int r = choice_find(text, choices);
    if (r >= 0)
        return r;

    for (size_t i = 0; choices[i]; i++)
        buffer_printf(&list, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    return error_set(error, r, "'%.100s' is unknown; choose %s", text, (const char *)list.data);
}

/* Levenshtein's, blind to letter case, a row at a time. */
static size_t edit_distance(const char *a, const char *b) {
    size_t row[WORD_MAX + 1], n = strnlen(b, WORD_MAX);

    for (size_t j = 0; j <= n; j++)
        row[j] = j;

    for (; *a; a++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= n; j++) {
            size_t replace =
                diagonal + (tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]));

            diagonal = row[j];
            row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[n];
}

void suggestion_consider(Suggestion *suggestion, const char *candidate) {
    size_t n = strnlen(suggestion->typed, WORD_MAX + 1);
    if (n > WORD_MAX)
        return;

    size_t distance = edit_distance(suggestion->typed, candidate);
    bool abbreviates = n >= 3 && strncasecmp(suggestion->typed, candidate, n) == 0;

    if ((abbreviates || distance <= 1 + n / 4) &&
        (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

int suggestion_refuse(const Suggestion *suggestion, const char *kind, Error *error) {
    if (!suggestion->best)
        return error_set(error, -ENOENT, "unknown %s '%.100s'", kind, suggestion->typed);
    return error_set(error, -ENOENT, "unknown %s '%.100s'; did you mean '%s'?", kind,
                     suggestion->typed, suggestion->best);
}
