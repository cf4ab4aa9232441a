#include "common/perfdata/summary.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/perfdata/perf-file.h"

int perf_summary_read(int fd, PerfSummary *ret) {
    _cleanup_(perf_file_done) PerfFile file = {.fd = fd};
    struct stat st;

    if (fstat(fd, &st) < 0)
        return negative_errno();
    if (!S_ISREG(st.st_mode))
        return -EMEDIUMTYPE;

    file.size = st.st_size;
    int r = footer_read(&file);
    if (r == -EMEDIUMTYPE)
        r = journal_load(&file, false);
    if (r < 0)
        return r;

    *ret = file.footer.summary;
    ret->size = file.size;
    return 0;
}

int perf_summary_read_at(int dir_fd, const char *path, PerfSummary *ret) {
    _cleanup_close_ int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

    return fd < 0 ? negative_errno() : perf_summary_read(fd, ret);
}
