#pragma once

/* tacho.conf and its drop-ins. A section that is named again is continued. */

#include "common/clock.h"
#include "config/sampling.h"
#include "config/trigger-settings.h"

#define SETTINGS_PATH_DEFAULT TACHO_CONFIG_FILE
#define SOCKET_PATH_DEFAULT "/run/tacho/control"

#define SETTINGS_FILE_MAX MIB
#define SETTINGS_RECORDINGS_MAX 16
#define SECTION_NAME_MAX 64
#define WINDOW_TIME_MAX NSEC_PER_DAY

/* The folder in the store that no recording may be named after. */
#define INCIDENTS_NAME "incidents"

/* A size, or a share of the file system. The other member is 0. */
typedef struct Quota {
    uint64_t bytes;
    double share;
} Quota;

typedef struct RecordingSettings {
    char *name;
    char *origin; /* "PATH:LINE" of its last heading */
    bool enabled;
    Sampling sampling;
    uint64_t window_time, window_size;
    uint64_t every, duration, jitter; /* all 0 if it runs all the time */
    uint64_t keep_for;                /* UINT64_MAX: as long as there is room */
    uint64_t tables_digest;           /* left to whoever reads MetricTables= */
} RecordingSettings;

typedef struct Settings {
    char *socket;
    char *state_directory;
    char *allow_group; /* nullptr: none */
    Quota max_use, keep_free;
    Quota incidents_max_use;
    uint64_t incidents_keep_for;
    double cpu_budget;
    char *metrics_file; /* nullptr: none */
    uint64_t metrics_interval;
    Sampling common; /* only its labels, which every file gets */

    RecordingSettings *recordings;
    size_t n_recordings;
    TriggerSettings *triggers;
    size_t n_triggers;
} Settings;

/* Reads `path`, then `path`.d's files that end in ".conf", in the order of their names. */
int settings_load(const char *path, Settings *ret, Error *error);

/* The same for one file's text, which is overwritten. */
int settings_parse(char *text, size_t size, const char *path, Settings *ret, Error *error);

void settings_done(Settings *settings);

/* Names match in any letter case. nullptr if there is none such. */
RecordingSettings *settings_find_recording(const Settings *settings, const char *name);
TriggerSettings *settings_find_trigger(const Settings *settings, const char *name);

/* Whether a recording can carry on when its settings change from `a` to `b`. */
bool recording_settings_compatible(const RecordingSettings *a, const RecordingSettings *b);
void recording_settings_copy(RecordingSettings *to, const RecordingSettings *from);
void recording_settings_done(RecordingSettings *recording);

/* Whether a section, and so a folder in the store, may be called this. */
bool section_name_is_valid(const char *name);

static inline uint64_t quota_bytes(Quota quota, uint64_t file_system_size) {
    return quota.bytes + (uint64_t)(quota.share * (double)file_system_size);
}
