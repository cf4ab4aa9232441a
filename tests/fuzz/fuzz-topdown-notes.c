/* Topdown's notes. The input is a plan, then a NUL, then the rows of a reading. */

#include "analysis/topdown.h"
#include "common/clock.h"
#include "common/perfdata/notes.h"
#include "common/perfdata/topdown-reading.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_(buffer_done) Buffer notes = {}, reading = {};
    _cleanup_(topdown_summary_freep) TopdownSummary *summary =
        topdown_summary_new(&(TopdownOptions){.by = size % (TOPDOWN_BY_CORE + 1)});
    size_t n = strnlen((const char *)data, size), rows = MIN(n + 1, size);

    topdown_reading_put_head(&reading, &(TopdownPlan){.id = topdown_plan_id(data, n)},
                             NSEC_PER_SEC);
    buffer_put(&reading, data + rows, size - rows);

    note_put(&notes, NOTE_TOPDOWN_PLAN, 0, data, n);
    note_put(&notes, NOTE_TOPDOWN_READING, NSEC_PER_DAY, reading.data, reading.size);
    note_put(&notes, NOTE_TOPDOWN_READING, 1, data + rows, size - rows);

    /* What came before the damage stays in the summary. */
    topdown_summary_add(summary, &(PerfHeader){}, &notes, nullptr);
    json_decref(topdown_summary_to_json(summary));
    return 0;
}
