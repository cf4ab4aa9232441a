#pragma once

/* The unified cgroup hierarchy, wherever it is mounted. Paths are below its root: "/a.slice". */

#include "common/macro.h"

/* Returns a descriptor of the cgroup's directory; -ENOMEDIUM if the hierarchy is not mounted. */
int cgroup_open(const char *path);

/* Where a systemd unit runs now; -ENOENT while it does not. */
int cgroup_find_unit(const char *unit, char **ret_path);

/* Opens the unit's cgroup, or without a unit the one at `path`. */
int cgroup_open_chosen(const char *unit, const char *path);

/* Keeps `*fd` on that cgroup, and negative while there is none. Returns whether it has changed. */
bool cgroup_follow(int *fd, const char *unit, const char *path);

/* Calls `visit` for every cgroup, with the id that samples carry. */
int cgroup_walk(void (*visit)(uint64_t id, const char *path, void *userdata), void *userdata);
