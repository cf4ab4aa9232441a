/* Times every wait of the chosen threads, and sums the times by site. A switch costs little; what
 * does cost, taking a stack and sending totals, is rationed for each thread and each CPU. Totals
 * only grow, so it does no harm to send them late, twice or not at all. */

#include "collectors/bpf/programs/walk.h"

#include <bpf/bpf_tracing.h>

#define MSEC UINT64_C(1000000)

/* A thread earns a stack in this time, and a site's totals are sent when they have grown by it. */
#define THREAD_INTERVAL (5 * MSEC)
#define CPU_INTERVAL (1 * MSEC)

/* How far ahead of their earnings they may spend: on what is merely more exact, and at all. A
 * thread is preempted in ever new places, which must leave something for those where it sleeps. */
#define THREAD_BURST (32 * THREAD_INTERVAL)
#define THREAD_PREEMPTED_DEBT_MAX (48 * THREAD_INTERVAL)
#define THREAD_DEBT_MAX (64 * THREAD_INTERVAL)
#define COPY_SURCHARGE (7 * THREAD_INTERVAL)
#define CPU_BURST (256 * CPU_INTERVAL)
#define CPU_DEBT_MAX (4096 * CPU_INTERVAL)

/* Sent whatever it costs. */
#define UNSENT_MAX (1000 * MSEC)

/* The kernel gives an iterator eight pages for each task. */
#define SURVEY_COPY_PAGES 7

#define NO_SLOT UINT16_MAX
#define GUESSED_SLOTS 4
#define GUESSED_WORDS 64
#define KERNEL_FRAMES_MAX 64
#define CGROUP_DEPTH_MAX 32
#define ANCESTORS_MAX 64

typedef struct Site {
    uint64_t place;              /* a digest of the registers that say where the thread is */
    uint64_t callers;            /* and one of the return addresses in these slots */
    uint16_t ra_slots[RA_SLOTS]; /* in words from the stack pointer */
    uint8_t n_slots;
    uint8_t n_certain; /* the frames that those vouch for, or 0 for all */
    bool doubted;      /* its totals have a long wait that may have had other callers */

    uint64_t asleep, queued;
    uint64_t sent; /* their sum when last sent */
    uint64_t used; /* when a wait last began here */
    uint32_t serial;
} Site;

typedef struct Waiter {
    uint64_t since; /* 0 unless it waits */
    uint64_t woken; /* when it began to wait for a CPU, or 0 */
    uint64_t spent_until;
    uint32_t site, serial;
    bool has_stack; /* the site's was taken for this very wait */
    Site sites[SITES_MAX];
} Waiter;

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, Waiter);
} waiters SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, uint64_t);
} cpu_spent_until SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, WaitControl);
} controls SEC(".maps");

/* Processes for the first survey to take up, with their descendants. From then on, having a Waiter
 * is being chosen. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
} chosen_pids SEC(".maps");

/* A survey sleeps, so it cannot use a CPU's. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, Scratch);
} survey_scratch SEC(".maps");

/* Never create one in a switch: before Linux 6.4 that can wake kswapd, under the lock it needs. */
static inline Waiter *task_waiter(struct task_struct *task, bool create) {
    return bpf_task_storage_get(&waiters, task, nullptr,
                                create ? BPF_LOCAL_STORAGE_GET_F_CREATE : 0);
}

static inline Site *waiter_site(Waiter *waiter, uint64_t index) {
    return &waiter->sites[at_most(index, SITES_MAX - 1)];
}

/* The member's size differs between kernels. */
static inline bool task_runs(const struct task_struct *task) {
    return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

static inline bool task_in_cgroup(const struct task_struct *task, uint64_t id) {
    const struct cgroup_subsys_state *state = &task->cgroups->dfl_cgrp->self;

    for (unsigned i = 0; i < CGROUP_DEPTH_MAX && state; i++, state = state->parent)
        if (state->cgroup->kn->id == id)
            return true;
    return false;
}

static inline bool task_passes_filters(struct task_struct *task) {
    const WaitControl *control = map_first(&controls);
    uint32_t cpu = task->thread_info.cpu % (8 * sizeof(control->cpus));

    return control && task_has_user_stack(task) &&
           (!settings.by_cpu || control->cpus[cpu / 64] >> (cpu % 64) & 1) &&
           (!settings.by_cgroup || task_in_cgroup(task, control->cgroup));
}

static inline void spend(uint64_t *spent_until, uint64_t now, uint64_t interval) {
    *spent_until = (*spent_until > now ? *spent_until : now) + interval;
}

static inline uint64_t mix(uint64_t digest, uint64_t value) {
    return (digest ^ digest >> 29 ^ value) * UINT64_C(0x9e3779b97f4a7c15);
}

static inline uint64_t registers_place(const struct pt_regs *regs) {
    uint64_t place = mix(mix(0, registers_pc(regs)), regs->sp);

#if UNWIND_ARM64
    place = mix(place, regs->regs[REGISTER_LR]);
#endif
    return place;
}

__noinline uint64_t site_read_callers(const Site *site, uint64_t sp) {
    Scratch *scratch = cpu_scratch();
    uint64_t digest = 0, address;

    if (!scratch || !site)
        return 0;

    scratch->memory.start = 1;
    for (unsigned i = 0; i < RA_SLOTS && i < site->n_slots; i++)
        if (site->ra_slots[i] != NO_SLOT &&
            stack_read(&scratch->memory, sp + site->ra_slots[i] * sizeof(uint64_t), &address))
            digest = mix(digest, address);
    return digest;
}

/* Two callers with frames of one size reach a place with the same stack pointer. */
__noinline int waiter_find_site(const Waiter *waiter, uint64_t place, uint64_t sp) {
    for (int i = 0; waiter && i < SITES_RECYCLED; i++)
        if (waiter->sites[i].place == place &&
            waiter->sites[i].callers == site_read_callers(&waiter->sites[i], sp))
            return i;
    return SITE_UNKNOWN;
}

__noinline int waiter_find_idlest_site(const Waiter *waiter) {
    uint64_t used = UINT64_MAX;
    int idlest = 0;

    for (int i = 0; waiter && i < SITES_RECYCLED; i++)
        if (waiter->sites[i].used < used) {
            used = waiter->sites[i].used;
            idlest = i;
        }
    return idlest;
}

static __always_inline void message_start(Message *message, MessageKind kind,
                                          struct task_struct *task, uint32_t index) {
    message->kind = kind;
    message->index = index;
    message->pid = task_pid(task);
    message->tid = task_tid(task);
    message->cpu = task->thread_info.cpu;
    message->cgroup = task_cgroup(task);
    message->ip = registers_pc(task_registers(task));
}

static __noinline void message_set_totals(Message *message, struct task_struct *task,
                                          const Site *site, uint32_t index) {
    message_start(message, MESSAGE_WAIT, task, index);
    message->serial = site->serial;
    message->asleep = site->asleep;
    message->queued = site->queued;
    message->period = site->doubted ? site->n_certain : 0;
}

/* Of a task that is not running. Returns the message's whole size. */
static inline uint64_t message_add_kernel_frames(Scratch *scratch, struct task_struct *task) {
    long size = bpf_get_task_stack(task, scratch->words, KERNEL_FRAMES_MAX * sizeof(uint64_t), 0);

    scratch->message.n_frames = size > 0 ? (uint64_t)size / sizeof(uint64_t) : 0;
    return sizeof(Message) +
           at_most(scratch->message.n_frames, KERNEL_FRAMES_MAX) * sizeof(uint64_t);
}

static inline bool site_has_unsent(const Site *site) {
    return site->asleep + site->queued != site->sent;
}

/* Does without the CPU's scratch, since a task that exits can be preempted. */
static __noinline void site_send_rest(void *context, struct task_struct *task, Waiter *waiter,
                                      uint32_t index) {
    const Site *site = waiter_site(waiter, index);
    Message message = {};

    if (!site_has_unsent(site))
        return;
    message_set_totals(&message, task, site, index);
    message_send(context, &message, sizeof(message), BPF_F_CURRENT_CPU);
}

typedef struct Guess {
    Scratch *scratch;
    uint64_t code_start, code_end, n_slots;
} Guess;

/* Until the rules are known, the nearest words that point into the program stand in for return
 * addresses. They only tell sites apart, and never become frames. */
static long guess_ra_slot(uint32_t index, Guess *guess) {
    Scratch *scratch = guess->scratch;
    uint64_t slot = scratch->state.registers[REGISTER_SP] + index * sizeof(uint64_t), word;

    if (!stack_read(&scratch->memory, slot, &word))
        return 1;
    word &= settings.code_mask;
    if (word >= guess->code_start && word < guess->code_end)
        scratch->ra_slots[at_most(guess->n_slots++, RA_SLOTS - 1)] = slot;
    return guess->n_slots >= GUESSED_SLOTS ? 1 : 0;
}

/* Of the stack that has just been walked, or guessed at. */
__noinline int site_keep_slots(Site *site, uint64_t sp) {
    const Scratch *scratch = cpu_scratch();

    if (!scratch || !site)
        return 0;

    uint64_t n_frames = scratch->message.n_frames ?: GUESSED_SLOTS, i;
    for (i = 0; i < RA_SLOTS && i < n_frames; i++) {
        uint64_t slot = scratch->ra_slots[i] ? scratch->ra_slots[i] - sp : 0;

        if (slot / sizeof(uint64_t) >= NO_SLOT)
            break;
        site->ra_slots[i] = scratch->ra_slots[i] ? slot / sizeof(uint64_t) : NO_SLOT;
    }
    site->n_slots = i;
    site->n_certain = scratch->message.end != UNWIND_GOES_ON && n_frames <= i + 1 ? 0 : i + 1;
    return 0;
}

/* If the ring is full the site stays as it was, which is how the recorder knows it. */
static __noinline bool site_take_stack(void *context, struct task_struct *task, Waiter *waiter,
                                       uint32_t index) {
    const struct pt_regs *regs = task_registers(task);
    Scratch *scratch = cpu_scratch();
    Site *site = waiter_site(waiter, index);

    if (!scratch)
        return false;
    if (registers_are_compat(regs)) {
        walk_reset(scratch, regs);
        scratch->message.end = UNWIND_COMPAT;
    } else if (!walk_stack(scratch, task))
        bpf_loop(GUESSED_WORDS, guess_ra_slot,
                 &(Guess){scratch, task->mm->start_code, task->mm->end_code, 0}, 0);

    message_start(&scratch->message, MESSAGE_STACK, task, index);
    scratch->message.serial = ++waiter->serial;
    if (!message_send(context, &scratch->message, message_finish(scratch, nullptr, COPY_PAGES),
                      BPF_F_CURRENT_CPU))
        return false;

    *site = (Site){.place = registers_place(regs), .serial = waiter->serial};
    site_keep_slots(site, regs->sp);
    site->callers = site_read_callers(site, regs->sp);
    return true;
}

/* A whole burst of copies would fill the ring, and keep the stacks of new sites out. */
static inline void waiter_pay_for_copy(Waiter *waiter, uint64_t now) {
    const Scratch *scratch = cpu_scratch();

    if (scratch && scratch->message.end == UNWIND_GOES_ON &&
        waiter->spent_until + COPY_SURCHARGE <= now + THREAD_BURST)
        waiter->spent_until += COPY_SURCHARGE;
}

static __noinline void switch_out(void *context, struct task_struct *task, Waiter *waiter,
                                  uint64_t now, uint64_t *cpu_spent) {
    const struct pt_regs *regs = task_registers(task);
    uint32_t index = waiter_find_site(waiter, registers_place(regs), regs->sp);
    bool known = index != SITE_UNKNOWN;
    uint64_t debt_max = waiter->woken ? THREAD_PREEMPTED_DEBT_MAX : THREAD_DEBT_MAX;

    /* A known site can have other callers further up, so it is looked at again if possible. */
    waiter->has_stack = false;
    if (waiter->spent_until < now + (known ? THREAD_BURST : debt_max) &&
        *cpu_spent < now + (known ? CPU_BURST : CPU_DEBT_MAX)) {
        uint32_t slot = known ? index : waiter_find_idlest_site(waiter);

        spend(&waiter->spent_until, now, THREAD_INTERVAL);
        spend(cpu_spent, now, CPU_INTERVAL);
        site_send_rest(context, task, waiter, slot);
        waiter->has_stack = site_take_stack(context, task, waiter, slot);
        if (waiter->has_stack)
            index = slot;
        if (known)
            waiter_pay_for_copy(waiter, now);
    }
    waiter->site = index;
    waiter_site(waiter, index)->used = now;
}

static inline void wait_add(uint64_t since, uint64_t woken, uint64_t until, uint64_t *asleep,
                            uint64_t *queued) {
    if (woken == 0 || woken > until)
        woken = until;
    if (woken < since)
        woken = since;
    *asleep += woken - since;
    *queued += until - woken;
}

/* A wait that makes a sample by itself must not borrow the callers of an earlier one. */
static inline bool wait_is_doubtful(Waiter *waiter, uint64_t since, uint64_t until) {
    return since != 0 && since + THREAD_INTERVAL <= until && !waiter->has_stack &&
           waiter_site(waiter, waiter->site)->n_certain > 0;
}

static __noinline void switch_in(void *context, struct task_struct *task, Waiter *waiter,
                                 uint64_t now, uint64_t *cpu_spent) {
    Site *site = waiter_site(waiter, waiter->site);
    uint64_t since = waiter->since;

    /* In this order, a survey on another CPU never counts the wait twice. */
    waiter->since = 0;
    barrier();
    if (since >= now)
        return;
    wait_add(since, waiter->woken, now, &site->asleep, &site->queued);

    /* Its memory cannot be read before the switch is over. Later waits get another site. */
    if (wait_is_doubtful(waiter, since, now)) {
        site->doubted = true;
        site->place = site->used = 0;
    }

    /* The first wait brings the site its kernel frames, and was paid for with its stack. */
    uint64_t unsent = site->asleep + site->queued - site->sent;
    if (site->sent != 0 && unsent < UNSENT_MAX) {
        if (unsent < THREAD_INTERVAL || *cpu_spent >= now + 2 * CPU_BURST)
            return;
        spend(cpu_spent, now, CPU_INTERVAL / 2);
    }

    Scratch *scratch = cpu_scratch();
    if (!scratch)
        return;
    message_set_totals(&scratch->message, task, site, waiter->site);
    if (message_send(context, &scratch->message, message_add_kernel_frames(scratch, task),
                     BPF_F_CURRENT_CPU))
        site->sent += unsent;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(tacho_switch, bool preempted, struct task_struct *prev, struct task_struct *next,
             unsigned prev_state) {
    Waiter *leaving = task_passes_filters(prev) ? task_waiter(prev, false) : nullptr;
    Waiter *coming = task_has_user_stack(next) ? task_waiter(next, false) : nullptr;
    uint64_t *cpu_spent = map_first(&cpu_spent_until);

    if (!cpu_spent)
        return 0;
    if (coming && coming->since == 0)
        coming = nullptr;

    uint64_t now = 0;
    if (leaving) {
        now = bpf_ktime_get_ns();
        leaving->woken = preempted || prev_state == 0 ? now : 0;
        switch_out(ctx, prev, leaving, now, cpu_spent);
        leaving->since = now;
    }
    if (coming)
        switch_in(ctx, next, coming, now ?: bpf_ktime_get_ns(), cpu_spent);
    return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(tacho_wakeup, struct task_struct *task) {
    Waiter *waiter = task_waiter(task, false);

    if (waiter && waiter->since != 0 && waiter->woken == 0)
        waiter->woken = bpf_ktime_get_ns();
    return 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(tacho_fork, struct task_struct *parent, struct task_struct *child) {
    if (!settings.by_pid || task_waiter(parent, false))
        task_waiter(child, true);
    return 0;
}

typedef struct Exit {
    void *context;
    struct task_struct *task;
    Waiter *waiter;
} Exit;

static long exit_send_site(uint32_t index, Exit *exit) {
    site_send_rest(exit->context, exit->task, exit->waiter, index);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(tacho_exit, struct task_struct *task) {
    Waiter *waiter = task_waiter(task, false);
    Message message = {};

    if (!waiter)
        return 0;
    bpf_loop(SITES_MAX, exit_send_site, &(Exit){ctx, task, waiter}, 0);

    message_start(&message, MESSAGE_EXIT, task, 0);
    message_send(ctx, &message, sizeof(message), BPF_F_CURRENT_CPU);
    return 0;
}

typedef struct Survey {
    struct seq_file *output;
    struct task_struct *task;
    Waiter *waiter;
    Scratch *scratch;
    uint64_t until;
} Survey;

static inline bool survey_write(const Survey *survey, uint64_t size) {
    survey->scratch->message.size = size - sizeof(uint32_t);
    return bpf_seq_write(survey->output, &survey->scratch->message, size) == 0;
}

/* Fails if the task has run since it had made so many switches. */
static __noinline bool survey_write_stack(const Survey *survey, uint64_t switches, uint32_t index) {
    struct task_struct *task = survey->task;
    Scratch *scratch = survey->scratch;

    walk_reset(scratch, task_registers(task));
    if (registers_are_compat(task_registers(task)))
        scratch->message.end = UNWIND_COMPAT;
    message_start(&scratch->message, MESSAGE_STACK, task, index);
    scratch->message.serial = waiter_site(survey->waiter, index)->serial;

    /* If the output is full, the kernel discards it and comes back to this task. */
    uint64_t size = message_finish(scratch, task, SURVEY_COPY_PAGES);
    return !task_runs(task) && switches == task->nvcsw + task->nivcsw && survey_write(survey, size);
}

/* Begins the wait of a thread that has not run since recording began. */
static inline void survey_find_wait(const Survey *survey) {
    survey->waiter->site = SITE_FOUND;
    survey->waiter->woken = survey->task->__state == 0 ? survey->until : 0;
    survey->waiter->since = survey->until;
}

static long survey_site(uint32_t index, Survey *survey) {
    Waiter *waiter = survey->waiter;
    const Site *site = waiter_site(waiter, index);
    Message *message = &survey->scratch->message;
    uint64_t since = waiter->since;
    bool waiting = since != 0 && since < survey->until && waiter->site == index;

    if (!waiting && !site_has_unsent(site))
        return 0;

    message_set_totals(message, survey->task, site, index);
    if (waiting) {
        uint64_t size = message_add_kernel_frames(survey->scratch, survey->task);

        if (waiter->since == since && !task_runs(survey->task)) {
            wait_add(since, waiter->woken, survey->until, &message->asleep, &message->queued);
            if (wait_is_doubtful(waiter, since, survey->until))
                message->period = site->n_certain;
            survey_write(survey, size);
            return 0;
        }
    }
    message->n_frames = 0;
    survey_write(survey, sizeof(*message));
    return 0;
}

static inline bool task_is_of_chosen(struct task_struct *task) {
    for (unsigned i = 0; i < ANCESTORS_MAX && task->tgid != 0; i++, task = task->real_parent)
        if (bpf_map_lookup_elem(&chosen_pids, &(uint32_t){task_pid(task)}))
            return true;
    return false;
}

/* Tells what each thread has waited and not yet sent, its present wait included. With no time to
 * go up to, it only takes up the chosen threads. */
SEC("iter.s/task")
int tacho_survey(struct bpf_iter__task *context) {
    const WaitControl *control = map_first(&controls);
    Scratch *scratch = map_first(&survey_scratch);
    struct task_struct *task = context->task;

    if (!task || !control || !scratch || !task_has_user_stack(task))
        return 0;

    bool chosen = !settings.by_pid || task_is_of_chosen(task);
    Survey survey = {context->meta->seq, task, task_waiter(task, chosen), scratch, control->until};
    if (!survey.waiter || survey.until == 0)
        return 0;

    uint64_t switches = task->nvcsw + task->nivcsw;
    barrier();
    if (survey.waiter->serial != 0 || survey.waiter->site != 0) {
        if (wait_is_doubtful(survey.waiter, survey.waiter->since, survey.until))
            survey_write_stack(&survey, switches, survey.waiter->site);
        bpf_loop(SITES_MAX, survey_site, &survey, 0);
    } else if (settings.finds_waits && !task_runs(task) && task_passes_filters(task) &&
               survey_write_stack(&survey, switches, SITE_FOUND))
        survey_find_wait(&survey);
    return 0;
}
