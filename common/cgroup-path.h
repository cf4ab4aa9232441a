#pragma once

/* What a cgroup's path tells about the processes in it. */

#include "common/macro.h"

/* Whether the path is that of the systemd unit or slice, or lies below it. */
bool cgroup_path_in_unit(const char *path, const char *unit);

/* Whether the cgroups below one of this name can be units of this host. */
bool cgroup_name_may_hold_units(const char *name);

/* These return nullptr if the path names none. */
char *cgroup_path_unit(const char *path);
char *cgroup_path_container(const char *path);
