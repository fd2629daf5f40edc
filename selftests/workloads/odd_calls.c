// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Calls that only look irregular, or that only the later returns explain. With an argument, it
 * recurses that deep instead; with a second one, the last of those calls sleeps. With "-", it waits for
 * a byte of input, so that a trace can begin in the middle of its stack.
 */
/* cflags: -U_FORTIFY_SOURCE -fcf-protection=none */
#include <setjmp.h>
#include <stdlib.h>
#include <unistd.h>

#define FUNCTION static __attribute__((noinline, used))
#define NO_TAIL() __asm__ volatile("" ::: "memory")

static volatile int count, sleeps;

/* Names that C libraries and kernels give to special functions. */
#define ORDINARY(name)                         \
	FUNCTION void name(void (*next)(void)) \
	{                                      \
		count += __LINE__;             \
		next();                        \
	}

ORDINARY(switch_to)
ORDINARY(longjmp_later)
ORDINARY(setcontext)

FUNCTION void start(void)
{
	count++;
}

static void (*volatile pointer)(void) = start;

FUNCTION void names(void)
{
	switch_to(pointer);
	longjmp_later(pointer);
	setcontext(pointer);
	NO_TAIL();
}

void pushes(void);
void labels(void);
__asm__(".text; .type pushes, @function; pushes:"
	"lea 1f(%rip), %rax; push %rax; jmp start; 1:"
	"lea 2f(%rip), %rax; push %rax; jmp *pointer(%rip); ud2; 2:"
	"call pops; ret; .size pushes, . - pushes;"
	".type pops, @function; pops: pop %rax; jmp *%rax; .size pops, . - pops;"
	".type labels, @function; labels: mov $3, %ecx; again: dec %ecx; jz done; jmp again;"
	"done: ret");

/* They wait for a byte, and leave as HotSpot's stubs or its interpreter do. */
void pops_late(void);
void pops_and_loads(void);
#define READ_BYTE "xor %eax, %eax; xor %edi, %edi; lea -8(%rsp), %rsi; mov $1, %edx; syscall;"
__asm__(".text; .type pops_late, @function; pops_late:" READ_BYTE
	"pop %rax; jmp *%rax; .size pops_late, . - pops_late;"
	".type pops_and_loads, @function; pops_and_loads: call pops_late;"
	"lea 8(%rsp), %rcx; pop %r11; mov %rcx, %rsp; jmp *%r11;"
	".size pops_and_loads, . - pops_and_loads");

FUNCTION void waits(void)
{
	pops_and_loads();
	start();
	NO_TAIL();
}

FUNCTION void grows(int size)
{
	for (int i = 0; i < 2; i++) {
		volatile char array[size + i];

		array[0] = 1;
		count += array[0];
		pointer();
	}
}

static jmp_buf levels[5];

/* Each level calls setjmp at the same place, and the jump is to that of level 2. */
FUNCTION void nest(int level)
{
	if (_setjmp(levels[level]))
		start();
	else if (level == 4)
		_longjmp(levels[2], 1);
	else
		nest(level + 1);
	NO_TAIL();
}

FUNCTION void descend(long depth)
{
	if (depth > 1)
		descend(depth - 1);
	else if (sleeps)
		usleep(200000);
	NO_TAIL();
}

int main(int argc, char **argv)
{
	sleeps = argc > 2;
	if (argc > 1 && *argv[1] == '-') {
		waits();
		return 0;
	}
	if (argc > 1) {
		descend(strtol(argv[1], NULL, 10));
		return 0;
	}
	names();
	pushes();
	labels();
	grows(count);
	nest(0);
	return 0;
}
