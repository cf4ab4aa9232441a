#include <stdio.h>

#include "analysis/interner.h"
#include "analysis/space.h"
#include "tests/unit/unit.h"

#define ADDRESSES 64

/* What each address holds, the slow way. */
typedef struct Model {
    void *objects[ADDRESSES];
    uint64_t offsets[ADDRESSES];
} Model;

static void assert_space_is(const Space *space, const Model *model) {
    for (uint64_t address = 0; address < ADDRESSES; address++) {
        const Span *span = space_find(space, address);

        assert_ptr_equal(span ? span->object : nullptr, model->objects[address]);
        assert_int_equal(space_overlaps(space, address, address + 1), span != nullptr);
        if (span)
            assert_int_equal(address - span->start + span->offset, model->offsets[address]);
    }
}

static void test_space_follows_a_model(void **state) {
    static char objects[3];
    Space *spaces[2] = {};
    Model models[2] = {};
    uint32_t versions = 0;
    uint64_t seed = 1;

    for (int step = 0; step < 3000; step++) {
        size_t side = random_next(&seed) % 2, choice = random_next(&seed) % 4;
        Span span = {random_next(&seed) % ADDRESSES, .offset = random_next(&seed) % 1000,
                     .object = choice < 3 ? &objects[choice] : nullptr};
        uint64_t size = random_next(&seed) % 12;
        uint32_t version = spaces[side] ? spaces[side]->version : 0;
        bool replaced = false;

        span.end = MIN(span.start + size, ADDRESSES);
        space_map(&spaces[side], span, &versions);
        for (uint64_t address = span.start; address < span.end; address++) {
            replaced |= TAKE_VALUE(models[side].objects[address], span.object) != nullptr;
            models[side].offsets[address] = address - span.start + span.offset;
        }
        if (replaced)
            assert_int_not_equal(spaces[side]->version, version);
        assert_space_is(spaces[0], &models[0]);
        assert_space_is(spaces[1], &models[1]);

        /* A fork. */
        if (step % 20 == 0) {
            space_unref(TAKE_VALUE(spaces[side], space_ref(spaces[!side])));
            models[side] = models[!side];
        }
    }
    space_unref(spaces[0]);
    space_unref(spaces[1]);
}

static void test_interner_numbers_each_text_once(void **state) {
    _cleanup_(interner_done) Interner interner = {};
    char text[32];

    for (unsigned i = 0; i < 2000; i++) {
        snprintf(text, sizeof(text), "%*u", (int)(i % 1000 % 20), i % 1000);
        assert_int_equal(interner_add_text(&interner, text), i % 1000);
        assert_string_equal(interner_get(&interner, i % 1000), text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_space_follows_a_model),
        cmocka_unit_test(test_interner_numbers_each_text_once),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
