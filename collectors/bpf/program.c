#include "collectors/bpf/program.h"

#include <malloc.h>
#include <sys/utsname.h>

#include "collectors/host/namespaces.h"
#include "collectors/unwind/unwinder.h"
#include "common/sysroot.h"
#include "common/u64map.h"

static U64Map counted_fds;
static uint64_t past_run_time;

static int print_debug(enum libbpf_print_level level, const char *format, va_list arguments)
    _printf_(2, 0);

static int print_debug(enum libbpf_print_level level, const char *format, va_list arguments) {
    return level != LIBBPF_DEBUG && getenv("TACHO_DEBUG") ? vfprintf(stderr, format, arguments) : 0;
}

bool kernel_may_lock_up(const char *release, const char *version) {
    static const unsigned fixed_in_6[] = {UINT_MAX, 39, UINT_MAX, 13, 4};
    const char *debian = strstr(version, " Debian "), *at = debian ? debian + 8 : release;
    unsigned long parts[3] = {};

    /* Debian's release has a zero in place of the patch level. */
    for (size_t i = 0; i < ELEMENTSOF(parts); i++) {
        char *end;

        parts[i] = strtoul(at, &end, 10);
        if (*end != '.')
            break;
        at = end + 1;
    }
    if (parts[0] == 6)
        return parts[1] < ELEMENTSOF(fixed_in_6) && parts[2] < fixed_in_6[parts[1]];
    return parts[0] == 5 && parts[1] == 19;
}

int programs_check_host(Error *error) {
    struct utsname names;

    libbpf_set_print(print_debug);

    if (on_cpu_image.size == 0)
        return error_set(error, -EOPNOTSUPP, "the BPF programs are for x86-64 and arm64 only");
    if (!sysroot_exists("/sys/kernel/btf/vmlinux"))
        return error_set(error, -EOPNOTSUPP,
                         "the kernel has no BTF; use one built with CONFIG_DEBUG_INFO_BTF=y");
    if (uname(&names) == 0 && kernel_may_lock_up(names.release, names.version))
        return error_set(error, -EOPNOTSUPP,
                         "this kernel can lock up when BPF reads a stack; use Linux 6.1.39 or a "
                         "later 6.1, or 6.5 or later");
    return 0;
}

int programs_explain(int code, Error *error) {
    if (code == -EPERM)
        return error_set(error, code,
                         "BPF is not permitted; it needs root, or CAP_BPF and CAP_PERFMON");
    if (code == -ENOMEM || code == -EMFILE)
        return error_set(error, code, "cannot set up BPF: %m");
    return error_set(error, code,
                     "the kernel refuses the BPF programs (%m); they need Linux 6.1 or later, and "
                     "TACHO_DEBUG=1 shows the details");
}

static int object_prepare(struct bpf_object *object, const ProgramSettings *settings,
                          const SharedMap *maps) {
    int r = bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata.settings"),
                                       settings, sizeof(*settings));

    if (r >= 0)
        r = bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "scratches"),
                                     libbpf_num_possible_cpus());
    for (; r >= 0 && maps->name; maps++)
        r = bpf_map__reuse_fd(bpf_object__find_map_by_name(object, maps->name), maps->fd);
    return r;
}

int program_load(const ProgramImage *image, ProgramSettings settings, const SharedMap *maps,
                 struct bpf_object **ret, Error *error) {
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "tacho");

    settings.code_mask = unwind_code_mask();
    settings.pid_namespace = namespaces_own_pids();

    _cleanup_(bpf_object__closep) struct bpf_object *object =
        bpf_object__open_mem(image->bytes, image->size, &options);
    int r = object ? object_prepare(object, &settings, maps) : negative_errno();
    if (r >= 0)
        r = bpf_object__load(object);

    /* libbpf has read, and freed, the kernel's BTF: several megabytes. */
    malloc_trim(0);
    if (r < 0)
        return programs_explain(r, error);

    *ret = TAKE_PTR(object);
    return 0;
}

void map_clear(int fd) {
    uint64_t keys[2][4];
    bool more = bpf_map_get_next_key(fd, nullptr, keys[0]) == 0;

    /* Starting from the top each time would search the emptied buckets again. */
    for (unsigned at = 0; more; at = !at) {
        more = bpf_map_get_next_key(fd, keys[at], keys[!at]) == 0;
        bpf_map_delete_elem(fd, keys[at]);
    }
}

static uint64_t program_run_time(int fd) {
    struct bpf_prog_info info = {};
    uint32_t size = sizeof(info);

    return bpf_obj_get_info_by_fd(fd, &info, &size) == 0 ? info.run_time_ns : 0;
}

void program_start_counting(int fd) {
    u64map_put(&counted_fds, fd, true);
}

void program_stop_counting(int fd) {
    if (u64map_get(&counted_fds, fd))
        past_run_time += program_run_time(fd);
    u64map_remove(&counted_fds, fd);
}

uint64_t programs_run_time(void) {
    uint64_t time = past_run_time;

    U64MAP_FOREACH(entry, &counted_fds)
        time += program_run_time((int)entry->key);
    return time;
}
