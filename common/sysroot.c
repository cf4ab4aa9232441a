#include "common/sysroot.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>

#include "common/alloc.h"
#include "common/number.h"
#include "common/text.h"

#define FILE_SIZE_MAX (256 * MIB)

static int root_fd = -1;

int sysroot_set(const char *directory) {
    int fd = directory ? open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;

    if (directory && fd < 0)
        return negative_errno();
    closep(&root_fd);
    root_fd = fd;
    return 0;
}

bool sysroot_is_live(void) {
    return root_fd < 0;
}

static _printf_(2, 0) int sysroot_openv(int flags, const char *format, va_list arguments) {
    char path[PATH_MAX];

    if (vsnprintf(path, sizeof(path), format, arguments) >= (int)sizeof(path))
        return -ENAMETOOLONG;

    int fd = sysroot_is_live() ? open(path, flags | O_CLOEXEC)
                               : openat(root_fd, path + strspn(path, "/"), flags | O_CLOEXEC);
    return fd < 0 ? negative_errno() : fd;
}

/* Opens the path that the calling function's own `format` and variable arguments spell. */
#define OPEN_FORMATTED(flags)                                                                      \
    ({                                                                                             \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        int opened = sysroot_openv((flags), format, arguments);                                    \
        va_end(arguments);                                                                         \
        opened;                                                                                    \
    })

/* Takes over the result of an open, failed or not. */
static int read_text(int opened, char **ret) {
    _cleanup_(buffer_done) Buffer contents = {};
    _cleanup_close_ int fd = opened;

    int r = fd < 0 ? fd : io_read_rest(fd, FILE_SIZE_MAX, &contents);
    if (r < 0)
        return r;

    *ret = buffer_take_string(&contents);
    text_strip(*ret);
    return 0;
}

int sysroot_open(int flags, const char *format, ...) {
    return OPEN_FORMATTED(flags);
}

int sysroot_opendir(DIR **ret, const char *format, ...) {
    _cleanup_close_ int fd = OPEN_FORMATTED(O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return fd;

    DIR *directory = fdopendir(fd);
    if (!directory)
        return negative_errno();

    TAKE_FD(fd);
    *ret = directory;
    return 0;
}

bool sysroot_exists(const char *format, ...) {
    _cleanup_close_ int fd = OPEN_FORMATTED(O_PATH);

    return fd >= 0;
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

int sysroot_list(char ***ret, const char *format, ...) {
    _cleanup_close_ int fd = OPEN_FORMATTED(O_PATH | O_DIRECTORY);
    _cleanup_free_ struct dirent **entries = nullptr;
    if (fd < 0)
        return fd;

    int n = scandirat(fd, ".", &entries, is_visible, versionsort);
    if (n < 0)
        return negative_errno();

    *ret = NEW(char *, n + 1);
    for (int i = 0; i < n; i++) {
        (*ret)[i] = xstrdup(entries[i]->d_name);
        free(entries[i]);
    }
    return 0;
}

int sysroot_read(char **ret, const char *format, ...) {
    return read_text(OPEN_FORMATTED(O_RDONLY), ret);
}

int sysroot_read_int(int *ret, const char *format, ...) {
    _cleanup_free_ char *text = nullptr;

    int r = read_text(OPEN_FORMATTED(O_RDONLY), &text);
    return r < 0 ? r : number_parse_int(text, ret);
}

int sysroot_read_u64(uint64_t *ret, const char *format, ...) {
    _cleanup_free_ char *text = nullptr;

    int r = read_text(OPEN_FORMATTED(O_RDONLY), &text);
    return r < 0 ? r : number_parse_u64(text, 0, ret);
}

int sysroot_read_cpus(CpuSet *ret, const char *format, ...) {
    _cleanup_free_ char *text = nullptr;

    int r = read_text(OPEN_FORMATTED(O_RDONLY), &text);
    return r < 0 ? r : cpuset_parse(text, ret);
}
