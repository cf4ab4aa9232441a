/* Usage: rings CPUS
 * Merges the samples of that many made-up CPUs, a tenth of a second of 49 Hz at a drain, as the
 * shipped default does. Prints the nanoseconds that a sample takes. */

#include <err.h>
#include <stdio.h>

#include "common/clock.h"
#include "tests/unit/fake-ring.h"

#define SAMPLES 4000000
#define SAMPLES_PER_DRAIN 5
#define SAMPLE_WORDS 32
#define TIME_WORD 4

/* For samples, for task records, and for the BPF unwinder's messages. */
#define RINGS_PER_CPU 3

static void count(void *userdata, const struct perf_event_header *record) {
    ++*(uint64_t *)userdata;
}

int main(int argc, char **argv) {
    size_t n_cpus = argc == 2 ? strtoul(argv[1], nullptr, 10) : 0;
    uint64_t words[SAMPLE_WORDS] = {}, n_samples = 0, spent = 0, time = 0;
    Merge *merge;

    if (n_cpus == 0 || merge_new(&merge) < 0)
        errx(2, "usage: rings CPUS");

    FakeRing *rings = NEW(FakeRing, RINGS_PER_CPU * n_cpus);
    for (size_t i = 0; i < RINGS_PER_CPU * n_cpus; i++) {
        fake_ring_init(&rings[i], 256 * KIB, count, &n_samples);
        rings[i].source.ring.marks_full = i % RINGS_PER_CPU == 1;
        merge_add(merge, &rings[i].source, -1);
    }

    while (n_samples < SAMPLES) {
        for (size_t i = 0; i < SAMPLES_PER_DRAIN * n_cpus; i++) {
            words[TIME_WORD] = ++time;
            fake_ring_write(&rings[i * 37 % n_cpus * RINGS_PER_CPU], PERF_RECORD_SAMPLE, words,
                            SAMPLE_WORDS);
        }

        uint64_t start = clock_now();
        merge_drain(merge, time + 1);
        spent += clock_now() - start;
    }
    printf("%f\n", (double)spent / (double)n_samples);
    _exit(fflush(stdout) != 0);
}
