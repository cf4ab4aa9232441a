#pragma once

/* What this host and this process's privileges allow, found out by trying where that is cheap. */

#include "common/error.h"

/* Returns a negative errno if the thing is missing. Either way `finding` gets a line for people,
 * which for a failure holds the fix. */
typedef int (*CheckFunction)(Error *finding);

typedef struct Check {
    const char *name;
    const char *without; /* what is lost if it fails */
    bool essential;
    CheckFunction run;
} Check;

/* Ended by one without a name. */
extern const Check host_checks[];
