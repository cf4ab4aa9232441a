#pragma once

/* Prints what report_make() and diff_make() return, for people. */

#include <jansson.h>

void report_print(const json_t *report, bool callers);
void diff_print(const json_t *diff);
