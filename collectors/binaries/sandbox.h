#pragma once

/* Leaves this process, for good, with nothing but its memory and the socket that is its standard
 * input, and makes it die with its parent. */
int sandbox_enter(void);
