#include "common/strv.h"

#include "common/alloc.h"

size_t strv_length(char *const *list) {
    size_t n = 0;

    STRV_FOREACH(item, list)
        n++;
    return n;
}

bool strv_contains(char *const *list, const char *text) {
    STRV_FOREACH(item, list)
        if (streq(*item, text))
            return true;
    return false;
}

bool strv_equal(char *const *a, char *const *b) {
    if (!a || !b)
        return strv_length(a) == strv_length(b);

    for (; *a && *b; a++, b++)
        if (!streq(*a, *b))
            return false;
    return !*a && !*b;
}

void strv_append(char ***list, const char *text) {
    size_t n = strv_length(*list);

    *list = array_reserve(*list, n + 2, sizeof(char *));
    (*list)[n] = xstrdup(text);
    (*list)[n + 1] = nullptr;
}

char **strv_copy(char *const *list) {
    char **copy = NEW(char *, strv_length(list) + 1), **next = copy;

    STRV_FOREACH(item, list)
        *next++ = xstrdup(*item);
    return copy;
}

void strv_free(char **list) {
    STRV_FOREACH(item, list)
        free(*item);
    free(list);
}
