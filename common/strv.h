#pragma once

/* Lists of strings ended by nullptr. nullptr itself is the empty list. */

#include "common/macro.h"

#define STRV_FOREACH(item, list) for (typeof(*(list)) *(item) = (list); (item) && *(item); (item)++)

size_t strv_length(char *const *list);
bool strv_contains(char *const *list, const char *text);
bool strv_equal(char *const *a, char *const *b);
void strv_append(char ***list, const char *text);
char **strv_copy(char *const *list);
void strv_free(char **list);
DEFINE_CLEANUP(char **, strv_free)
