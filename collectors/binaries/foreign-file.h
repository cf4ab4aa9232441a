#pragma once

/* Opens files that other people name. Everything but file_stamp_read() may hang, and belongs in an
 * errand. */

#include <sys/stat.h>

#include "common/macro.h"

typedef struct FileStamp {
    uint64_t device, inode, size, n_links;
    uint64_t written_wall, changed_wall;
    uid_t owner;
} FileStamp;

typedef struct ForeignFile {
    int handle; /* O_PATH: holding or closing it asks nothing of the file system */
    int reader; /* or -1 */
    FileStamp stamp;
    uint32_t file_system; /* its magic number */
} ForeignFile;

#define FOREIGN_FILE_NONE ((ForeignFile){.handle = -1, .reader = -1})

void foreign_file_close(ForeignFile *file);

/* Takes over the result of an open with O_PATH, failed or not. Only a regular file passes. */
int foreign_file_adopt(int opened, ForeignFile *ret);
int foreign_file_open_reader(ForeignFile *file);

/* Whether something other than a disk stands behind it. */
bool foreign_file_may_hang(const ForeignFile *file);

/* Returns an O_PATH descriptor. Pid 0 is this process. */
int root_open(pid_t pid);

/* Returns an O_PATH descriptor. No symbolic link or ".." leads out of the root. */
int root_open_path(int root, const char *path, int flags);

/* Of a path in our own root. Fails if that would take a disk or a server, so it never waits. */
int file_stamp_read_cached(const char *path, FileStamp *ret);

/* What the kernel has cached, without asking a server. */
int file_stamp_read(int fd, FileStamp *ret);

/* Of one file at two times. Linking and deleting touch the change time too. */
bool file_stamp_unwritten(const FileStamp *before, const FileStamp *after);
