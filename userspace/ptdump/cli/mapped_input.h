/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Files of code are mapped, so one that shrinks raises SIGBUS. That becomes an error. */
#ifndef PTDUMP_MAPPED_INPUT_H
#define PTDUMP_MAPPED_INPUT_H

void mapped_input_catch_faults(void);

#endif
