#include "collectors/binaries/foreign-file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "common/clock.h"
#include "common/sysroot.h"

static uint64_t timestamp_to_nsec(struct statx_timestamp time) {
    return time.tv_sec < 0 ? 0 : (uint64_t)time.tv_sec * NSEC_PER_SEC + time.tv_nsec;
}

static int stamp_read(int fd, int flags, FileStamp *ret) {
    struct statx status;

    if (statx(fd, "", AT_EMPTY_PATH | flags, STATX_BASIC_STATS, &status) < 0)
        return negative_errno();
    if (!S_ISREG(status.stx_mode))
        return -EBADFD;

    *ret = (FileStamp){
        .device = makedev(status.stx_dev_major, status.stx_dev_minor),
        .inode = status.stx_ino,
        .size = status.stx_size,
        .n_links = status.stx_nlink,
        .written_wall = timestamp_to_nsec(status.stx_mtime),
        .changed_wall = timestamp_to_nsec(status.stx_ctime),
        .owner = status.stx_uid,
    };
    return 0;
}

int file_stamp_read(int fd, FileStamp *ret) {
    return stamp_read(fd, AT_STATX_DONT_SYNC, ret);
}

bool file_stamp_unwritten(const FileStamp *before, const FileStamp *after) {
    return before->size == after->size && before->written_wall == after->written_wall &&
           (before->changed_wall == after->changed_wall || before->n_links != after->n_links);
}

void foreign_file_close(ForeignFile *file) {
    closep(&file->reader);
    closep(&file->handle);
}

int foreign_file_adopt(int opened, ForeignFile *ret) {
    _cleanup_(foreign_file_close) ForeignFile file = {.handle = opened, .reader = -1};
    struct statfs file_system;

    int r = opened < 0 ? opened : stamp_read(opened, 0, &file.stamp);
    if (r < 0)
        return r;
    if (fstatfs(opened, &file_system) == 0)
        file.file_system = (uint32_t)file_system.f_type;

    *ret = TAKE_VALUE(file, FOREIGN_FILE_NONE);
    return 0;
}

int foreign_file_open_reader(ForeignFile *file) {
    /* The files of /proc and /sys claim to be regular, and reading some has effects. */
    if (file->stamp.size == 0 || file->file_system == PROC_SUPER_MAGIC ||
        file->file_system == SYSFS_MAGIC)
        return -ENODATA;

    /* O_NONBLOCK: do not wait for the holder of a lease. */
    file->reader = sysroot_open(O_RDONLY | O_NONBLOCK, "/proc/self/fd/%d", file->handle);
    return MIN(file->reader, 0);
}

bool foreign_file_may_hang(const ForeignFile *file) {
    return major(file->stamp.device) == 0 || file->file_system == FUSE_SUPER_MAGIC;
}

int root_open(pid_t pid) {
    return pid ? sysroot_open(O_PATH | O_DIRECTORY, "/proc/%d/root", pid)
               : sysroot_open(O_PATH | O_DIRECTORY, "/");
}

int root_open_path(int root, const char *path, int flags) {
    struct open_how how = {.flags = O_PATH | O_CLOEXEC | flags, .resolve = RESOLVE_IN_ROOT};

    /* EAGAIN: some rename on the host raced with a "..". */
    for (int attempt = 0;; attempt++) {
        int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));

        if (fd >= 0 || errno != EAGAIN || attempt == 8)
            return fd < 0 ? negative_errno() : fd;
    }
}

int file_stamp_read_cached(const char *path, FileStamp *ret) {
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_CACHED};
    _cleanup_close_ int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));

    return fd < 0 ? negative_errno() : file_stamp_read(fd, ret);
}
