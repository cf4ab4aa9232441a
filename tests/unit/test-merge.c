#include "tests/unit/fake-ring.h"
#include "tests/unit/unit.h"

#define STACK_SIZE 2048
#define CGROUP 77

typedef struct Seen {
    Merge *merge;
    uint64_t n, last_time, full_at, stack_bytes;
    unsigned spill_every;
} Seen;

static void see(void *userdata, const struct perf_event_header *record) {
    const uint64_t *words = (const uint64_t *)record;
    size_t n_words = record->size / sizeof(uint64_t);
    Seen *seen = userdata;

    if (record->type == RECORD_RING_FULL) {
        seen->full_at = words[n_words - 3];
        return;
    }
    if (seen->spill_every > 0 && seen->n % seen->spill_every == 0)
        merge_spill(seen->merge);

    uint64_t time = words[record->type == PERF_RECORD_SAMPLE ? 4 : n_words - 3];
    assert_true(time >= seen->last_time);
    seen->last_time = time;
    seen->n++;

    if (record->type == PERF_RECORD_SAMPLE) {
        uint64_t room = words[5], filled = words[n_words - 2];

        assert_int_equal(n_words, 6 + room / sizeof(uint64_t) + 2);
        assert_int_equal(words[n_words - 1], CGROUP);
        assert_true(filled <= room);
        for (size_t i = 0; i < filled / sizeof(uint64_t); i++)
            assert_int_equal(words[6 + i], time + i);
        seen->stack_bytes += filled;
    }
}

static void add_ring(FakeRing *ring, Seen *seen, size_t size, bool tasks) {
    fake_ring_init(ring, size, see, seen);
    ring->source.ring.marks_full = tasks;
    ring->source.ring.stack_size = tasks ? 0 : STACK_SIZE;
    assert_int_equal(merge_add(seen->merge, &ring->source, -1), 0);
}

static bool fake_sample(FakeRing *ring, uint64_t time, size_t filled) {
    uint64_t words[6 + STACK_SIZE / sizeof(uint64_t) + 2] = {[4] = time, [5] = STACK_SIZE};

    for (size_t i = 0; i < filled / sizeof(uint64_t); i++)
        words[6 + i] = time + i;
    words[ELEMENTSOF(words) - 2] = filled;
    words[ELEMENTSOF(words) - 1] = CGROUP;
    return fake_ring_write(ring, PERF_RECORD_SAMPLE, words, ELEMENTSOF(words));
}

static bool fake_task(FakeRing *ring, uint64_t time) {
    uint64_t words[7] = {[4] = time};

    return fake_ring_write(ring, PERF_RECORD_COMM, words, ELEMENTSOF(words));
}

static void test_256_cpus_come_out_whole_and_in_order(void **state) {
    _cleanup_(merge_freep) Merge *merge = nullptr;
    static FakeRing rings[2 * 256];
    uint64_t seed = 1, time = 1, n = 0, stack_bytes = 0;

    assert_int_equal(merge_new(&merge), 0);
    Seen seen = {.merge = merge, .spill_every = 1500};
    for (size_t i = 0; i < ELEMENTSOF(rings); i++)
        add_ring(&rings[i], &seen, 16 * KIB, i % 2);

    for (int round = 0; round < 40; round++) {
        for (int i = 0; i < 1000; i++, time++) {
            size_t index = random_next(&seed) % ELEMENTSOF(rings);
            size_t filled = index % 2 ? 0 : random_next(&seed) % (STACK_SIZE + 1);

            if (index % 2 ? fake_task(&rings[index], time)
                          : fake_sample(&rings[index], time, filled)) {
                n++;
                stack_bytes += filled;
            }
        }
        merge_drain(merge, time - 100);
        assert_true(seen.last_time < time - 100);
    }
    merge_drain(merge, time);

    assert_true(n > 39000);
    assert_int_equal(seen.n, n);
    assert_int_equal(seen.stack_bytes, stack_bytes);
    assert_int_equal(seen.full_at, 0);
    for (size_t i = 0; i < ELEMENTSOF(rings); i++)
        fake_ring_done(&rings[i]);
}

static void test_overflow_is_marked_where_it_starts(void **state) {
    _cleanup_(merge_freep) Merge *merge = nullptr;
    uint64_t time = 1;
    FakeRing ring;

    assert_int_equal(merge_new(&merge), 0);
    Seen seen = {.merge = merge};
    add_ring(&ring, &seen, 16 * KIB, true);

    while (fake_task(&ring, time))
        time++;
    merge_drain(merge, time + 1000);
    assert_int_equal(seen.full_at, time - 1);
    fake_ring_done(&ring);
}

static void test_losses_that_wait_in_queue_or_ring_are_seen(void **state) {
    _cleanup_(merge_freep) Merge *merge = nullptr;
    FakeRing ring;

    assert_int_equal(merge_new(&merge), 0);
    Seen seen = {.merge = merge};
    add_ring(&ring, &seen, 16 * KIB, false);

    fake_ring_write(&ring, PERF_RECORD_LOST, (uint64_t[7]){[2] = 30, [4] = 1}, 7);
    fake_sample(&ring, 2, 0);
    ring_spill(&ring.source.ring, SIZE_MAX);
    fake_sample(&ring, 3, 0);
    fake_ring_write(&ring, PERF_RECORD_LOST, (uint64_t[7]){[2] = 4, [4] = 4}, 7);
    ring_refresh(&ring.source.ring);

    assert_int_equal(ring_pending_losses(&ring.source.ring), 34);
    merge_drain(merge, 2);
    assert_int_equal(ring_pending_losses(&ring.source.ring), 4);
    fake_ring_done(&ring);
}

static void test_pressure_sheds_stacks_then_samples_but_not_tasks(void **state) {
    _cleanup_(merge_freep) Merge *merge = nullptr;
    FakeRing samples, tasks;
    uint64_t n = 0;

    assert_int_equal(merge_new(&merge), 0);
    Seen seen = {.merge = merge};
    add_ring(&samples, &seen, 64 * KIB, false);
    add_ring(&tasks, &seen, 16 * KIB, true);

    while (fake_sample(&samples, n + 1, STACK_SIZE)) {
        merge_spill(merge);
        n++;
    }
    assert_in_range(samples.source.n_shed_stacks, 1, n - 1);
    assert_in_range(ring_queued(&samples.source.ring), 16 * MIB, 32 * MIB);

    for (int i = 0; i < 1000; i++) {
        assert_true(fake_task(&tasks, ++n));
        merge_spill(merge);
    }
    merge_drain(merge, n + 1);
    assert_int_equal(seen.n, n);
    fake_ring_done(&samples);
    fake_ring_done(&tasks);
}

static void test_only_what_is_still_there_counts_as_filling(void **state) {
    _cleanup_(merge_freep) Merge *merge = nullptr;
    FakeRing ring;
    uint64_t n = 0;

    assert_int_equal(merge_new(&merge), 0);
    Seen seen = {.merge = merge};
    add_ring(&ring, &seen, 64 * KIB, false);

    for (int i = 0; i < 100; i++) {
        assert_true(fake_sample(&ring, ++n, 0));
        assert_false(merge_is_filling(merge));
        merge_drain(merge, n + 1);
    }
    for (int i = 0; i < 4; i++)
        assert_true(fake_sample(&ring, ++n, 0));
    assert_true(merge_is_filling(merge));

    merge_spill(merge);
    assert_true(merge_is_filling(merge));
    merge_drain(merge, n + 1);
    assert_false(merge_is_filling(merge));
    fake_ring_done(&ring);
}

static void test_a_ksymbol_that_overstates_its_size_holds_nothing_up(void **state) {
    uint64_t words[] = {[5] = 7, [8] = UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX};
    _cleanup_(merge_freep) Merge *merge = nullptr;
    FakeRing ring;

    assert_int_equal(merge_new(&merge), 0);
    Seen seen = {.merge = merge};
    add_ring(&ring, &seen, 16 * KIB, true);
    memcpy(&words[3], "bpf", 4);
    assert_true(fake_ring_write(&ring, PERF_RECORD_KSYMBOL, words, ELEMENTSOF(words)));
    assert_true(fake_task(&ring, 8));

    merge_drain(merge, 8);
    assert_int_equal(seen.last_time, 7);
    merge_drain(merge, 9);
    assert_int_equal(seen.n, 2);
    fake_ring_done(&ring);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_what_is_still_there_counts_as_filling),
        cmocka_unit_test(test_a_ksymbol_that_overstates_its_size_holds_nothing_up),
        cmocka_unit_test(test_256_cpus_come_out_whole_and_in_order),
        cmocka_unit_test(test_overflow_is_marked_where_it_starts),
        cmocka_unit_test(test_losses_that_wait_in_queue_or_ring_are_seen),
        cmocka_unit_test(test_pressure_sheds_stacks_then_samples_but_not_tasks),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
