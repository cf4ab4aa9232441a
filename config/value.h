#pragma once

/* The small kinds of value that settings have in common. */

#include "common/error.h"

/* Stores a copy, or nullptr for the empty text. */
void value_replace(char **field, const char *text);

int value_parse_bool(const char *text, bool *ret, Error *error);

/* Returns the index of the text among `choices`, which end with nullptr, in any letter case. */
int value_parse_choice(const char *text, const char *const *choices, Error *error);

/* Looks for the word that a misspelt one was meant to be. */
typedef struct Suggestion {
    const char *typed;
    const char *best; /* nullptr until a candidate is close enough */
    size_t distance;
} Suggestion;

void suggestion_consider(Suggestion *suggestion, const char *candidate);

/* Says that there is no such `kind` of thing, and what may have been meant. Yields -ENOENT. */
int suggestion_refuse(const Suggestion *suggestion, const char *kind, Error *error);
