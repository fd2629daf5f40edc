/* SPDX-License-Identifier: GPL-2.0 */
#ifndef KMOD_HARNESS_H
#define KMOD_HARNESS_H

#include <kselftest_harness.h>

#include "support.h"

/* The emulated CPU is slow, and slower under a kernel with KASAN. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 180

#define NEED(condition, why)               \
	do {                               \
		if (!(condition))          \
			SKIP(return, why); \
	} while (0)

#define KMOD_TEST_MAIN                                                             \
	int main(int argc, char **argv)                                            \
	{                                                                          \
		if (access(PTMOD_CONTROL_PATH, R_OK | W_OK))                       \
			ksft_exit_skip("needs root, and ptmod.ko to be loaded\n"); \
		return test_harness_run(argc, argv);                               \
	}

#endif
