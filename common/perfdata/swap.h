#pragma once

/* Turns what a host of the other byte order wrote into this host's order, in place. */

#include "common/perfdata/format.h"

void swap_attr(struct perf_event_attr *attr);

/* The body of an aligned record of the kernel's, whose header is in order already. */
void swap_record(struct perf_event_header *record, const struct perf_event_attr *attr);
