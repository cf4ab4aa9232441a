#pragma once

/* For the commands that make their text for people from their JSON. */

#include <jansson.h>

#include "common/macro.h"

/* A missing member gives "unknown" or 0. */
const char *text_of(const json_t *object, const char *key);
long long number_of(const json_t *object, const char *key);

/* A label, and text that may hold any bytes. */
void print_row(const char *label, const char *format, ...) _printf_(2, 3);

const char *plural(long long n);
