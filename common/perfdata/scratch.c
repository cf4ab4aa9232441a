#include "common/perfdata/scratch.h"

#include <fcntl.h>

#include "common/alloc.h"
#include "common/io.h"

int scratch_open(Error *error) {
    const char *directory = secure_getenv("TMPDIR") ?: "/var/tmp";
    _cleanup_free_ char *path = xasprintf("%s/.tacho.XXXXXX", directory);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return error_set_errno(error,
                               "cannot make a temporary file in '%s': %m; set TMPDIR to a writable "
                               "folder",
                               directory);
    unlink(path);
    return fd;
}

int scratch_copy(int from, int to) {
    uint8_t block[64 * KIB];

    for (;;) {
        ssize_t n = io_read_all(from, block, sizeof(block));
        if (n <= 0)
            return (int)n;

        int r = io_write_all(to, block, n);
        if (r < 0)
            return r;
    }
}
