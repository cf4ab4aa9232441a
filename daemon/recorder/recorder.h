#pragma once

/* Collectors in, journals out. `record`, `capture` and the rolling recordings are all a Recording,
 * with different rules for when to cut and stop. The recordings of one Recorder share its process
 * table. Everything here belongs to the event loop's thread, except where it says otherwise. */

#include <jansson.h>
#include <systemd/sd-event.h>

#include "config/sampling.h"

#define RECORDINGS_MAX 32

typedef struct Recorder Recorder;
typedef struct Recording Recording;

/* Where a recording's windows go. Both run on that recording's own disk thread, and may block. */
typedef struct WindowSink {
    /* Returns the descriptor of an empty file, open for reading and writing, for the journal. */
    int (*open)(void *userdata, uint64_t start_wall, Error *error);

    /* Takes the descriptor back, after a failed write too, to finish the journal. */
    int (*close)(void *userdata, int journal_fd, Error *error);
} WindowSink;

typedef enum RecordingNews {
    /* The disk failed or stalled. Samples count as lost, and new windows are tried. */
    RECORDING_WRITE_FAILED,
    RECORDING_WRITE_RESUMED,

    /* Sampling broke, or every chosen process has exited. The owner should stop the recording. */
    RECORDING_FAILED,
    RECORDING_TARGET_GONE,

    /* The last news: the last window is closed, and the recording is freed on return. */
    RECORDING_STOPPED,
} RecordingNews;

typedef struct RecordingRequest {
    const char *name;
    const Sampling *sampling;
    char *const *command_line; /* for the header */
    pid_t command;             /* a child waiting to exec, to record in place of the host; or 0 */

    uint64_t window_time, window_size; /* when to cut; 0 for never */
    bool durable;                      /* sync the journal every few seconds */

    WindowSink sink;

    /* `message` is set for failures, and for a stop whose last window could not be closed. */
    void (*notify)(void *userdata, RecordingNews news, const char *message);
    void *userdata;
} RecordingRequest;

/* Totals since the recording started. */
typedef struct RecordingStatus {
    uint64_t samples, lost, throttled;
    uint64_t stacks, whole_stacks; /* user stacks, and those that reach their entry point */
    uint64_t frequency;            /* now; 0 when sampling by period */
    const char *event;             /* the first */
    const char *unwinder;          /* "bpf", "copy", "frame-pointers" or "none" */
    char *const *fallbacks;        /* a line for each thing that is not as was asked, and why */
} RecordingStatus;

/* Touches the kernel only once a recording starts. Free it after all of them have stopped. */
Recorder *recorder_new(sd_event *loop);
void recorder_free(Recorder *recorder);
DEFINE_CLEANUP(Recorder *, recorder_free)

/* Runs once a second from the first recording on, at the end of a wake-up that the recorder
 * needs anyway. A timer would cost one of its own. */
typedef void RecorderTick(void *userdata, uint64_t now);
void recorder_set_tick(Recorder *recorder, RecorderTick *tick, void *userdata);

/* For a loop that has other duties: a drain that takes long cuts stacks short, where it would
 * otherwise wait for their rules. */
void recorder_stay_prompt(Recorder *recorder);

/* CPU time spent on recording by this process, its children and its BPF programs. */
uint64_t recorder_cpu_time(Recorder *recorder);

/* Those online, as of the latest recording. */
unsigned recorder_count_cpus(const Recorder *recorder);

/* Copies what it needs from the request. */
int recording_start(Recorder *recorder, const RecordingRequest *request, Recording **ret,
                    Error *error);

/* Keeps every sample up to this instant. RECORDING_STOPPED follows, from the event loop. */
void recording_stop(Recording *recording);

/* Calls `done` from the event loop once the sink has all samples up to this instant, or writing
 * them has failed. If the recording is stopping already, that is just after RECORDING_STOPPED. */
void recording_flush(Recording *recording, void (*done)(void *userdata), void *userdata);

/* Closes the window at this instant and starts the next. */
void recording_cut(Recording *recording);

/* Samples at `factor` times the requested rate from now on. Weights stay right. */
int recording_scale_rate(Recording *recording, double factor, Error *error);

/* Adds a NOTE_REMARK to the open window. The members of `details`, if any, join it. */
void recording_remark(Recording *recording, const char *kind, const char *message, json_t *details);

void recording_status(const Recording *recording, RecordingStatus *ret);

/* The latest level 1 shares of each core PMU; nullptr if topdown is off. */
json_t *recording_topdown(Recording *recording);
