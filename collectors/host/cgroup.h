#pragma once

/* The unified cgroup hierarchy, wherever it is mounted. Paths are below its root: "/a.slice". */

#include "common/macro.h"

/* Returns a descriptor of the cgroup's directory; -ENOMEDIUM if the hierarchy is not mounted. */
int cgroup_open(const char *path);

/* Where a systemd unit runs now; -ENOENT while it does not. */
int cgroup_find_unit(const char *unit, char **ret_path);

/* Calls `visit` for every cgroup, with the id that samples carry. */
int cgroup_walk(void (*visit)(uint64_t id, const char *path, void *userdata), void *userdata);
