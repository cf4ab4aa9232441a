#pragma once

/* The FILE arguments of a command. */

#include "common/error.h"

/* Returns a list for strv_free(). Files and "-" stay as they are; a folder gives every *.perf.data
 * below it, in the order of their names. No file is listed twice.
 *
 * An incident repeats samples of the windows around it. So unless `with_incidents` is set, folders
 * called "incidents" are searched only if the argument holds nothing else. */
int inputs_expand(char *const *arguments, size_t n, bool with_incidents, char ***ret, Error *error);
