#include "collectors/processes/procfs.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "common/alloc.h"
#include "common/number.h"
#include "common/sysroot.h"

#define MAPS_SIZE_MAX (256 * MIB)

/* Linux 6.11's PROCMAP_QUERY, which older headers lack. */
typedef struct MapsQuery {
    uint64_t size, flags, address;
    uint64_t start, end, access, page_size, offset, inode;
    uint32_t major, minor, name_size, build_id_size;
    uint64_t name, build_id;
} MapsQuery;

#define MAPS_QUERY _IOWR('f', 17, MapsQuery)
#define QUERY_EXECUTABLE 0x04
#define QUERY_SHARED 0x08
#define QUERY_OR_NEXT 0x10

void pid_list_done(PidList *list) {
    free(TAKE_STRUCT(*list).pids);
}

static void pid_list_read(PidList *list, DIR *directory) {
    int pid;

    for (const struct dirent *entry; (entry = readdir(directory));)
        if (number_parse_int(entry->d_name, &pid) == 0)
            *ARRAY_APPEND(list->pids, list->n_pids) = pid;
    closedir(directory);
}

int procfs_list_processes(PidList *list) {
    DIR *directory;

    int r = sysroot_opendir(&directory, "/proc");
    if (r == 0)
        pid_list_read(list, directory);
    return r;
}

int procfs_list_threads(pid_t pid, PidList *list) {
    DIR *directory;

    int r = sysroot_opendir(&directory, "/proc/%d/task", pid);
    if (r == 0)
        pid_list_read(list, directory);
    return r;
}

/* One read() brings all of a small file, and this runs for every thread of the host. */
static int read_start(int opened, char *text, size_t size) {
    _cleanup_close_ int fd = opened;
    if (fd < 0)
        return fd;

    ssize_t n = read(fd, text, size - 1);
    if (n <= 0)
        return -ESRCH;

    text[n] = '\0';
    return (int)n;
}

int procfs_read_family(pid_t tid, pid_t *ret_pid, pid_t *ret_parent) {
    char text[512];

    int r = read_start(sysroot_open(O_RDONLY, "/proc/%d/status", tid), text, sizeof(text));
    if (r < 0)
        return r;

    /* The name comes first, but with its line breaks escaped. */
    const char *pid = strstr(text, "\nTgid:"), *parent = strstr(text, "\nPPid:");
    if (!pid || !parent)
        return -EBADMSG;

    *ret_pid = (pid_t)strtol(pid + strlen("\nTgid:"), nullptr, 10);
    *ret_parent = (pid_t)strtol(parent + strlen("\nPPid:"), nullptr, 10);
    return 0;
}

int procfs_read_comm(pid_t pid, pid_t tid, char comm[static COMM_MAX]) {
    char text[COMM_MAX + 1];

    int n =
        read_start(sysroot_open(O_RDONLY, "/proc/%d/task/%d/comm", pid, tid), text, sizeof(text));
    if (n < 0)
        return n;

    /* The last byte is the line's end, or the first too many of a kernel thread's long name. */
    text[n - 1] = '\0';
    memcpy(comm, text, n);
    return 0;
}

static void unescape_line_breaks(char *path) {
    for (char *at = path; (at = strstr(at, "\\012"));) {
        *at++ = '\n';
        memmove(at, at + 3, strlen(at + 3) + 1);
    }
}

/* "start-end rwxp offset major:minor inode path" */
static bool parse_executable_mapping(char *line, RecordMmap *ret) {
    char *access = strchr(line, ' '), *at;

    if (!access || strnlen(access, 6) < 6 || access[3] != 'x')
        return false;

    *ret = (RecordMmap){.start = strtoull(line, &at, 16)};
    ret->size = strtoull(at + (*at == '-'), nullptr, 16) - ret->start;
    ret->flags = access[4] == 's' ? MAP_SHARED : MAP_PRIVATE;
    ret->offset = strtoull(access + 5, &at, 16);
    ret->major = strtoul(at, &at, 16);
    ret->minor = strtoul(at + (*at == ':'), &at, 16);
    ret->inode = strtoull(at, &at, 10);
    at += strspn(at, " ");
    unescape_line_breaks(at);
    ret->path = at;
    return true;
}

static int maps_parse(int fd, MappingVisitor visit, void *userdata) {
    _cleanup_(buffer_done) Buffer text = {};
    RecordMmap mmap;
    int n = 0;

    int r = io_read_rest(fd, MAPS_SIZE_MAX, &text);
    if (r < 0)
        return r;

    for (char *rest = (char *)text.data; rest;)
        if (parse_executable_mapping(strsep(&rest, "\n"), &mmap)) {
            visit(userdata, &mmap);
            n++;
        }
    return n;
}

/* Several times as fast as the text, most of which is about mappings that are not code. */
static int maps_query(int fd, MappingVisitor visit, void *userdata) {
    char path[PATH_MAX];
    MapsQuery query = {.size = sizeof(query), .flags = QUERY_EXECUTABLE | QUERY_OR_NEXT};

    for (int n = 0;; n++) {
        *path = '\0';
        query.address = query.end;
        query.name = (uintptr_t)path;
        query.name_size = sizeof(path);
        if (ioctl(fd, MAPS_QUERY, &query) < 0)
            return errno == ENOENT || errno == ESRCH ? n : negative_errno();

        visit(userdata,
              &(RecordMmap){.start = query.start,
                            .size = query.end - query.start,
                            .offset = query.offset,
                            .flags = query.access & QUERY_SHARED ? MAP_SHARED : MAP_PRIVATE,
                            .major = query.major,
                            .minor = query.minor,
                            .inode = query.inode,
                            .path = path});
    }
}

int procfs_read_mappings(pid_t pid, pid_t tid, MappingVisitor visit, void *userdata) {
    _cleanup_close_ int fd = sysroot_open(O_RDONLY, "/proc/%d/task/%d/maps", pid, tid);
    if (fd < 0)
        return fd;

    int n = maps_query(fd, visit, userdata);
    return n >= 0 ? n : maps_parse(fd, visit, userdata);
}
