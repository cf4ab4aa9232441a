#pragma once

/* Loads the BPF programs that are built into the binary. Nothing is ever pinned, so all of it goes
 * when the process does. */

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "collectors/bpf/layout.h"
#include "common/error.h"

typedef struct ProgramImage {
    const uint8_t *bytes;
    size_t size; /* 0 on architectures that have none */
} ProgramImage;

extern const ProgramImage on_cpu_image, off_cpu_image;

/* A map made by the recorder, for the program's map of that name. */
typedef struct SharedMap {
    const char *name;
    int fd;
} SharedMap;

DEFINE_CLEANUP(struct bpf_object *, bpf_object__close)

/* From what uname() gives. Linux 5.19 to 6.4, until it was fixed, took a lock when BPF read user
 * memory, which hangs the host if the sample interrupted that lock's holder. */
bool kernel_may_lock_up(const char *release, const char *version);

/* What can be told without loading anything. */
int programs_check_host(Error *error);

/* Names the cause and the fix of a refusal by the kernel, and returns `code`. */
int programs_explain(int code, Error *error);

/* Completes the settings. `maps` ends with one that has no name. Any thread may call this. */
int program_load(const ProgramImage *image, ProgramSettings settings, const SharedMap *maps,
                 struct bpf_object **ret, Error *error);

/* For a hash whose keys are small, and that only this process adds to. */
void map_clear(int fd);

/* Sums the run time of the programs that are, or were, counted. The kernel measures it only with
 * kernel.bpf_stats_enabled=1. */
void program_start_counting(int fd);
void program_stop_counting(int fd);
uint64_t programs_run_time(void);
