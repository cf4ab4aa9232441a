#include "collectors/bpf/kernel-unwinder.h"

#include "collectors/bpf/program.h"
#include "common/alloc.h"
#include "common/thread.h"

struct KernelUnwinder {
    KnownCode *known;
    int jump_fd; /* a program array of one */
    int tags_fd;

    pthread_t loader;
    bool asked, loading;

    /* The loader's, until it has been joined. */
    int result;
    Error error;
    int outlets_fd, unwanted_fd;
    struct bpf_object *object;
};

KernelUnwinder *kernel_unwinder_new(KnownCode *known) {
    KernelUnwinder *unwinder = NEW(KernelUnwinder, 1);

    unwinder->known = known;
    unwinder->jump_fd = unwinder->tags_fd = unwinder->outlets_fd = unwinder->unwanted_fd = -1;
    return unwinder;
}

void kernel_unwinder_free(KernelUnwinder *unwinder) {
    if (!unwinder)
        return;
    kernel_unwinder_check(unwinder, true, nullptr);
    bpf_object__close(unwinder->object);
    closep(&unwinder->jump_fd);
    closep(&unwinder->tags_fd);
    closep(&unwinder->outlets_fd);
    closep(&unwinder->unwanted_fd);
    free(unwinder);
}

static int kernel_unwinder_open_maps(KernelUnwinder *unwinder) {
    if (unwinder->jump_fd < 0)
        unwinder->jump_fd = bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "tacho_jump", sizeof(uint32_t),
                                           sizeof(int), 1, nullptr);
    if (unwinder->tags_fd < 0)
        unwinder->tags_fd = bpf_map_create(BPF_MAP_TYPE_PERCPU_ARRAY, "tacho_tags",
                                           sizeof(uint32_t), sizeof(GateTag), 1, nullptr);
    return MIN(unwinder->jump_fd, unwinder->tags_fd);
}

#define INSTRUCTION(operation, to, from, offset, value)                                            \
    {.code = (operation), .dst_reg = (to), .src_reg = (from), .off = (offset), .imm = (value)}
#define COPY(to, from) INSTRUCTION(BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0)
#define SET(to, value) INSTRUCTION(BPF_ALU64 | BPF_MOV, to, 0, 0, value)
#define ADD(to, value) INSTRUCTION(BPF_ALU64 | BPF_ADD, to, 0, 0, value)
#define SET_MAP(to, fd) INSTRUCTION(BPF_LD | BPF_DW, to, BPF_PSEUDO_MAP_FD, 0, fd), {0}
#define STORE(at, offset, value) INSTRUCTION(BPF_ST | BPF_MEM, at, 0, offset, (int32_t)(value))
#define SKIP_IF_ZERO(tested, n) INSTRUCTION(BPF_JMP | BPF_JEQ, tested, 0, n, 0)
#define CALL(helper) INSTRUCTION(BPF_JMP | BPF_CALL, 0, 0, 0, helper)
#define RETURN INSTRUCTION(BPF_JMP | BPF_EXIT, 0, 0, 0, 0)

/* Assembled here, because libbpf would take milliseconds over an object file. */
static int gate_load(const KernelUnwinder *unwinder, GateTag tag) {
    const struct bpf_insn code[] = {
        /* *bpf_map_lookup_elem(tags, &0) = tag; */
        COPY(BPF_REG_6, BPF_REG_1),
        SET_MAP(BPF_REG_1, unwinder->tags_fd),
        COPY(BPF_REG_2, BPF_REG_10),
        ADD(BPF_REG_2, -8),
        STORE(BPF_REG_2, 0, 0),
        CALL(BPF_FUNC_map_lookup_elem),
        SKIP_IF_ZERO(BPF_REG_0, 3),
        STORE(BPF_REG_0, offsetof(GateTag, first_outlet), tag.first_outlet),
        STORE(BPF_REG_0, offsetof(GateTag, event), tag.event),
        STORE(BPF_REG_0, offsetof(GateTag, filter), tag.filter),

        /* bpf_tail_call(context, jump, 0); return 1; */
        COPY(BPF_REG_1, BPF_REG_6),
        SET_MAP(BPF_REG_2, unwinder->jump_fd),
        SET(BPF_REG_3, 0),
        CALL(BPF_FUNC_tail_call),
        SET(BPF_REG_0, 1),
        RETURN,
    };

    return bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "tacho_gate", "", code, ELEMENTSOF(code),
                         nullptr);
}

static uint32_t slot_first_outlet(unsigned slot) {
    return slot * libbpf_num_possible_cpus();
}

int kernel_unwinder_open_gate(KernelUnwinder *unwinder, unsigned slot, uint32_t event,
                              SampleFilter filter, Error *error) {
    int r = programs_check_host(error);
    if (r >= 0)
        r = kernel_unwinder_check(unwinder, false, error);
    if (r < 0)
        return r;

    r = kernel_unwinder_open_maps(unwinder);
    if (r >= 0)
        r = gate_load(unwinder, (GateTag){slot_first_outlet(slot), event, filter});
    if (r < 0)
        return programs_explain(r, error);

    /* The time of a program that is jumped to counts as the gate's. */
    program_start_counting(r);
    return r;
}

void kernel_unwinder_close_gate(int fd) {
    program_stop_counting(fd);
    closep(&fd);
}

static int kernel_unwinder_install(KernelUnwinder *unwinder) {
    LIBBPF_OPTS(bpf_map_create_opts, growing, .map_flags = BPF_F_NO_PREALLOC);

    unwinder->outlets_fd = outlet_map_new(KERNEL_UNWINDER_SLOTS);
    unwinder->unwanted_fd = bpf_map_create(BPF_MAP_TYPE_HASH, "tacho_unwanted", sizeof(UnwantedKey),
                                           sizeof(uint64_t), UNWANTED_MAX, &growing);

    int r = MIN(unwinder->outlets_fd, unwinder->unwanted_fd);
    if (r < 0)
        return programs_explain(r, &unwinder->error);

    const SharedMap maps[] = {
        KNOWN_CODE_MAPS(unwinder->known),
        {"gate_tags", unwinder->tags_fd},
        {"outlets", unwinder->outlets_fd},
        {"unwanted", unwinder->unwanted_fd},
        {},
    };

    r = program_load(&on_cpu_image, (ProgramSettings){}, maps, &unwinder->object, &unwinder->error);
    if (r < 0)
        return r;

    int fd = bpf_program__fd(bpf_object__next_program(unwinder->object, nullptr));
    r = bpf_map_update_elem(unwinder->jump_fd, &(uint32_t){0}, &fd, BPF_ANY);
    return r < 0 ? programs_explain(r, &unwinder->error) : 1;
}

static void *loader_run(void *userdata) {
    KernelUnwinder *unwinder = userdata;

    unwinder->result = kernel_unwinder_install(unwinder);
    return nullptr;
}

void kernel_unwinder_load(KernelUnwinder *unwinder) {
    if (TAKE_VALUE(unwinder->asked, true))
        return;

    unwinder->result = known_code_open(unwinder->known, &unwinder->error);
    if (unwinder->result < 0)
        return;

    int r = thread_start(&unwinder->loader, "tacho-bpf", loader_run, unwinder);
    if (r < 0)
        unwinder->result = error_set(&unwinder->error, r, "cannot start a thread to load BPF: %m");
    unwinder->loading = r == 0;
}

int kernel_unwinder_check(KernelUnwinder *unwinder, bool wait, Error *error) {
    if (unwinder->loading &&
        (wait ? pthread_join : pthread_tryjoin_np)(unwinder->loader, nullptr) != 0)
        return 0;

    unwinder->loading = false;
    return unwinder->result < 0 ? error_set(error, unwinder->result, "%s", unwinder->error.message)
                                : unwinder->result;
}

void kernel_unwinder_place_outlet(const KernelUnwinder *unwinder, unsigned slot,
                                  OutletConfig *config) {
    config->map_fd = unwinder->outlets_fd;
    config->first = slot_first_outlet(slot);
}

void kernel_unwinder_drop(KernelUnwinder *unwinder, unsigned slot, uint64_t id, uint64_t time) {
    UnwantedKey key = {id, slot_first_outlet(slot)};

    /* Most of them have gone by the time that it is full, and the rest will be back. */
    if (bpf_map_update_elem(unwinder->unwanted_fd, &key, &time, BPF_ANY) == -E2BIG)
        kernel_unwinder_forget_drops(unwinder);
}

void kernel_unwinder_forget_drops(KernelUnwinder *unwinder) {
    map_clear(unwinder->unwanted_fd);
}

int kernel_unwinder_probe(Error *error) {
    _cleanup_(known_code_freep) KnownCode *known = known_code_new(nullptr, nullptr);
    _cleanup_(kernel_unwinder_freep) KernelUnwinder *unwinder = kernel_unwinder_new(known);

    int gate = kernel_unwinder_open_gate(unwinder, 0, 0, FILTER_NONE, error);
    if (gate < 0)
        return gate;

    kernel_unwinder_close_gate(gate);
    kernel_unwinder_load(unwinder);
    int r = kernel_unwinder_check(unwinder, true, error);
    return MIN(r, 0);
}
