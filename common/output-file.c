#include "common/output-file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/alloc.h"
#include "common/io.h"

int output_file_open(OutputFile *file, const char *path, Error *error) {
    _cleanup_free_ char *temporary = nullptr;
    struct stat st;
    int fd;

    /* A symbolic link stays, and leads to the new file. */
    _cleanup_free_ char *target = realpath(path, nullptr) ?: xstrdup(path);

    if (streq(path, "-"))
        fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (!*path || (stat(path, &st) == 0 && !S_ISREG(st.st_mode)))
        fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    else {
        const char *name = basename(target);

        temporary = xasprintf("%.*s.%.200s.XXXXXX", (int)(name - target), target, name);
        fd = mkostemp(temporary, O_CLOEXEC);
    }
    if (fd < 0)
        return error_set_errno(error, "cannot write '%s': %m; name a file in a writable folder",
                               path);

    *file = (OutputFile){.fd = fd, .path = TAKE_PTR(target), .temporary = TAKE_PTR(temporary)};
    return 0;
}

int output_file_commit(OutputFile *file, Error *error) {
    if (!file->temporary)
        return 0;

    /* A power cut must not trade a whole older file for a hollow new one. */
    bool replaces = access(file->path, F_OK) == 0;
    if ((replaces && fdatasync(file->fd) < 0) || close(TAKE_FD(file->fd)) < 0 ||
        rename(file->temporary, file->path) < 0)
        return io_write_error(error, negative_errno(), "cannot finish '%s'", file->path);

    free(TAKE_PTR(file->temporary));
    return 0;
}

void output_file_done(OutputFile *file) {
    if (file->temporary)
        unlink(file->temporary);
    closep(&file->fd);
    free(TAKE_PTR(file->temporary));
    free(TAKE_PTR(file->path));
}
