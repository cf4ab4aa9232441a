#pragma once

#include <sys/capability.h>

#include "common/error.h"

/* Whether this thread can use the capability now. */
bool capability_held(cap_value_t capability);

/* Gives up for good all that recording does not need on this host, and passes none on to children.
 * Call it before any thread starts: each has capabilities of its own. */
int capabilities_drop_unneeded(Error *error);
