#pragma once

/* Reads files one after another, and hands over the samples that a selection takes. */

#include "analysis/selection.h"

/* Made by the scan: the time on a CPU and off it together. */
#define EVENT_WALL "wall-time"

/* Weights add up only within one of these. Recordings are kept apart like events, because two of
 * them may sample the same work at the same time. */
typedef struct Event {
    TextId name, recording;
    bool nanoseconds; /* the unit of its weights */
    uint64_t n_samples, weight;
    uint64_t state_weights[STATE_COUNT];
} Event;

typedef struct ScanVisitor {
    void (*source)(void *userdata, Source *source); /* before its samples; may be nullptr */
    void (*sample)(void *userdata, Sample *sample);
    void *userdata;
    const KeyList *keys; /* a wait comes once for each of their intervals */
} ScanVisitor;

typedef struct Scan {
    /* Borrowed from the caller. */
    char *const *paths;
    Selection *selection;
    Namer *namer;
    void (*progress)(size_t done, size_t total); /* may be nullptr */

    /* An event keeps its index from run to run, and may have no samples. */
    Event *events;
    size_t n_events;
    U64Map event_numbers; /* by recording and name, counted from 1 */
    unsigned n_runs;
    uint64_t fields; /* the PERF_SAMPLE_* that any of them has */

    /* Of the last run. */
    size_t n_files, n_unreadable, n_damaged;
    uint64_t n_samples, n_lost;
    uint64_t first_time, last_time;
    bool wall_clock; /* whether those two are on it */
    U64Map hosts;    /* by TextId */
} Scan;

void scan_done(Scan *scan);

/* Warns of files that are damaged, or that cannot be read while others can. */
int scan_run(Scan *scan, const ScanVisitor *visitor, Error *error);

/* Whether the files can be read again. */
bool scan_can_repeat(const Scan *scan);

/* Says why there are no samples, with -ENODATA; or returns 0. */
int scan_require_samples(const Scan *scan, Error *error);

/* "NAME", or "NAME in RECORDING" if it takes that to tell the events apart. */
char *scan_event_title(const Scan *scan, const Event *event);

/* Objects with what was read, and with an event's totals. */
json_t *scan_to_json(const Scan *scan);
json_t *scan_event_to_json(const Scan *scan, const Event *event);
