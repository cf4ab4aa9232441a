#pragma once

#include <jansson.h>

/* Prints what topdown_summary_to_json() gives, for people. */
void topdown_print(const json_t *summary);
