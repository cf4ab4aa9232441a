#pragma once

/* The second pass of a merge: the records of all sources, in time order, into one file. */

#include "common/perfdata/merge-plan.h"
#include "common/perfdata/note-merger.h"

int merge_run(Plan *plan, int out_fd, FinishResult *ret, Error *error);

/* The new file's checksum will vouch for whatever was read, so it keeps a remark. */
void finish_report_damage(const FinishOptions *options, NoteMerger *notes, const char *name,
                          const char *damage);
