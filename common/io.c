#include "common/io.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "common/alloc.h"

int io_write_all(int fd, const void *data, size_t size) {
    for (const uint8_t *at = data; size > 0;) {
        ssize_t n = TEMP_FAILURE_RETRY(write(fd, at, size));
        if (n < 0)
            return negative_errno();
        at += n;
        size -= n;
    }
    return 0;
}

const char *io_write_advice(int code) {
    switch (-code) {
    case ENOSPC:
    case EDQUOT:
        return "; free some space, or inodes (see 'df -i')";
    case EROFS:
        return "; remount it for writing, or choose another folder";
    case EFBIG:
        return "; raise 'ulimit -f', or choose another file system";
    default:
        return "";
    }
}

ssize_t io_read_all(int fd, void *data, size_t size) {
    size_t done = 0;

    while (done < size) {
        ssize_t n = TEMP_FAILURE_RETRY(read(fd, (uint8_t *)data + done, size - done));
        if (n < 0)
            return negative_errno();
        if (n == 0)
            break;
        done += n;
    }
    return (ssize_t)done;
}

int io_read_rest(int fd, size_t limit, Buffer *into) {
    for (size_t total = 0; total <= limit;) {
        size_t want = MAX(4 * KIB, total);
        char *at = buffer_reserve(into, want + 1);

        ssize_t n = io_read_all(fd, at, want);
        if (n < 0)
            return (int)n;

        at[n] = '\0';
        into->size += n;
        total += n;
        if ((size_t)n < want && total <= limit)
            return 0;
    }
    return -EFBIG;
}

int io_read_file(int dir_fd, const char *path, size_t limit, Buffer *into) {
    _cleanup_close_ int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    return fd < 0 ? negative_errno() : io_read_rest(fd, limit, into);
}

void io_raise_open_limit(void) {
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

int io_make_folder(const char *path, mode_t mode) {
    _cleanup_free_ char *copy = xstrdup(path);

    /* Whatever goes wrong above shows in the last step. */
    for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(copy, 0755);
        *slash = '/';
    }
    return mkdir(path, mode) < 0 && errno != EEXIST ? negative_errno() : 0;
}
