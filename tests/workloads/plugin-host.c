/* Loads, runs and unloads each plugin in turn: plugin-host MILLISECONDS PLUGIN...
 * Prints where each was loaded. */

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

int main(int argc, char **argv) {
    for (int i = 2; i < argc; i++) {
        void *plugin = dlopen(argv[i], RTLD_LAZY);
        void (*run)(void) = plugin ? dlsym(plugin, "plugin_run") : nullptr;

        if (!run)
            return 1;
        printf("%p\n", (void *)run);
        for (clock_t end = clock() + strtol(argv[1], nullptr, 10) * (CLOCKS_PER_SEC / 1000);
             clock() < end;)
            run();
        dlclose(plugin);
    }
    return 0;
}
