/* Usage: map-calls SECONDS. Does nothing but update a BPF map, for that much CPU time. */

#include <bpf/bpf.h>
#include <stdlib.h>
#include <time.h>

#define ENTRIES 4096

int main(int argc, char **argv) {
    int fd = bpf_map_create(BPF_MAP_TYPE_HASH, nullptr, sizeof(int), sizeof(int), ENTRIES, nullptr);

    if (argc != 2 || fd < 0)
        return EXIT_FAILURE;
    for (clock_t end = strtol(argv[1], nullptr, 10) * CLOCKS_PER_SEC; clock() < end;)
        for (int key = 0; key < ENTRIES; key++)
            if (bpf_map_update_elem(fd, &key, &key, BPF_ANY) < 0)
                return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
