/* A binary's code, of which a rule covers the middle. */

#include "collectors/unwind/torn-code.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Cursor file = {.at = data, .left = size}, code = file;
    UnwindRow row = {.kind = ROW_CFA, .flags = cursor_u8(&code), .cfa_register = REGISTER_SP};
    size_t skipped = cursor_u8(&code), length = cursor_u8(&code);

    cursor_take(&code, MIN(skipped, code.left));
    code.left = MIN(length, code.left);
    if (torn_code_find(&row, code, file) > code.left)
        abort();
    return 0;
}
