#include "analysis/debuginfod.h"

#include <dlfcn.h>

#include "common/alloc.h"
#include "common/log.h"

struct Debuginfod {
    bool failed;
    void *client;
    void (*end)(void *client);
    int (*find[2])(void *client, const unsigned char *id, int size, char **ret_path);
};

Debuginfod *debuginfod_new(void) {
    const char *urls = getenv("DEBUGINFOD_URLS") ?: "";

    return urls[strspn(urls, " ")] ? NEW(Debuginfod, 1) : nullptr;
}

void debuginfod_free(Debuginfod *debuginfod) {
    if (debuginfod && debuginfod->client)
        debuginfod->end(debuginfod->client);
    free(debuginfod);
}

static bool debuginfod_load(Debuginfod *debuginfod) {
    void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
    if (!library) {
        log_warning("cannot use DEBUGINFOD_URLS: %s; install libdebuginfod1", dlerror());
        return false;
    }

    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    debuginfod->end = dlsym(library, "debuginfod_end");
    debuginfod->find[DEBUGINFOD_DEBUG] = dlsym(library, "debuginfod_find_debuginfo");
    debuginfod->find[DEBUGINFOD_PROGRAM] = dlsym(library, "debuginfod_find_executable");
    debuginfod->client = must_allocate(begin());
    return true;
}

char *debuginfod_fetch(Debuginfod *debuginfod, DebuginfodKind kind, const BuildId *id) {
    char *path = nullptr;

    if (debuginfod && !debuginfod->client && !debuginfod->failed)
        debuginfod->failed = !debuginfod_load(debuginfod);
    if (!debuginfod || debuginfod->failed)
        return nullptr;

    int fd = debuginfod->find[kind](debuginfod->client, id->bytes, id->size, &path);
    if (fd >= 0) {
        close(fd);
        return path;
    }

    /* A server that does not answer would cost its timeout again for every binary. */
    if (fd != -ENOENT) {
        debuginfod->failed = true;
        log_warning("no more names from DEBUGINFOD_URLS: %s", strerror(-fd));
    }
    return nullptr;
}
