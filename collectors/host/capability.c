#include "collectors/host/capability.h"

#include "collectors/pmu/perf-open.h"
#include "collectors/pmu/tracepoint.h"
#include "common/alloc.h"

DEFINE_CLEANUP(cap_t, cap_free)

bool capability_held(cap_value_t capability) {
    _cleanup_(cap_freep) cap_t held = must_allocate(cap_get_proc());
    cap_flag_value_t value = CAP_CLEAR;

    cap_get_flag(held, capability, CAP_EFFECTIVE, &value);
    return value == CAP_SET;
}

static bool capability_is_needed(cap_value_t capability) {
    switch (capability) {
    /* tacho.service gives the reason for each of these. */
    case CAP_PERFMON:
    case CAP_BPF:
    case CAP_IPC_LOCK:
    case CAP_SYSLOG:
    case CAP_SYS_PTRACE:
    case CAP_DAC_READ_SEARCH:
    case CAP_CHECKPOINT_RESTORE:
        return true;

    /* It also stands in for the three that were split off from it. */
    case CAP_SYS_ADMIN:
        return perf_paranoid_level() > PARANOID_MAINLINE_MAX || !capability_held(CAP_PERFMON) ||
               !capability_held(CAP_BPF) || !capability_held(CAP_CHECKPOINT_RESTORE);

    /* Root may be pointed at a store or socket of another owner, and confines its children. */
    case CAP_CHOWN:
    case CAP_DAC_OVERRIDE:
    case CAP_FOWNER:
    case CAP_KILL:
    case CAP_SETGID:
    case CAP_SETPCAP:
    case CAP_SETUID:
    case CAP_SYS_RESOURCE:
        return geteuid() == 0;
    default:
        return false;
    }
}

int capabilities_drop_unneeded(Error *error) {
    _cleanup_(cap_freep) cap_t kept = must_allocate(cap_init());
    bool may_bound = capability_held(CAP_SETPCAP);

    /* The last chance to mount tracefs. */
    tracepoint_check(nullptr);

    for (cap_value_t capability = 0; capability < cap_max_bits(); capability++) {
        if (capability_is_needed(capability) && capability_held(capability)) {
            cap_set_flag(kept, CAP_PERMITTED, 1, &capability, CAP_SET);
            cap_set_flag(kept, CAP_EFFECTIVE, 1, &capability, CAP_SET);
        } else if (may_bound && cap_drop_bound(capability) < 0) {
            return error_set_errno(error, "cannot narrow the capability bounding set: %m");
        }
    }

    /* With none left inheritable, the kernel empties the ambient set too. */
    if (cap_set_proc(kept) < 0)
        return error_set_errno(error, "cannot drop capabilities: %m; allow capset in the sandbox");
    return 0;
}
