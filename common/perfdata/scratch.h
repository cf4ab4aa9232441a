#pragma once

/* perf.data points back and forth within itself, so a pipe at either end needs a file between. */

#include "common/error.h"

/* Returns a file without a name, in the folder for large temporary files. */
int scratch_open(Error *error);

/* Copies from the position of one descriptor to its end. */
int scratch_copy(int from, int to);
