/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * probe() prints the stack as the C library's unwinder finds it: the functions that are named
 * t_*, outermost first. Tests hold the stack that the trace gives at that call against it.
 */
#ifndef WORKLOADS_TRUTH_H
#define WORKLOADS_TRUTH_H

#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>
#include <string.h>

#if __has_attribute(noipa)
#define FUNCTION __attribute__((noipa))
#else
#define FUNCTION __attribute__((noinline))
#endif

/* Keeps the call before it from becoming a jump. */
#define NO_TAIL() __asm__ volatile("" ::: "memory")

extern char etext[];
void probe(void);

FUNCTION void probe(void)
{
	void *returns[128];
	Dl_info info;

	for (int i = backtrace(returns, 128); i--;) {
		char *call = (char *)returns[i] - 1;

		/* A search of the C library's symbols would be most of the trace. */
		if (call < etext && dladdr(call, &info) && info.dli_sname &&
		    !strncmp(info.dli_sname, "t_", 2))
			printf("%s ", info.dli_sname);
	}
	puts("probe");
}

#endif
