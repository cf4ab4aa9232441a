#pragma once

/* Shared by the files of this folder:
 *
 *   recorder.c    what recordings have in common, and the timer that drains the rings
 *   recording.c   one recording's events, from start to stop
 *   intake.c      a sample's way from its ring into the window
 *   output.c      windows: when they are flushed and cut, and what a failing disk means
 */

#include "collectors/host/hotplug.h"
#include "collectors/sampler/sampler-plan.h"
#include "collectors/topdown/topdown-meter.h"
#include "collectors/unwind/unwinder.h"
#include "daemon/recorder/kernel-stacks.h"
#include "daemon/recorder/pace.h"
#include "daemon/recorder/quality.h"
#include "daemon/recorder/recorder.h"
#include "daemon/recorder/scope.h"
#include "daemon/recorder/spool.h"
#include "daemon/recorder/waiting.h"
#include "daemon/recorder/window.h"

/* Kernel and user frames together, each perhaps with a marker. */
#define CHAIN_MAX (4 * UNWIND_FRAMES_MAX)

/* Small enough to stay in the cache until it is compressed. */
#define BATCH_SIZE (120 * KIB)

struct Recorder {
    sd_event *loop;
    sd_event_source *timer, *rings;
    Pace pace;
    Merge *merge;
    Tracker *tracker;
    Unwinder *unwinder;
    KnownCode *known_code;
    KernelUnwinder *kernel_unwinder;

    Hotplug hotplug;
    CpuSet online;
    uint64_t cpus_checked;
    uint64_t n_rings_checked; /* how many had ever been added by then */
    uint64_t tended;          /* when the regular chores were last done */
    uint64_t shed;            /* and when memory was last looked at */
    uint64_t resident;        /* before it was last given back */
    bool prompt;
    bool has_cut; /* since those chores */

    uint64_t n_samples; /* of all recordings */

    RecorderTick *tick;
    void *tick_userdata;

    Recording *recordings[RECORDINGS_MAX];
    uint64_t chain[CHAIN_MAX];
};

typedef struct Output {
    Spool *spool;
    Window *window; /* nullptr once the last is closed */
    uint64_t start, deadline;
    bool cut_wanted, host_changed;

    bool failing, close_failing;
    unsigned n_good_writes; /* since the latest failure */
    Error last_error;       /* of the latest job */

    uint64_t n_samples;
    uint64_t n_lost_told; /* by records that were written, or are on their way */
    uint64_t n_unpaid;    /* samples since the latest flush */
    uint64_t cpu_time, n_all_samples, lost_task_records; /* the recorder's totals at that time */
} Output;

struct Recording {
    Recorder *recorder;
    unsigned slot;
    char *name;
    Sampling sampling;
    RecordingRequest request; /* its pointers lead to the copies above */

    SamplerPlan plan;
    Scope scope;
    double factor;
    EventList *events; /* the plan's, at that factor */
    Tap *tap;
    KernelStacks kernel_stacks;
    Waiting waiting;
    TopdownMeter *topdown;
    bool ended; /* the owner has been told to stop it */

    Quality quality;
    Output output;
};

int recorder_prepare(Recorder *recorder, Error *error);

/* Handles all that has happened until now, and returns that time. */
uint64_t recorder_drain(Recorder *recorder);

/* Goes around other work that unwinds, as it does around a drain. */
void recorder_limit_patience(Recorder *recorder, bool limited);

/* Sets the timer for the recordings that there are now. */
void recorder_schedule(Recorder *recorder);

void recording_follow_cpus(Recording *recording);
void recording_tend(Recording *recording, uint64_t time);

/* The events' tap, then those of the BPF programs. Returns how many. */
#define RECORDING_TAPS_MAX 3
size_t recording_list_taps(Recording *recording, Tap *ret[static RECORDING_TAPS_MAX]);

const char *recording_unwinder_name(const Recording *recording);

void intake_handle(void *userdata, Record *record, size_t event);
void intake_walked_sample(void *userdata, Record *record, const Message *message);
void intake_wait(void *userdata, Record *record, WaitKind kind, UnwindEnd end);

int output_open(Recording *recording, char *const *command_line, Error *error);
void output_put_identity(Recording *recording);
void output_put_rate(Recording *recording, uint64_t time);
void output_start_window(Recording *recording, uint64_t time);
void output_end_window(Recording *recording, uint64_t time);
void output_remark(Recording *recording, uint64_t time, const char *kind, const char *message,
                   json_t *details);

/* Cuts the window if `time` is past its end. */
void output_advance(Recording *recording, uint64_t time);

/* Hands the disk thread the records so far. The first is for a full batch, and leaves out the notes
 * that can follow later. */
void output_flush_early(Recording *recording);
void output_flush(Recording *recording, uint64_t time);

/* Once a second. */
void output_tend(Recording *recording, uint64_t time);
