#pragma once

/* What to record. A flag, a line of a [Recording] section and a Varlink parameter all arrive at
 * sampling_set(). */

#include <sys/types.h>

#include "common/cpuset.h"
#include "common/error.h"

#define SAMPLING_FREQUENCY_DEFAULT 997
#define SAMPLING_FREQUENCY_MAX 100000
#define SAMPLING_PIDS_MAX 4096
#define SAMPLING_LIST_MAX 64     /* events, metrics or labels */
#define SAMPLING_VALUE_MAX 65536 /* bytes in one value */

typedef enum StackMode {
    STACKS_AUTO,
    STACKS_FRAME_POINTERS,
    STACKS_NONE,
} StackMode;

/* How STACKS_AUTO gets its frames. */
typedef enum UnwinderMode {
    UNWINDER_AUTO,
    UNWINDER_COPY,
    UNWINDER_BPF,
} UnwinderMode;

typedef enum TopdownMode {
    TOPDOWN_OFF,
    TOPDOWN_AUTO,
    TOPDOWN_KERNEL_EVENTS,
    TOPDOWN_JSON_METRICS,
} TopdownMode;

/* All zeros is the default: the whole host, cycles, whole stacks. */
typedef struct Sampling {
    char **events;      /* each as given to -e */
    uint64_t frequency; /* at most one of these two is set */
    uint64_t period;

    pid_t *pids;
    size_t n_pids;
    CpuSet cpus;  /* empty: all */
    char *cgroup; /* below the root of the unified hierarchy */
    char *unit;   /* with its suffix */

    StackMode stacks;
    UnwinderMode unwinder;
    bool off_cpu;

    TopdownMode topdown;
    char *metric_tables; /* a pmu-events folder, in place of the built-in tables */
    char **metrics;      /* names or groups, beside topdown's own */

    char **labels; /* KEY=VALUE */
    bool compress;
} Sampling;

typedef struct SamplingSetting {
    const char *key;
    const char *flag; /* nullptr: only a setting */
    char letter;
    const char *argument; /* as --help shows it; nullptr if the flag takes none */
    const char *implied;  /* the value of a flag given without one */
    const char *help;
    int (*parse)(Sampling *sampling, const char *value, Error *error);
} SamplingSetting;

/* Ends with a nullptr key. */
extern const SamplingSetting sampling_settings[];

/* `key` is the setting's name ("Frequency"), in any letter case. -ENOENT if there is none such.
 * Lists grow with each call. An empty value restores the default. */
int sampling_set(Sampling *sampling, const char *key, const char *value, Error *error);

/* Adds those of `labels` whose keys the sampling does not have. */
void sampling_inherit_labels(Sampling *sampling, char *const *labels);

/* Refuses combinations that make no sense. */
int sampling_check(const Sampling *sampling, Error *error);

void sampling_copy(Sampling *to, const Sampling *from);
bool sampling_equal(const Sampling *a, const Sampling *b);
void sampling_done(Sampling *sampling);
