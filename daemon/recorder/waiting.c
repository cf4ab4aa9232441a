#include <sys/stat.h>

#include "collectors/host/cgroup.h"
#include "common/alloc.h"
#include "daemon/recorder/recorder-private.h"

uint64_t waiting_fields(const Recording *recording) {
    return STORED_SAMPLE_TYPE |
           (recording->sampling.stacks == STACKS_NONE ? 0 : PERF_SAMPLE_CALLCHAIN);
}

static void waiting_reach(void *userdata, uint64_t time) {
    output_advance(userdata, time);
}

/* Returns whether the cgroup is another than before. */
static bool waiting_find_cgroup(Recording *recording) {
    const Sampling *sampling = &recording->sampling;
    Waiting *waiting = &recording->waiting;
    struct stat status;

    if (!(sampling->unit || sampling->cgroup) ||
        !cgroup_follow(&waiting->cgroup_fd, sampling->unit, sampling->cgroup) ||
        waiting->cgroup_fd < 0 || fstat(waiting->cgroup_fd, &status) < 0)
        return false;

    off_cpu_set_cgroup(waiting->off_cpu, status.st_ino);
    return true;
}

int waiting_open(Recording *recording, Error *error) {
    const Sampling *sampling = &recording->sampling;
    Recorder *recorder = recording->recorder;
    pid_t command = recording->request.command, parent;

    if (!sampling->off_cpu)
        return 0;

    /* A thread's id stands for its process. */
    _cleanup_free_ pid_t *pids = NEW(pid_t, sampling->n_pids);
    for (size_t i = 0; i < sampling->n_pids; i++)
        if (procfs_read_family(sampling->pids[i], &pids[i], &parent) < 0)
            pids[i] = sampling->pids[i];

    OffCpuConfig config = {
        .known = recorder->known_code,
        .table = &recorder->tracker->processes,
        .merge = recorder->merge,
        .pids = command > 0 ? &command : pids,
        .n_pids = command > 0 ? 1 : sampling->n_pids,
        .is_command = command > 0,
        .by_cgroup = sampling->unit || sampling->cgroup,
        .cpus = &sampling->cpus,
        .reach = waiting_reach,
        .handle = intake_wait,
        .userdata = recording,
    };

    recording->waiting.cgroup_fd = -1;
    int r = off_cpu_open(&config, &recorder->online, &recording->waiting.off_cpu, error);
    if (r < 0) {
        error_prefix(error, "cannot record off-CPU time");
        return r;
    }
    waiting_find_cgroup(recording);
    return 0;
}

void waiting_close(Recording *recording) {
    if (recording->waiting.off_cpu)
        closep(&recording->waiting.cgroup_fd);
    off_cpu_free(TAKE_PTR(recording->waiting.off_cpu));
}

void waiting_survey(Recording *recording, uint64_t time) {
    int r = recording->waiting.off_cpu ? off_cpu_survey(recording->waiting.off_cpu, time) : 0;

    if (r < 0) {
        _cleanup_free_ char *line =
            xasprintf("cannot look for threads that are still waiting: %s", strerror(-r));

        output_remark(recording, time, "gap", line, nullptr);
    }
}

void waiting_catch_up(Recording *recording) {
    if (!recording->waiting.off_cpu || !recording->output.window)
        return;

    uint64_t time = recorder_drain(recording->recorder);
    recorder_limit_patience(recording->recorder, true);
    waiting_survey(recording, time);
    recorder_limit_patience(recording->recorder, false);
}

void waiting_tend(Recording *recording, uint64_t time) {
    if (recording->waiting.off_cpu && waiting_find_cgroup(recording))
        waiting_survey(recording, time);
}
