#include "collectors/bpf/waits.h"

#include "collectors/processes/process-scan.h"
#include "common/alloc.h"

#define UNFINISHED_SIZE_MAX (8 * MIB)

typedef struct Frames {
    uint64_t *addresses;
    size_t n_addresses;
} Frames;

typedef struct Site {
    uint32_t serial;
    uint64_t counted[WAIT_KIND_COUNT];
    Frames kernel, user;

    /* Of the user frames: when they were taken, and in which address space. */
    UnwindEnd end;
    uint64_t time, image, version;
    bool retaken; /* during the site's last wait, which leaves no doubt about that */

    /* Kept while its rules are wanting: a thread may not wait anew for hours. */
    Message *unfinished;
} Site;

typedef struct WaitingThread {
    Site *sites[SITES_MAX];
} WaitingThread;

static void frames_set(Frames *frames, const uint64_t *addresses, size_t n) {
    free(frames->addresses);
    *frames = (Frames){xmemdup(addresses, n * sizeof(*addresses)), n};
}

static void site_drop_message(Waits *waits, Site *site) {
    if (site->unfinished)
        waits->unfinished_size -= message_size(site->unfinished);
    free(TAKE_PTR(site->unfinished));
}

static void site_free(Waits *waits, Site *site) {
    if (!site)
        return;
    site_drop_message(waits, site);
    free(site->kernel.addresses);
    free(site->user.addresses);
    free(site);
}

static void waiting_thread_free(Waits *waits, WaitingThread *thread) {
    for (size_t i = 0; thread && i < SITES_MAX; i++)
        site_free(waits, thread->sites[i]);
    free(thread);
}

void waits_done(Waits *waits) {
    U64MAP_FOREACH(entry, &waits->threads)
        waiting_thread_free(waits, entry->pointer);
    u64map_done(&waits->threads);
}

void waits_prune(Waits *waits) {
    _cleanup_(u64map_done) U64Map all = TAKE_STRUCT(waits->threads);

    U64MAP_FOREACH(entry, &all)
        if (process_table_find_thread(waits->table, (pid_t)entry->key))
            u64map_put_pointer(&waits->threads, entry->key, entry->pointer);
        else
            waiting_thread_free(waits, entry->pointer);
}

static Site **waits_find_site(Waits *waits, const Message *message) {
    WaitingThread *thread = u64map_get_pointer(&waits->threads, message->tid);

    if (!thread) {
        thread = NEW(WaitingThread, 1);
        u64map_put_pointer(&waits->threads, message->tid, thread);
    }
    return &thread->sites[message->index];
}

static void site_renew(Waits *waits, Site **site, const Message *message) {
    site_free(waits, *site);
    *site = NEW(Site, 1);
    (*site)->serial = message->serial;
    (*site)->end = UNWIND_NOT_TAKEN;
}

static void site_walk(Waits *waits, Site *site, Process *process, const Message *message) {
    const UserStack *stack = known_code_finish(waits->known, process, site->time, message);

    frames_set(&site->user, stack->chain, stack->n_chain);
    site->end = stack->end;
    site->version = process->version;

    if (site->end != UNWIND_BEHIND)
        site_drop_message(waits, site);
    else if (!site->unfinished && waits->unfinished_size < UNFINISHED_SIZE_MAX) {
        site->unfinished = xmemdup(message, message_size(message));
        waits->unfinished_size += message_size(message);
    }
}

static void waits_take_stack(Waits *waits, const Message *message, const Record *sample) {
    Site **slot = waits_find_site(waits, message);
    const Thread *thread = process_table_resolve(waits->table, sample);

    bool again = *slot && message->serial != 0 && (*slot)->serial == message->serial;
    if (!again)
        site_renew(waits, slot, message);
    if (!thread || sample->time < thread->process->exec_until)
        return;

    site_drop_message(waits, *slot);
    (*slot)->retaken = again;
    (*slot)->time = sample->time;
    (*slot)->image = thread->process->image;
    site_walk(waits, *slot, thread->process, message);
}

/* Code may have been unloaded since the stack was taken, and other code put in its place. */
static void site_check_frames(Site *site, Process *process) {
    size_t n = 0;

    if (site->user.n_addresses == 0 || (process && process->version == site->version))
        return;
    while (process && process->image == site->image && n < site->user.n_addresses &&
           (site->user.addresses[n] == (uint64_t)PERF_CONTEXT_USER ||
            process_find_mapping(process, site->user.addresses[n], site->time)))
        n++;
    if (n < site->user.n_addresses)
        site->end = UNWIND_STALE;
    site->user.n_addresses = n;
}

static void chain_put(Buffer *chain, uint64_t marker, Frames frames) {
    if (frames.n_addresses > 0)
        buffer_put_u64(chain, marker);
    buffer_put(chain, frames.addresses, frames.n_addresses * sizeof(uint64_t));
}

static void waits_take_totals(Waits *waits, Site *site, const Message *message, Record sample) {
    const uint64_t totals[] = {[WAIT_ASLEEP] = message->asleep, [WAIT_QUEUED] = message->queued};
    _cleanup_(buffer_done) Buffer chain = {};
    Process *process = process_table_find(waits->table, (pid_t)message->pid);
    uint64_t leaf = message->ip;

    /* Frames are sent only while the thread waits there, and then its registers lead there too. */
    if (message->n_frames > 0)
        frames_set(&site->kernel, message_frames(message), message->n_frames);
    if (site->unfinished && process && process->image == site->image)
        site_walk(waits, site, process, site->unfinished);
    site_check_frames(site, process);

    Frames user = site->user.n_addresses > 0 ? site->user : (Frames){&leaf, message->n_frames > 0};
    bool cut = !site->retaken && message->period > 0 && message->period < user.n_addresses;
    if (cut)
        user.n_addresses = message->period;
    chain_put(&chain, PERF_CONTEXT_KERNEL, site->kernel);
    chain_put(&chain, PERF_CONTEXT_USER, user);

    sample.misc = site->kernel.n_addresses > 0 ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    sample.sample.chain = (const uint64_t *)chain.data;
    sample.sample.n_chain = chain.size / sizeof(uint64_t);
    sample.sample.ip = chain.size > 0 ? sample.sample.chain[1] : 0;

    for (WaitKind kind = 0; kind < WAIT_KIND_COUNT; kind++)
        if (totals[kind] > site->counted[kind]) {
            Record copy = sample;

            copy.sample.period = totals[kind] - TAKE_VALUE(site->counted[kind], totals[kind]);
            waits->handle(waits->userdata, &copy, kind, cut ? UNWIND_NOT_TAKEN : site->end);
        }
}

void waits_take(Waits *waits, const Message *message, uint64_t time, bool ahead) {
    Record sample = {
        .type = PERF_RECORD_SAMPLE,
        .time = time,
        .pid = message->pid,
        .tid = message->tid,
        .cpu = message->cpu,
        .sample.cgroup = message->cgroup,
    };

    /* In a pid namespace that we cannot see into. */
    if (message->pid == 0)
        return;

    if (message->kind == MESSAGE_STACK)
        waits_take_stack(waits, message, &sample);
    else if (message->kind == MESSAGE_WAIT) {
        Site **site = waits_find_site(waits, message);

        /* Its stack is either still in a ring, and then the totals will come again, or lost. */
        if (!*site || (*site)->serial != message->serial) {
            if (ahead && message->index != SITE_UNKNOWN)
                return;
            site_renew(waits, site, message);
        }
        waits_take_totals(waits, *site, message, sample);
    } else {
        waiting_thread_free(waits, u64map_get_pointer(&waits->threads, message->tid));
        u64map_remove(&waits->threads, message->tid);
    }
}
