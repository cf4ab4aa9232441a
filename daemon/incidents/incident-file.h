#pragma once

#include "common/buffer.h"
#include "daemon/incidents/logbook.h"
#include "daemon/store/store.h"

/* The note that tells why a file was made. */
void incident_put_remark(const LogbookEntry *entry, Buffer *notes);

/* Cuts the incident's span out of `windows`, and stores it with `notes`. This waits for the disk.
 * -ENODATA if they hold none of it. */
int incident_file_save(const char *root, const LogbookEntry *entry, const WindowList *windows,
                       const Buffer *notes, Error *error);
