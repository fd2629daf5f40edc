// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Names that need care. cli/samples.sh gives hostile() a name that no compiler would take, and
 * verbose() a very long one. The thread's name and that of the source file are as bad.
 */
/* cflags: -O1 -fno-optimize-sibling-calls */
#include <sys/prctl.h>

#define FUNCTION static __attribute__((noinline))

static volatile int sink;

FUNCTION void hostile(void);

/* As Rust and C++ would name them. */
FUNCTION void _ZN4shop4cart5total17h0123456789abcdefE(void)
{
	sink = 1;
}

FUNCTION void _ZN4shop4Cart3addEi(void)
{
	sink = 2;
}

FUNCTION void verbose(void)
{
	sink = 4;
	sink = 5;
}

int main(void)
{
	prctl(PR_SET_NAME, "a;\"<b>\033[1m\n");
	_ZN4shop4cart5total17h0123456789abcdefE();
	_ZN4shop4Cart3addEi();
	verbose();
	hostile();
	return 0;
}

#line 1 "dir/\"<script>,\033[31m.c"
static void hostile(void)
{
	sink = 3;
}
