#include "common/perfdata/build-id.h"

#include <stdio.h>

const char *build_id_format(const BuildId *id, char buffer[static 2 * BUILD_ID_MAX + 1]) {
    buffer[0] = '\0';
    for (size_t i = 0; i < id->size; i++)
        snprintf(buffer + 2 * i, 3, "%02x", id->bytes[i]);
    return buffer;
}
