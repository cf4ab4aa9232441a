#pragma once

/* One [Recording] section at work: it starts and stops its recording as the schedule, failures and
 * the operator say, and sends the windows to the store. */

#include "daemon/recorder/recorder.h"
#include "daemon/store/store.h"

typedef struct Rolling Rolling;

/* What they all share. */
typedef struct RollingContext {
    sd_event *loop;
    Recorder *recorder;
    Store *store;
    char **command_line;
    char *host;         /* spreads the schedule over a fleet */
    double rate_factor; /* what the CPU budget leaves of each rate */

    Rolling *rollings; /* the retired ones too, until they have stopped */
    void (*changed)(void *userdata);
    void *userdata;
} RollingContext;

struct Rolling {
    RollingContext *context;
    RecordingSettings settings;
    sd_event_source *timer;

    Recording *recording; /* nullptr between turns */
    bool stopping, paused, retired;
    bool ended; /* its processes have exited, and their ids may go to others */
    const char *start_reason;
    uint64_t started, stopped;
    uint64_t incident_frequency; /* what an incident asks for, whatever the budget; or 0 */

    unsigned n_failures; /* in a row */
    uint64_t retry_at;   /* not 0 from a failure until the next start */
    bool write_failing, rate_failing;
    Error last_error;
    uint64_t last_error_wall;

    uint64_t n_lost_told, loss_told; /* what the log has said, and when */

    RecordingStatus past; /* only the counts, of the turns that are over */
    uint64_t window_wall; /* the disk thread's: the name of the open window */
    Rolling *next;
};

#define ROLLING_FOREACH(rolling, context)                                                          \
    for (Rolling * (rolling) = (context)->rollings; (rolling); (rolling) = (rolling)->next)        \
        if (!(rolling)->retired)

/* `reason` is a constant that goes into the first window. Check rolling_is_failing() after this.
 * A predecessor is retired, and hands on a pause or the end of its processes. */
Rolling *rolling_new(RollingContext *context, const RecordingSettings *settings,
                     Rolling *predecessor, const char *reason);

/* Stops it. It is freed once its last window is in the store, which may be at once. */
void rolling_retire(Rolling *rolling);

/* In any letter case. nullptr if there is none such. */
Rolling *rolling_find(const RollingContext *context, const char *name);

void rolling_set_paused(Rolling *rolling, bool paused);
void rolling_clock_changed(Rolling *rolling);
void rolling_apply_rate(Rolling *rolling);

/* Once a second. */
void rolling_tend(Rolling *rolling, uint64_t now);

/* Whether it samples whenever its schedule and its luck allow. */
bool rolling_is_enabled(const Rolling *rolling);
bool rolling_is_sampling(const Rolling *rolling);
bool rolling_is_failing(const Rolling *rolling);
const char *rolling_state_name(const Rolling *rolling);

/* Whether it is not enabled, and is known to have taken no sample in the last `span`. */
bool rolling_has_rested(const Rolling *rolling, uint64_t span);

/* The counts are totals over all turns. The rest is set only while it samples. */
void rolling_status(const Rolling *rolling, RecordingStatus *ret);

/* Calls `done`, perhaps at once, when the store has all of that recording up to this instant. */
void rollings_flush(RollingContext *context, const char *name, void (*done)(void *userdata),
                    void *userdata);
