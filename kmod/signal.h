/* SPDX-License-Identifier: GPL-2.0 */
/* What a trace makes of a signal's delivery. */
#ifndef PTMOD_SIGNAL_H
#define PTMOD_SIGNAL_H

#include <linux/signal_types.h>

struct ptmod_trace;

void ptmod_signal_deliver(struct ptmod_trace *trace, int signal, const struct kernel_siginfo *info,
			  const struct k_sigaction *action);

#endif
