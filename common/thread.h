#pragma once

#include <pthread.h>

/* The thread takes no signals, which are the event loop's. */
int thread_start(pthread_t *ret, const char *name, void *(*run)(void *userdata), void *userdata);
