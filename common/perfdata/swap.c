#include "common/perfdata/swap.h"

#include <byteswap.h>

/* Compilers fill a word with bit fields from opposite ends on the two kinds of host. `widths` are
 * those of the first fields; the others have one bit each. */
static uint64_t swap_bit_fields(uint64_t word, const uint8_t *widths, size_t n_widths) {
    uint64_t from = bswap_64(word), to = 0;

    for (unsigned i = 0, low = 0, width; low < 64; i++, low += width) {
        width = i < n_widths ? widths[i] : 1;

        uint64_t mask = (UINT64_C(1) << width) - 1;
        unsigned high = 64 - low - width;
        to |= HOST_IS_BIG_ENDIAN ? (from >> low & mask) << high : (from >> high & mask) << low;
    }
    return to;
}

/* The bytes still to be swapped. A record too short for its layout is left to the decoder. */
typedef struct Fields {
    uint8_t *at;
    size_t left;
} Fields;

static void fields_skip(Fields *fields, uint64_t size) {
    size = MIN(size, fields->left);
    fields->at += size;
    fields->left -= size;
}

/* Swaps one integer and returns it. */
static uint64_t fields_swap(Fields *fields, size_t size) {
    uint8_t *at = fields->at;
    bool fits = size <= fields->left;
    uint64_t value = 0;

    fields_skip(fields, size);
    if (!fits)
        return 0;

    for (size_t i = 0; i < size / 2; i++)
        at[i] = TAKE_VALUE(at[size - 1 - i], at[i]);
    memcpy((uint8_t *)&value + (HOST_IS_BIG_ENDIAN ? sizeof(value) - size : 0), at, size);
    return value;
}

/* A layout has a digit for each integer, its size, and a dot for each byte to leave alone. */
static void fields_swap_layout(Fields *fields, const char *layout) {
    for (; *layout; layout++)
        if (*layout == '.')
            fields_skip(fields, 1);
        else
            fields_swap(fields, *layout - '0');
}

static void fields_swap_words(Fields *fields, uint64_t n) {
    for (; n > 0 && fields->left > 0; n--)
        fields_swap(fields, 8);
}

static void fields_swap_bits(Fields *fields, const uint8_t *widths, size_t n_widths) {
    uint64_t word;

    if (fields->left >= sizeof(word)) {
        memcpy(&word, fields->at, sizeof(word));
        word = swap_bit_fields(word, widths, n_widths);
        memcpy(fields->at, &word, sizeof(word));
    }
    fields_skip(fields, sizeof(word));
}

void swap_attr(struct perf_event_attr *attr) {
    static const uint8_t up_to_precise_ip[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2};
    Fields fields = {(uint8_t *)attr, STORED_ATTR_SIZE};

    fields_swap_layout(&fields, "448888");
    fields_swap_bits(&fields, up_to_precise_ip, ELEMENTSOF(up_to_precise_ip));
    fields_swap_layout(&fields, "448888448422448");
}

typedef struct FixedField {
    uint64_t bit;
    const char *layout;
} FixedField;

static void swap_fixed(Fields *fields, uint64_t sample_type, const FixedField *field) {
    for (; field->bit; field++)
        if (sample_type & field->bit)
            fields_swap_layout(fields, field->layout);
}

static void swap_read_values(Fields *fields, uint64_t format) {
    uint64_t n = format & PERF_FORMAT_GROUP ? (uint16_t)fields_swap(fields, 8) : 1;

    fields_swap_words(fields, __builtin_popcountll(format & (PERF_FORMAT_TOTAL_TIME_ENABLED |
                                                             PERF_FORMAT_TOTAL_TIME_RUNNING)));
    fields_swap_words(fields,
                      n * (1 + __builtin_popcountll(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST))));
}

static void swap_branches(Fields *fields, uint64_t branch_sample_type) {
    static const uint8_t flag_widths[] = {1, 1, 1, 1, 16, 4, 2, 4, 3};
    uint64_t n = fields_swap(fields, 8);

    if (branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX)
        fields_swap(fields, 8);
    for (; n > 0 && fields->left > 0; n--) {
        fields_swap_words(fields, 2);
        fields_swap_bits(fields, flag_widths, ELEMENTSOF(flag_widths));
    }
}

static void swap_sample(Fields *fields, const struct perf_event_attr *attr) {
    static const FixedField head[] = {
        {PERF_SAMPLE_IDENTIFIER, "8"}, {PERF_SAMPLE_IP, "8"},
        {PERF_SAMPLE_TID, "44"},       {PERF_SAMPLE_TIME, "8"},
        {PERF_SAMPLE_ADDR, "8"},       {PERF_SAMPLE_ID, "8"},
        {PERF_SAMPLE_STREAM_ID, "8"},  {PERF_SAMPLE_CPU, "44"},
        {PERF_SAMPLE_PERIOD, "8"},     {},
    };
    uint64_t type = attr->sample_type;

    swap_fixed(fields, type, head);
    if (type & PERF_SAMPLE_READ)
        swap_read_values(fields, attr->read_format);
    if (type & PERF_SAMPLE_CALLCHAIN)
        fields_swap_words(fields, fields_swap(fields, 8));
    if (type & PERF_SAMPLE_RAW)
        fields_skip(fields, fields_swap(fields, 4));
    if (type & PERF_SAMPLE_BRANCH_STACK)
        swap_branches(fields, attr->branch_sample_type);
    if (type & PERF_SAMPLE_REGS_USER && fields_swap(fields, 8) != PERF_SAMPLE_REGS_ABI_NONE)
        fields_swap_words(fields, __builtin_popcountll(attr->sample_regs_user));
    if (type & PERF_SAMPLE_STACK_USER)
        fields_skip(fields, fields_swap(fields, 8));

    /* All that follows is words, but for a snapshot of a hardware trace, which nothing here uses.
     */
    fields_swap_words(fields, UINT64_MAX);
}

/* What follows these is text, or words where the layout is missing. */
static const char *record_layout(const struct perf_event_header *record) {
    static const char *const layouts[] = {
        [PERF_RECORD_MMAP] = "44888",         [PERF_RECORD_COMM] = "44",
        [PERF_RECORD_EXIT] = "44448",         [PERF_RECORD_FORK] = "44448",
        [PERF_RECORD_MMAP2] = "44888448844",  [PERF_RECORD_ITRACE_START] = "44",
        [PERF_RECORD_SWITCH_CPU_WIDE] = "44", [PERF_RECORD_KSYMBOL] = "8422",
        [PERF_RECORD_BPF_EVENT] = "224",      [PERF_RECORD_CGROUP] = "8",
        [PERF_RECORD_TEXT_POKE] = "822",
    };

    if (record->type == PERF_RECORD_MMAP2 && record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID)
        return "44888........................44";
    return record->type < ELEMENTSOF(layouts) ? layouts[record->type] : nullptr;
}

void swap_record(struct perf_event_header *record, const struct perf_event_attr *attr) {
    static const FixedField trailer[] = {
        {PERF_SAMPLE_TID, "44"},
        {PERF_SAMPLE_TIME, "8"},
        {PERF_SAMPLE_ID, "8"},
        {PERF_SAMPLE_STREAM_ID, "8"},
        {PERF_SAMPLE_CPU, "44"},
        {PERF_SAMPLE_IDENTIFIER, "8"},
        {},
    };
    Fields body = {(uint8_t *)(record + 1), record->size - sizeof(*record)};

    if (record->type == PERF_RECORD_SAMPLE) {
        swap_sample(&body, attr);
        return;
    }

    size_t size = 0;
    for (const FixedField *field = trailer; field->bit; field++)
        size += attr->sample_id_all && attr->sample_type & field->bit ? 8 : 0;
    if (size > body.left)
        return;

    body.left -= size;
    swap_fixed(&(Fields){body.at + body.left, size}, attr->sample_type, trailer);

    const char *layout = record_layout(record);
    if (record->type == PERF_RECORD_READ || record->type == PERF_RECORD_NAMESPACES)
        fields_swap_layout(&body, "44");
    if (layout)
        fields_swap_layout(&body, layout);
    else
        fields_swap_words(&body, UINT64_MAX);
}
