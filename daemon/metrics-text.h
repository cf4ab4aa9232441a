#pragma once

#include <jansson.h>

/* The reply of the Status method in Prometheus' text format. A recording may also have "topdown",
 * as recording_topdown() gives it. What is null or missing is left out. */
char *metrics_text(const json_t *status);
