#include "collectors/binaries/kernel-probe.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/bpf.h>
#include <sys/syscall.h>

#include "common/alloc.h"
#include "common/clock.h"
#include "common/cursor.h"
#include "common/sysroot.h"

/* The kernel's own limit. */
#define BPF_FUNCTIONS_MAX 256

void kernel_regions_done(KernelRegions *regions) {
    for (size_t i = 0; i < regions->n; i++)
        free((char *)regions->items[i].name);
    free(regions->items);
    *regions = (KernelRegions){};
}

BuildId kernel_probe_build_id(const char *module) {
    _cleanup_close_ int fd =
        module ? sysroot_open(O_RDONLY, "/sys/module/%s/notes/.note.gnu.build-id", module)
               : sysroot_open(O_RDONLY, "/sys/kernel/notes");
    _cleanup_(buffer_done) Buffer notes = {};
    BuildId id = {};

    if (fd < 0 || io_read_rest(fd, MIB, &notes) < 0)
        return id;

    for (Cursor cursor = {.at = notes.data, .left = notes.size}; cursor.left > 0;) {
        size_t name_size = cursor_u32(&cursor), size = cursor_u32(&cursor);
        uint32_t type = cursor_u32(&cursor);
        const void *name = cursor_take(&cursor, ALIGN_TO(name_size, 4));
        const void *bytes = cursor_take(&cursor, ALIGN_TO(size, 4));

        if (name && bytes && type == NT_GNU_BUILD_ID && name_size == sizeof(ELF_NOTE_GNU) &&
            memcmp(name, ELF_NOTE_GNU, name_size) == 0) {
            id.size = MIN(size, BUILD_ID_MAX);
            memcpy(id.bytes, bytes, id.size);
            break;
        }
    }
    return id;
}

static int region_compare(const void *a, const void *b) {
    return CMP(((const KernelRegion *)a)->start, ((const KernelRegion *)b)->start);
}

/* "xfs 2097152 1 libcrc32c, Live 0xffffffffc0a01000 (E)" */
static void module_parse(char *line, KernelRegions *into) {
    char *fields[6];

    for (size_t i = 0; i < ELEMENTSOF(fields); i++)
        if (!(fields[i] = strsep(&line, " ")))
            return;

    uint64_t start = strtoull(fields[5], nullptr, 16);
    if (start)
        *ARRAY_APPEND(into->items, into->n) = (KernelRegion){
            .kind = KERNEL_MODULE,
            .start = start,
            .end = start + strtoull(fields[1], nullptr, 10),
            .name = xasprintf("[%s]", fields[0]),
        };
}

void kernel_probe_modules(KernelRegions *ret) {
    _cleanup_free_ char *text = nullptr;

    *ret = (KernelRegions){};
    if (sysroot_read(&text, "/proc/modules") < 0)
        return;
    for (char *rest = text; rest;)
        module_parse(strsep(&rest, "\n"), ret);
    if (ret->n > 0)
        qsort(ret->items, ret->n, sizeof(KernelRegion), region_compare);

    /* The size counts a module's data too, which since Linux 6.4 lies elsewhere. */
    for (size_t i = 0; i + 1 < ret->n; i++)
        ret->items[i].end = MIN(ret->items[i].end, ret->items[i + 1].start);
}

static int bpf_command(int command, union bpf_attr *attr) {
    int r = (int)syscall(SYS_bpf, command, attr, sizeof(*attr));

    return r < 0 ? negative_errno() : r;
}

static void bpf_program_list(uint32_t id, KernelRegions *into) {
    uint64_t starts[BPF_FUNCTIONS_MAX] = {}, tags[BPF_FUNCTIONS_MAX] = {};
    uint32_t sizes[BPF_FUNCTIONS_MAX] = {};
    struct bpf_prog_info info = {
        .nr_jited_ksyms = BPF_FUNCTIONS_MAX,
        .jited_ksyms = (uintptr_t)starts,
        .nr_jited_func_lens = BPF_FUNCTIONS_MAX,
        .jited_func_lens = (uintptr_t)sizes,
        .nr_prog_tags = BPF_FUNCTIONS_MAX,
        .prog_tags = (uintptr_t)tags,
    };
    uint64_t now = clock_now(), suspended = clock_read(CLOCK_BOOTTIME) - now;
    union bpf_attr attr;

    memset(&attr, 0, sizeof(attr));
    attr.prog_id = id;
    _cleanup_close_ int fd = bpf_command(BPF_PROG_GET_FD_BY_ID, &attr);
    if (fd < 0)
        return;

    attr.info = (typeof(attr.info)){fd, sizeof(info), (uintptr_t)&info};
    if (bpf_command(BPF_OBJ_GET_INFO_BY_FD, &attr) < 0 || info.jited_prog_len == 0)
        return;

    for (size_t i = 0; i < MIN(info.nr_jited_ksyms, BPF_FUNCTIONS_MAX) && starts[i]; i++)
        *ARRAY_APPEND(into->items, into->n) = (KernelRegion){
            .kind = KERNEL_KSYMBOL,
            .start = starts[i],
            .end = starts[i] + sizes[i],
            .since = info.load_time - MIN(info.load_time, suspended),
            .name = xasprintf("bpf_prog_%016" PRIx64 "%s%s", be64toh(tags[i]),
                              i > 0 || *info.name ? "_" : "", i > 0 ? "F" : info.name),
        };
}

int kernel_probe_bpf(uint32_t *last_id, KernelRegions *into) {
    for (;;) {
        union bpf_attr attr;

        memset(&attr, 0, sizeof(attr));
        attr.start_id = *last_id;
        int r = bpf_command(BPF_PROG_GET_NEXT_ID, &attr);
        if (r < 0)
            return r == -ENOENT ? 0 : r;

        *last_id = attr.next_id;
        bpf_program_list(*last_id, into);
    }
}
