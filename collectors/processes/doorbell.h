#pragma once

/* Tells at once that some task has started, ended or mapped code, so that a quiet host need not be
 * polled. The tracker's rings cannot do this: each of their records would cost an interrupt. These
 * are one page each, and once that is full the kernel wakes nobody until they are cleared. */

#include "collectors/sampler/tap.h"

typedef struct Doorbell Doorbell;

int doorbell_open(const CpuSet *online, Doorbell **ret, Error *error);
void doorbell_free(Doorbell *doorbell);

/* Becomes readable with the first such change after doorbell_clear(). */
int doorbell_fd(const Doorbell *doorbell);
void doorbell_clear(Doorbell *doorbell);
