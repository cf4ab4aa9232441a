#pragma once

#include <sys/capability.h>

#include "common/macro.h"

/* Whether this thread can use the capability now. */
bool capability_held(cap_value_t capability);
