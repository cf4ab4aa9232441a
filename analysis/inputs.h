#pragma once

/* The FILE arguments of a command. */

#include "common/perfdata/reader.h"

/* Returns a list for strv_free(). Files and "-" stay as they are; a folder gives every *.perf.data
 * below it, in the order of their names. No file is listed twice.
 *
 * An incident repeats samples of the windows around it. So unless `with_incidents` is set, folders
 * called "incidents" are searched only if the argument holds nothing else. */
int inputs_expand(char *const *arguments, size_t n, bool with_incidents, char ***ret, Error *error);

/* Whether a file's footer shows that it holds nothing of the span, which spares loading it. A bound
 * of 0 is none. */
bool input_is_outside(const char *path, uint64_t since_wall, uint64_t until_wall);

typedef int InputVisitor(void *userdata, const char *path, Reader *reader, Error *error);

/* For commands that need no samples. Warns of files that are damaged, or that cannot be opened
 * while others can. */
int inputs_visit(char *const *paths, uint64_t since_wall, uint64_t until_wall, InputVisitor *visit,
                 void *userdata, Error *error);
