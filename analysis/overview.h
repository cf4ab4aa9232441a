#pragma once

/* What a set of files holds and how far to trust it, as `tacho info --json` prints it. */

#include "common/perfdata/reader.h"

typedef struct Overview Overview;

Overview *overview_new(void);
void overview_free(Overview *overview);
DEFINE_CLEANUP(Overview *, overview_free)

/* Call this once all of the reader's records have been read. */
void overview_add_file(Overview *overview, const char *path, const Reader *reader);

/* Reads all the records, counts samples by event and frames by whether the file names them, and
 * then does the above. */
int overview_read_file(Overview *overview, const char *path, Reader *reader, Error *error);

json_t *overview_to_json(const Overview *overview);
