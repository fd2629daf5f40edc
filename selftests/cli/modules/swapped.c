// SPDX-License-Identifier: GPL-2.0
/*
 * Two versions of a module, with one layout and the same branches. Each calls its function 1,000
 * times as it loads, and as often when its parameter is read. Through a pointer, for an ITS thunk.
 */
#include <linux/module.h>

#if VERSION == 1
#define WORK version_one
#define BODY ".rept 8; nop; .endr"
#else
#define WORK version_two
#define BODY ".byte 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0" /* one NOP of eight bytes */
#endif

static bool fail;
module_param(fail, bool, 0);

static noinline void WORK(void)
{
	asm volatile(BODY);
}

static void (*work)(void) = WORK;

/* Only a call in the lower half of a cache line gets a thunk, so there are calls all along one. */
static __always_inline void repeat(void)
{
	for (int i = 0; i < 125; i++) {
#pragma GCC unroll 8
		for (int j = 0; j < 8; j++)
			READ_ONCE(work)();
	}
}

static int run(char *buffer, const struct kernel_param *param)
{
	repeat();
	return 0;
}

static const struct kernel_param_ops run_ops = { .get = run };
module_param_cb(run, &run_ops, NULL, 0400);

static int __init swapped_init(void)
{
	repeat();
	return fail ? -EIO : 0;
}
module_init(swapped_init);

static void __exit swapped_exit(void)
{
}
module_exit(swapped_exit);

MODULE_DESCRIPTION("Code for the tests of ptmod to trace");
MODULE_LICENSE("GPL");
