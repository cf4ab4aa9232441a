#pragma once

/* perf 6.1 keeps one build id for each path, so it would name one binary's samples from another
 * that had the same path. Within a file each binary therefore gets a spelling of its own, which
 * still leads to the same place: "/bin/sh", then "/./bin/sh", "/././bin/sh" and so on. */

#include "common/perfdata/build-id.h"

/* nullptr is the empty set. */
typedef struct PathNames PathNames;

/* Returns the spelling, which lasts as long as the set. `path` may be one from another file.
 * `ret_new` tells whether this is the first time that it is returned. */
const char *path_names_spell(PathNames **names, const char *path, const BuildId *build_id,
                             bool *ret_new);
void path_names_done(PathNames **names);

/* The path as the process saw it. */
const char *path_names_plain(const char *spelling);
