#pragma once

/* Finds and reads the files of a pmu-events tree, on disk or built in. Paths of the built-in tree
 * are relative to config/metrics. */

#include "common/error.h"

#define METRIC_FILE_SIZE_MAX (16 * MIB)

typedef struct EmbeddedFile {
    const char *path;
    const char *text;
} EmbeddedFile;

/* Made by embed.py. Sorted by path, and ended by an empty entry. */
extern const EmbeddedFile embedded_files[];

typedef struct MetricFolders {
    bool built_in;
    char *arch;        /* holds the mapfile and the standard entries */
    char *model;       /* holds one kind of CPU */
    const char *label; /* the end of `model`, as the mapfile gives it */
} MetricFolders;

/* Looks the CPU up in the mapfile. -ENODEV if it is not there. */
int metric_folders_find(const char *tables, const char *cpuid, MetricFolders *ret, Error *error);
void metric_folders_done(MetricFolders *folders);

/* The paths of a folder's JSON files, sorted. */
int metric_files_list(bool built_in, const char *folder, char ***ret, Error *error);

/* The text, less a byte order mark. */
int metric_file_read(bool built_in, const char *path, char **ret, Error *error);

/* The rule of a mapfile's first column, and of strcmp_cpuid_str(). */
bool metric_cpuid_matches(const char *pattern, const char *cpuid);
