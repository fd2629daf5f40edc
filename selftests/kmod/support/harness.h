/* SPDX-License-Identifier: GPL-2.0 */
#ifndef KMOD_HARNESS_H
#define KMOD_HARNESS_H

#include <kselftest_harness.h>

#include "support.h"

/* The emulated CPU is slow, and slower under a kernel with KASAN. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 1800

/* Each case has a process of its own. */
#define NEED(condition, why)                         \
	do {                                         \
		if (!(condition))                    \
			SKIP(_exit(KSFT_SKIP), why); \
	} while (0)

__attribute__((constructor)) static void need_the_driver(void)
{
	if (access(PTMOD_CONTROL_PATH, R_OK | W_OK))
		ksft_exit_skip("needs root, and ptmod.ko to be loaded\n");
}

#endif
