/* Built twice, as libraries of one layout whose functions differ only in name. */

#include "acts.h"

DEFINE_BURN(BURN)

void (*const entry)(int ms) = BURN;
