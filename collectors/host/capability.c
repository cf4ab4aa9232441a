#include "collectors/host/capability.h"

#include "common/alloc.h"

DEFINE_CLEANUP(cap_t, cap_free)

bool capability_held(cap_value_t capability) {
    _cleanup_(cap_freep) cap_t held = must_allocate(cap_get_proc());
    cap_flag_value_t value = CAP_CLEAR;

    cap_get_flag(held, capability, CAP_EFFECTIVE, &value);
    return value == CAP_SET;
}
