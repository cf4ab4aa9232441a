#pragma once

/* The kernel's records carry the pids of the namespace that opened the event, and the times of the
 * host. What /proc and the clock say must be in the same terms. */

#include <sys/types.h>

#include "common/error.h"

/* Fails where a recording would be wrong. */
int namespaces_check(Error *error);

/* The inode number of our pid namespace, or 0 for the host's. */
uint32_t namespaces_own_pids(void);

/* Whether a process is known to count pids otherwise than /proc does. */
bool namespaces_pids_differ(pid_t pid);
