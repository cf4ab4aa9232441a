#include "common/thread.h"

#include <signal.h>

#include "common/macro.h"

int thread_start(pthread_t *ret, const char *name, void *(*run)(void *userdata), void *userdata) {
    _cleanup_(pthread_attr_destroy) pthread_attr_t attributes;
    sigset_t all;

    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);

    int r = pthread_create(ret, &attributes, run, userdata);
    if (r == 0)
        pthread_setname_np(*ret, name);
    return -r;
}
