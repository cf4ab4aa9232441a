#pragma once

#include <dirent.h>
#include <stdio.h>

#include "common/buffer.h"
#include "common/error.h"

DEFINE_CLEANUP(DIR *, closedir)
DEFINE_CLEANUP(FILE *, fclose)

int io_write_all(int fd, const void *data, size_t size);

/* Like error_set() for a failure to make or write a file: adds the cause, and the fix. */
#define io_write_error(error, code, format, ...)                                                   \
    ({                                                                                             \
        int io_code_ = (code);                                                                     \
        error_set(error, io_code_, format ": %m%s" __VA_OPT__(, ) __VA_ARGS__,                     \
                  io_write_advice(io_code_));                                                      \
    })

const char *io_write_advice(int code);

/* Returns the bytes read, fewer than `size` only at the end of the file. */
ssize_t io_read_all(int fd, void *data, size_t size);

/* Appends the rest of a file, with an uncounted NUL after it. -EFBIG past `limit` bytes. */
int io_read_rest(int fd, size_t limit, Buffer *into);
int io_read_file(int dir_fd, const char *path, size_t limit, Buffer *into);

/* Each event takes a descriptor for every CPU, which soon passes the usual soft limit. */
void io_raise_open_limit(void);

/* Like mkdir -p. The folders above it, if new, are open to all. */
int io_make_folder(const char *path, mode_t mode);
