#pragma once

/* Every read of sysfs and procfs goes through here, so that a captured tree runs the real code.
 * Paths are printf formats, written as on a live host: "/sys/devices/system/cpu/cpu%d/online". */

#include "common/cpuset.h"
#include "common/io.h"

/* Redirects all later reads below `directory`; nullptr means the live host. Not thread-safe. */
int sysroot_set(const char *directory);
bool sysroot_is_live(void);

int sysroot_open(int flags, const char *format, ...) _printf_(2, 3);
int sysroot_opendir(DIR **ret, const char *format, ...) _printf_(2, 3);
bool sysroot_exists(const char *format, ...) _printf_(1, 2);

/* The names in a directory, less hidden ones, sorted with numbers in numeric order. */
int sysroot_list(char ***ret, const char *format, ...) _printf_(2, 3);

/* The file's text, less trailing white space. */
int sysroot_read(char **ret, const char *format, ...) _printf_(2, 3);
int sysroot_read_int(int *ret, const char *format, ...) _printf_(2, 3);
int sysroot_read_u64(uint64_t *ret, const char *format, ...) _printf_(2, 3);
int sysroot_read_cpus(CpuSet *ret, const char *format, ...) _printf_(2, 3);
