/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Linux's system calls on x86, by number. */
#ifndef PTMOD_SIDEBAND_SYSCALL_TABLE_H
#define PTMOD_SIDEBAND_SYSCALL_TABLE_H

#include <ptmod/waits.h>

#include "util/base.h"

#define MAX_ERRNO 4095

/* Errors that the kernel keeps to itself, or should. */
enum {
	FIRST_RESTART = 512,
	NO_IOCTL = 515,
	LAST_RESTART = 516,
	NOT_SUPPORTED = 524,
};

struct syscall_info {
	const char *name;
	/*
	 * A letter for each argument. Of 32 bits: d a descriptor, i signed, u unsigned, x flags, o a
	 * mode. A whole word: l signed, z unsigned, p an address or anything else.
	 */
	const char *args;
};

/* One that is not known has no name, and six words. */
const struct syscall_info *syscall_info(uint32_t number, bool ia32);

/* Unless a signal's handler gets EINTR for it, the thread makes the call again. */
static inline bool syscall_is_restarted(const struct ptmod_syscall *syscall)
{
	return syscall->result <= -FIRST_RESTART && syscall->result >= -LAST_RESTART &&
	       syscall->result != -NO_IOCTL;
}

#endif
