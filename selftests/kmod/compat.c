// SPDX-License-Identifier: GPL-2.0
/*
 * A 32-bit program that traces itself, and exits with the number of the step that failed.
 * It has no C library, so that it builds where there is none for 32 bits.
 */
#include <asm/unistd.h>

#include "uapi/ptmod.h"

_Noreturn void start(void) __asm__("_start");

static long call(long number, long a, long b, long c)
{
	__asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(c) : "memory");
	return number;
}

static int trace_self(void)
{
	static struct ptmod_config config = { .size = sizeof(config), .flags = PTMOD_F_USER };
	static struct ptmod_status status = { .size = sizeof(status) };
	long fd = call(__NR_open, (long)PTMOD_CONTROL_PATH, 0, 0);

	if (call(__NR_ioctl, fd, PTMOD_IOC_CONFIGURE, (long)&config))
		return config.refusal.reason == PTMOD_REASON_BUSY_TASK ? 0 : 1;
	if (call(__NR_ioctl, fd, PTMOD_IOC_START, 0) || call(__NR_ioctl, fd, PTMOD_IOC_STOP, 0))
		return 2;
	if (call(__NR_ioctl, fd, PTMOD_IOC_GET_STATUS, (long)&status))
		return 3;
	return status.bytes && status.nr_tasks == 1 ? 0 : 4;
}

void start(void)
{
	for (;;)
		call(__NR_exit, trace_self(), 0, 0);
}
