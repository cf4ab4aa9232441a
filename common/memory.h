#pragma once

#include <stdint.h>

uint64_t memory_resident(void);

/* Gives back the heap that is free, and unmaps the code and constants that have been touched so
 * far, most of them only once. What is needed again comes back from the page cache. */
void memory_shed(void);
