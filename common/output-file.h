#pragma once

#include "common/error.h"

/* A file that is private to its owner and takes its name only when whole, so a failed run leaves an
 * older file of that name as it was. "-" is stdout; pipes and devices are written in place. */
typedef struct OutputFile {
    int fd;
    char *path;
    char *temporary; /* nullptr when writing in place */
} OutputFile;

#define OUTPUT_FILE_INIT ((OutputFile){.fd = -1})

int output_file_open(OutputFile *file, const char *path, Error *error);
int output_file_commit(OutputFile *file, Error *error);

/* Discards the file unless it was committed. */
void output_file_done(OutputFile *file);
