#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "common/error.h"

/* perf_event_open(2), always close-on-exec. Returns the descriptor or a negative errno, and fills
 * in the size of `attr` if that is 0.
 *
 * It is alone in its object file, so a unit test replaces it by defining a function of this name.
 */
int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd, unsigned long flags);

/* Words the failure `code` of perf_open() for the event `name`, with its fix, and returns `code`.
 * `pid` is what was passed there, or -1 for a cgroup. */
int perf_open_explain(int code, const char *name, const struct perf_event_attr *attr, pid_t pid,
                      int cpu, Error *error);

/* The default, too. Above it, the kernels of Debian and Ubuntu ask for CAP_SYS_ADMIN. */
#define PARANOID_MAINLINE_MAX 2

/* kernel.perf_event_paranoid; the kernel's default if it cannot be read. */
int perf_paranoid_level(void);
