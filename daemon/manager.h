#pragma once

/* The daemon: one event loop, and all that hangs on it. */

#include "daemon/governor.h"

typedef struct Control Control;
typedef struct Triggers Triggers;
typedef struct Metrics Metrics;

typedef struct Manager {
    char *settings_path;
    Settings settings;
    uint64_t started_wall;

    RollingContext context;
    Governor governor;
    Control *control;
    Triggers *triggers;
    Metrics *metrics;

    int clock_fd;
    sd_event_source *clock_source;
    sd_event_source *review; /* runs once after anything has changed */
    char *status_line;
    bool stopping;
} Manager;

/* Returns once SIGTERM or SIGINT has come and the last window is stored. */
int manager_run(const char *settings_path, char *const *command_line, Error *error);

/* Loads the settings and also checks, on this host, the events of those recordings that differ from
 * `current`'s. That may be nullptr. */
int manager_check_settings(const char *path, const Settings *current, Settings *ret, Error *error);

/* For the start, where a recording that this host cannot make must not stop the others. */
int manager_load_settings(Manager *manager, Error *error);

/* After a failure, the last good settings are in force. Otherwise `ret` tells what was done, as
 * the Reload method does. */
int manager_reload(Manager *manager, json_t **ret, Error *error);

/* Has the status line brought up to date, and the daemon ended if it was only waiting to. */
void manager_review(Manager *manager);

/* Work for a client, which the daemon sees through before it ends. */
void manager_job_begin(Manager *manager);
void manager_job_end(Manager *manager);
