#pragma once

#include "common/buffer.h"

/* Adds the tracepoint formats of one TRACING_DATA body to another of the same host, unless it has
 * them. perf refuses a file that lacks the format of any of its events. */
void tracing_data_merge(Buffer *into, const Buffer *from);
