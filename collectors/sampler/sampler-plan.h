#pragma once

/* Turns what was asked for into events that this host, with these privileges, can sample. */

#include "collectors/pmu/event.h"
#include "common/perfdata/header.h"
#include "config/sampling.h"

typedef struct SamplerPlan {
    EventList events; /* at the rate that was asked for */
    bool copies_stacks;
    char **fallbacks; /* a line for each thing that is not as was asked, and why */
} SamplerPlan;

int sampler_plan_make(const Sampling *sampling, SamplerPlan *ret, Error *error);
void sampler_plan_done(SamplerPlan *plan);

/* The events as the kernel gets them, at `factor` times the rate. */
void sampler_plan_scale(const SamplerPlan *plan, double factor, EventList *ret);

/* What a busy CPU is expected to write in a second, and a ring to hold that if it may. */
double sampler_plan_byte_rate(const SamplerPlan *plan, double factor);
size_t sampler_plan_ring_size(const SamplerPlan *plan, double factor, unsigned n_cpus);

/* Adds the events to a header, describing what is stored and not what the kernel was asked. An
 * event's id is its index plus one. */
int sampler_plan_describe(const SamplerPlan *plan, PerfHeader *header, Error *error);

/* Whether this process may sample the whole host. */
bool sampler_may_sample_host(void);
