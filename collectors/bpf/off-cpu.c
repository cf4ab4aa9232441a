#include "collectors/bpf/off-cpu.h"

#include "collectors/bpf/program.h"
#include "common/alloc.h"
#include "common/io.h"

/* A new process sends copies until the recorder has caught up with it. */
#define RING_SIZE_MIN (128 * KIB)
#define RING_SIZE_MAX (2 * MIB)
#define RINGS_SIZE_MAX (32 * MIB)

#define SURVEY_READ_SIZE (64 * KIB)

static_assert(sizeof(CpuSet) == sizeof(((WaitControl *)nullptr)->cpus), "the same bitmap");

struct OffCpu {
    OffCpuConfig config; /* but for its pointers to the choice of threads */
    Waits waits;
    WaitControl control;

    struct bpf_object *object;
    struct bpf_link **links, *survey;
    size_t n_links;
    int outlets_fd, pids_fd;
    Outlet *outlet;
};

void off_cpu_describe(PerfHeader *header, uint64_t sample_type) {
    static const char *const names[] = {
        [WAIT_ASLEEP] = EVENT_SLEEPING,
        [WAIT_QUEUED] = EVENT_RUNNABLE,
    };

    for (WaitKind kind = 0; kind < WAIT_KIND_COUNT; kind++) {
        PerfEvent *event = ARRAY_APPEND(header->events, header->n_events);
        uint64_t id = header->n_events;

        event->name = xstrdup(names[kind]);
        event->ids = xmemdup(&id, sizeof(id));
        event->n_ids = 1;
        event->attr.type = PERF_TYPE_SOFTWARE;
        event->attr.config = PERF_COUNT_SW_BPF_OUTPUT;
        event->attr.sample_period = 1;
        event->attr.sample_type = sample_type;
        tap_prepare_attr(&event->attr);
    }
}

static void off_cpu_handle(void *userdata, Record *record, const Message *message) {
    OffCpu *off_cpu = userdata;

    off_cpu->config.reach(off_cpu->config.userdata, record->time);
    waits_take(&off_cpu->waits, message, record->time, false);
}

static int off_cpu_put_control(const OffCpu *off_cpu) {
    return bpf_map_update_elem(bpf_object__find_map_fd_by_name(off_cpu->object, "controls"),
                               &(uint32_t){0}, &off_cpu->control, BPF_ANY);
}

static int off_cpu_open_maps(OffCpu *off_cpu) {
    const OffCpuConfig *config = &off_cpu->config;

    int r = off_cpu->outlets_fd = outlet_map_new(1);
    if (r >= 0)
        r = off_cpu->pids_fd = bpf_map_create(BPF_MAP_TYPE_HASH, "tacho_pids", sizeof(uint32_t),
                                              sizeof(uint8_t), MAX(config->n_pids, 1), nullptr);
    for (size_t i = 0; r >= 0 && i < config->n_pids; i++)
        r = bpf_map_update_elem(off_cpu->pids_fd, &config->pids[i], &(uint8_t){true}, BPF_ANY);
    return r;
}

static int off_cpu_load(OffCpu *off_cpu, Error *error) {
    const OffCpuConfig *config = &off_cpu->config;

    int r = programs_check_host(error);
    if (r >= 0)
        r = known_code_open(config->known, error);
    if (r < 0)
        return r;

    r = off_cpu_open_maps(off_cpu);
    if (r < 0)
        return programs_explain(r, error);

    const SharedMap maps[] = {
        KNOWN_CODE_MAPS(config->known),
        {"outlets", off_cpu->outlets_fd},
        {"chosen_pids", off_cpu->pids_fd},
        {},
    };
    ProgramSettings settings = {
        .by_pid = config->n_pids > 0,
        .by_cgroup = config->by_cgroup,
        .by_cpu = cpuset_count(config->cpus) > 0,
        .finds_waits = !config->is_command,
    };
    return program_load(&off_cpu_image, settings, maps, &off_cpu->object, error);
}

static int off_cpu_attach(OffCpu *off_cpu) {
    struct bpf_program *program;

    memcpy(off_cpu->control.cpus, off_cpu->config.cpus, sizeof(CpuSet));
    int r = off_cpu_put_control(off_cpu);
    if (r < 0)
        return r;

    bpf_object__for_each_program(program, off_cpu->object) {
        struct bpf_link *link = bpf_program__attach(program);

        if (!link)
            return negative_errno();
        *ARRAY_APPEND(off_cpu->links, off_cpu->n_links) = link;

        /* A survey runs in our own thread, whose time is known. */
        if (bpf_program__expected_attach_type(program) == BPF_TRACE_ITER)
            off_cpu->survey = link;
        else
            program_start_counting(bpf_program__fd(program));
    }
    return 0;
}

int off_cpu_open(const OffCpuConfig *config, const CpuSet *online, OffCpu **ret, Error *error) {
    _cleanup_(off_cpu_freep) OffCpu *off_cpu = NEW(OffCpu, 1);

    off_cpu->config = *config;
    off_cpu->outlets_fd = off_cpu->pids_fd = -1;
    off_cpu->waits = (Waits){.known = config->known,
                             .table = config->table,
                             .handle = config->handle,
                             .userdata = config->userdata};

    int r = off_cpu_load(off_cpu, error);
    if (r < 0)
        return r;

    OutletConfig outlet = {
        .merge = config->merge,
        .map_fd = off_cpu->outlets_fd,
        .ring_size = RING_SIZE_MAX,
        .handle = off_cpu_handle,
        .userdata = off_cpu,
    };
    while (outlet.ring_size > RING_SIZE_MIN &&
           outlet.ring_size * cpuset_count(online) > RINGS_SIZE_MAX)
        outlet.ring_size /= 2;
    r = outlet_open(&outlet, online, &off_cpu->outlet, error);
    if (r < 0)
        return r;

    /* The first survey that copies stacks is slow, and threads must be timed while it goes on. */
    r = off_cpu_attach(off_cpu);
    if (r >= 0)
        r = off_cpu_survey(off_cpu, 0);
    if (r < 0)
        return programs_explain(r, error);

    *ret = TAKE_PTR(off_cpu);
    return 0;
}

void off_cpu_free(OffCpu *off_cpu) {
    struct bpf_program *program;

    if (!off_cpu)
        return;

    for (size_t i = 0; i < off_cpu->n_links; i++)
        bpf_link__destroy(off_cpu->links[i]);
    if (off_cpu->object)
        bpf_object__for_each_program(program, off_cpu->object)
            program_stop_counting(bpf_program__fd(program));
    bpf_object__close(off_cpu->object);

    outlet_free(off_cpu->outlet);
    closep(&off_cpu->outlets_fd);
    closep(&off_cpu->pids_fd);
    waits_done(&off_cpu->waits);
    free(off_cpu->links);
    free(off_cpu);
}

void off_cpu_set_cgroup(OffCpu *off_cpu, uint64_t id) {
    off_cpu->control.cgroup = id;
    off_cpu_put_control(off_cpu);
}

/* Takes the messages that are whole, and leaves the rest at the front. */
static void off_cpu_take_surveyed(OffCpu *off_cpu, Buffer *bytes, uint64_t time) {
    size_t at = 0;

    while (bytes->size - at >= sizeof(Message)) {
        const Message *message = (const Message *)(bytes->data + at);
        size_t size = message_size(message);

        if (size > bytes->size - at)
            break;
        waits_take(&off_cpu->waits, message, time, true);
        at += size;
    }
    bytes->size -= at;
    memmove(bytes->data, bytes->data + at, bytes->size);
}

int off_cpu_survey(OffCpu *off_cpu, uint64_t time) {
    _cleanup_(buffer_done) Buffer bytes = {};

    off_cpu->control.until = time;
    int r = off_cpu_put_control(off_cpu);
    _cleanup_close_ int fd = r < 0 ? r : bpf_iter_create(bpf_link__fd(off_cpu->survey));
    if (fd < 0)
        return fd;

    waits_prune(&off_cpu->waits);
    for (ssize_t n; (n = read(fd, buffer_reserve(&bytes, SURVEY_READ_SIZE), SURVEY_READ_SIZE));) {
        if (n < 0 && errno != EAGAIN && errno != EINTR)
            return negative_errno();

        bytes.size += MAX(n, 0);
        off_cpu_take_surveyed(off_cpu, &bytes, time - 1);
        merge_spill(off_cpu->config.merge);
    }

    /* By now the chosen are marked, and their pids may pass to others. */
    map_clear(off_cpu->pids_fd);
    return 0;
}

Outlet *off_cpu_outlet(OffCpu *off_cpu) {
    return off_cpu->outlet;
}
