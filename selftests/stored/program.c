// SPDX-License-Identifier: GPL-2.0
/* The program in the stored recordings. It has no library, so they hold no code but this. */
#define SYS_FORK 57
#define SYS_EXIT 60
#define SYS_WAIT4 61

void _start(void);

static inline __attribute__((always_inline)) long call_kernel(long number, long first)
{
	register long fourth asm("r10") = 0;

	asm volatile("syscall"
		     : "+a"(number)
		     : "D"(first), "S"(0), "d"(0), "r"(fourth)
		     : "rcx", "r11", "memory");
	return number;
}

static __attribute__((noinline)) long fibonacci(long n)
{
	return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

#define SYS_MPROTECT 10
#define READ_WRITE 3
#define READ_EXECUTE 5

static unsigned char page[4096] __attribute__((aligned(4096)));

static void protect(long protection)
{
	long number = SYS_MPROTECT;

	asm volatile("syscall"
		     : "+a"(number)
		     : "D"(page), "S"(sizeof(page)), "d"(protection)
		     : "rcx", "r11", "memory");
}

/* Since version 2: code that is in no file, and changes. */
static void make_and_run(unsigned int instructions)
{
	protect(READ_WRITE);
	*(volatile unsigned int *)page = instructions;
	protect(READ_EXECUTE);
	((void (*)(void))page)();
}

void _start(void)
{
	long child;

	make_and_run(0xc3909090); /* nop; nop; nop; ret */
	make_and_run(0xc3001f0f); /* nopl (%rax); ret */
	child = call_kernel(SYS_FORK, 0);
	if (child)
		call_kernel(SYS_WAIT4, child);
	call_kernel(SYS_EXIT, fibonacci(child ? 7 : 4));
}
