/* SPDX-License-Identifier: GPL-2.0 */
/* What a reader of the kernel's memory finds of the black box, and stopping it for good. */
#ifndef PTMOD_BLACKBOX_FREEZE_H
#define PTMOD_BLACKBOX_FREEZE_H

#include "uapi/blackbox.h"

struct ptmod_trace;

extern struct ptmod_blackbox ptmod_blackbox;

int ptmod_blackbox_publish(struct ptmod_trace *trace);
void ptmod_blackbox_withdraw(void);
void ptmod_blackbox_describe_pause(struct ptmod_trace *trace);
void ptmod_blackbox_freeze(enum ptmod_blackbox_state state);
void ptmod_blackbox_blame(unsigned long ip);
void ptmod_blackbox_forget(void);

#endif
