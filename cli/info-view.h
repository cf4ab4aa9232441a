#pragma once

/* What `tacho info` prints for people, from what it prints with --json. */

#include <jansson.h>

void info_view(const json_t *overview);
