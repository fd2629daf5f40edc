/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What signals do to "ptdump record". */
#ifndef PTDUMP_RECORD_SIGNALS_H
#define PTDUMP_RECORD_SIGNALS_H

#include <ptmod/capture.h>

/* Call it once the command has been forked, which then keeps the dispositions that we were given. */
void signals_take(struct ptmod_capture *capture);

/* Before the capture is closed. */
void signals_release(void);

/* The signal that asked for the end, or 0. */
int signals_interruption(void);

/* Dies of signal @number. */
void signals_die(int number);

#endif
