// SPDX-License-Identifier: GPL-2.0
/* Code with every kind of change of flow in it. */
#include <err.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bare.h"

#define FILTERED __attribute__((section("filtered"), noinline))
#define DEEPER_THAN_THE_RETURN_STACK 100
#define CARRY_ROUNDS 20
#define PTWRITE_ROUNDS 300

static sigjmp_buf recovery;
static uint64_t ptwrite_sum;

static uint8_t *map(size_t pages, int flags)
{
	void *memory = mmap(NULL, pages * PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
			    MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	return memory;
}

static FILTERED int compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(int));
}

static FILTERED int descend(int depth)
{
	int below = depth ? descend(depth - 1) : getpid();

	asm volatile("" : "+r"(below));
	return below + 1;
}

static void on_trap(int signal)
{
	if (signal != SIGTRAP)
		siglongjmp(recovery, 1);
}

static void take_exceptions(void)
{
	signal(SIGTRAP, on_trap);
	signal(SIGILL, on_trap);
	signal(SIGSEGV, on_trap);
	asm volatile("int3");
	if (!sigsetjmp(recovery, 1))
		asm volatile("ud2");
	if (!sigsetjmp(recovery, 1))
		asm volatile("nop; movb $0, 0; nop");
}

/* A store into its own block makes QEMU start that block again in the middle. */
static void change_own_page(void)
{
	static const uint8_t code[] = {
		0x90, /* nop */
		0xc6, 0x05, 0x01, 0, 0, 0, 0x90, /* movb $nop, 1(%rip) */
		0x90, 0x90, 0xc3, /* nop; nop; ret */
	};

	((void (*)(void))memcpy(map(1, 0), code, sizeof(code)))();
}

void work_mixed(void)
{
	size_t size = 3 * PAGE_BYTES, turns = 5;
	uint8_t *fresh = map(3, 0);
	int numbers[200];

	for (unsigned int i = 0; i < 200; i++)
		numbers[i] = (int)(i * 2654435761U);
	qsort(numbers, 200, sizeof(numbers[0]), compare);
	descend(DEEPER_THAN_THE_RETURN_STACK);
	/* This faults twice on its way, and retires once. */
	asm volatile("rep stosb" : "+D"(fresh), "+c"(size) : "a"(1) : "memory");
	asm volatile("1: loop 1b" : "+c"(turns));
	asm volatile("sub $128, %%rsp; call 1f; 1: add $136, %%rsp" : : : "cc");
	take_exceptions();
	change_own_page();
}

/* The same bytes are two instructions in 32-bit mode and one in 64-bit mode. */
void work_32_bit(void)
{
	static const uint8_t code[] = {
		0xb9, 50,   0, 0, 0, /* mov $50, %ecx */
		0x40, 0x49, /* 1: inc %eax; dec %ecx */
		0x75, 0xfc, /* jnz 1b */
		0xb8, 20,   0, 0, 0, 0xcd, 0x80, /* getpid through int $0x80 */
		0xcb, /* lret */
	};
	static const uint8_t caller[] = {
		0x48, 0x89, 0x67, 0x08, /* mov %rsp, 8(%rdi) */
		0x48, 0x89, 0xf4, /* mov %rsi, %rsp */
		0xff, 0x1f, /* lcall *(%rdi) */
		0x48, 0x8b, 0x67, 0x08, /* mov 8(%rdi), %rsp */
		0xc3, /* ret */
	};
	uint8_t *low = map(4, MAP_32BIT), *target = low + PAGE_BYTES;
	uint32_t *pointer = (uint32_t *)(low + 2 * PAGE_BYTES);

	memcpy(target, code, sizeof(code));
	memcpy(low, caller, sizeof(caller));
	pointer[0] = (uintptr_t)target;
	pointer[1] = 0x23;
	((void (*)(void *, void *))low)(pointer, low + 4 * PAGE_BYTES);
}

static void shift_out_zero(int signal)
{
	(void)signal;
	asm volatile("xor %%eax, %%eax; shl %%rax" : : : "rax", "cc");
}

/* Each JC is taken, as only its TNT bit can show, though a trap comes between it and the SHL. */
void work_carry(void)
{
	signal(SIGTRAP, shift_out_zero);
	for (int i = 0; i < CARRY_ROUNDS; i++)
		asm volatile("mov $-1, %%rax; shl %%rax; int3; jc 1f; 1: int3" : : : "rax", "cc");
}

void work_sleep(void)
{
	for (int i = 0; i < 3; i++)
		usleep(1000);
}

/* PTWRITE must leave the flags alone, whether they were computed before it or not. */
static void write_between_compare_and_use(uint64_t value)
{
	bool below;

	asm volatile("cmp $100, %1; ptwrite %1" : "=@ccb"(below) : "r"(value));
	if (below != (value < 100))
		errx(1, "PTWRITE changed the flags");
}

void work_ptwrite(void)
{
	static uint64_t words[4] = { 11, 22, 33, 0x4444444455555555 };
	const uint64_t *untouched = (void *)map(1, 0);
	uint64_t self;

	for (uint64_t i = 0; i < PTWRITE_ROUNDS; i++) {
		write_between_compare_and_use(i);
		asm volatile("ptwriteq (%0,%1,8)" : : "r"(words), "r"(i % 4) : "memory");
		ptwrite_sum += i + words[i % 4];
	}
	asm volatile("ptwritel %0" : : "m"(words[3]));
	asm volatile("ptwrite %k0" : : "r"(words[3]));
	asm volatile("ptwriteq %0" : : "m"(*untouched));
	asm volatile("ptwriteq %%fs:0; mov %%fs:0, %0" : "=r"(self));
	ptwrite_sum += 2ULL * (uint32_t)words[3] + self;
}

uint64_t work_ptwrite_sum(void)
{
	return ptwrite_sum;
}
