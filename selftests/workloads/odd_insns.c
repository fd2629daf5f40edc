// SPDX-License-Identifier: GPL-2.0
/* Instructions that analyses have got wrong. Tests find the lines by their comments. */
/* cflags: -static */

/* Two conditional branches, with something between them that never runs. */
#define SKIP(text) asm volatile("cmp %%eax, %%eax; je 1f; " text "; 1: jne 2f; nop; 2:" ::: "cc")

/* A string instruction at a static address, so that only the direction can be unknown. */
#define FILL(before)                                                                             \
	asm volatile(before "; mov $filled + 32, %%edi; mov $16, %%ecx; rep stosb; cld" ::"a"(1) \
		     : "rdi", "rcx", "memory", "cc")

char filled[64];

int main(void)
{
	SKIP(".byte 0xd5, 0x10, 0xff, 0xc0"); /* two branches: APX */
	SKIP("xend"); /* two branches: TSX */
	SKIP(".byte 0x06, 0x48, 0xb8"); /* two branches: data */
	FILL("std");
	FILL("std; pushf; cld; popf");
	FILL("nop");
	return 0;
}
