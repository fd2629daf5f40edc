// SPDX-License-Identifier: GPL-2.0
/* Touches memory in every way that compiled code does. It is also valid C++. */
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/platform/x86.h>
#include <sys/time.h>
#include <ucontext.h>

#define APART __attribute__((noinline))
#define COUNT 256

struct node {
	struct node *next;
	long payload[40];
};

static __thread long per_thread[8];
static uint32_t numbers[COUNT];
static double reals[COUNT];
static long double wide[4];
static volatile int alarms, size = 37;
static jmp_buf escape;
static ucontext_t contexts[2];

static APART long arrays(void)
{
	uint8_t histogram[64] = { 0 };
	long sum = 0;

	for (int i = 0; i < COUNT; i++) {
		numbers[i] = i * 2654435761U;
		reals[i] = numbers[i >> 1] * 0.5;
	}
	for (int i = COUNT; i--;) {
		histogram[numbers[i] >> 26]++;
		sum += numbers[(int8_t)numbers[i] + 128] + (long)reals[i ^ 5];
		wide[i & 3] += reals[i];
	}
	return sum + histogram[size] + (long)wide[size & 3];
}

static APART long lists(void)
{
	struct node *head = NULL;
	long sum = 0;

	for (int i = 0; i < size; i++) {
		struct node *node = (struct node *)calloc(1, sizeof(*node));

		if (!node)
			abort();
		if (head)
			*node = *head;
		node->payload[i] = i;
		node->next = head;
		head = node;
	}
	for (struct node *next; head; head = next) {
		next = head->next;
		sum += head->payload[sum % 40];
		free(head);
	}
	return sum;
}

static APART long sum_of(int count, ...)
{
	long *copies = (long *)alloca(count * sizeof(long)), sum = 0;
	va_list list;

	va_start(list, count);
	for (int i = 0; i < count; i++)
		copies[i] = va_arg(list, long);
	va_end(list);
	while (count--)
		sum = 3 * sum + copies[count];
	return sum;
}

static APART long choose(unsigned int which, long *cell)
{
	switch (which % 7) {
	case 0:
		return cell[1]++;
	case 1:
		return sum_of(8, 1L, 2L, 3L, 4L, 5L, 6L, 7L, *cell);
	case 2:
		return __atomic_fetch_add(cell, 2, __ATOMIC_SEQ_CST);
	case 3:
		return __sync_val_compare_and_swap(cell, which & 1, 5);
	case 4:
		return per_thread[which & 7] += *cell;
	case 5:
		return __atomic_exchange_n(cell + 2, 1, __ATOMIC_SEQ_CST);
	default:
		__builtin_prefetch(cell + 100);
		return 0;
	}
}

static APART long strings(void)
{
	static char one[128] = "a string of some length", other[128];
	char *from = one, *to = other;
	long count = size, bit = -size;
	unsigned char byte = size;

	__asm__ volatile("rep movsb; movsq; lodsw"
			 : "+S"(from), "+D"(to), "+c"(count)
			 :
			 : "rax", "memory");
	__asm__ volatile("rep\n\tstosl" : "+D"(to), "+c"(count) : "a"(0) : "memory");
	count = 5;
	__asm__ volatile("std\n\trep stosw\n\tcld" : "+D"(to), "+c"(count) : "a"(1) : "memory");
	from = one, to = other, count = 100;
	__asm__ volatile("repe cmpsb" : "+S"(from), "+D"(to), "+c"(count) : : "memory", "cc");
	to = one, count = -1;
	__asm__ volatile("repne scasb" : "+D"(to), "+c"(count) : "a"(0) : "memory", "cc");
	__asm__ volatile("btsq %0, (%1)" : : "r"(bit), "r"(other + 64) : "memory", "cc");
	__asm__ volatile("xlat" : "+a"(byte) : "b"(one) : "memory");
	__asm__ volatile("lea -128(%%rsp), %%rsp\n\tpushq (%0)\n\tpushfq\n\tpopq (%%rsp)\n\t"
			 "popq 8(%0)\n\tlea 128(%%rsp), %%rsp"
			 :
			 : "r"(other)
			 : "memory");
	return count + byte;
}

static APART void gather(void) __asm__("gather");

static void gather(void)
{
	__asm__ volatile("vpxor %%xmm0, %%xmm0, %%xmm0\n\tvpcmpeqd %%xmm1, %%xmm1, %%xmm1\n\t"
			 "vpgatherdd %%xmm1, (%0, %%xmm0, 4), %%xmm2"
			 :
			 : "r"(numbers)
			 : "xmm0", "xmm1", "xmm2", "memory");
}

static APART void descend(int depth)
{
	volatile int local[4] = { depth };

	if (!depth)
		longjmp(escape, 1);
	if (depth > 0)
		descend(depth - 1);
	local[depth & 3] = local[0];
}

static void coroutine(void)
{
	for (int i = 0; i < 3; i++) {
		numbers[i]++;
		swapcontext(&contexts[1], &contexts[0]);
	}
}

static APART void jumps(void)
{
	static char stack[16384];

	if (!setjmp(escape))
		descend(5);
	getcontext(&contexts[1]);
	contexts[1].uc_stack.ss_sp = stack;
	contexts[1].uc_stack.ss_size = sizeof(stack);
	makecontext(&contexts[1], coroutine, 0);
	for (int i = 0; i < 3; i++)
		swapcontext(&contexts[0], &contexts[1]);
#ifdef __cplusplus
	try {
		throw size + 0;
	} catch (int thrown) {
		numbers[thrown]++;
	}
#endif
}

static int by_value(const void *a, const void *b)
{
	return (*(const uint32_t *)a > *(const uint32_t *)b) -
	       (*(const uint32_t *)a < *(const uint32_t *)b);
}

static void on_alarm(int number)
{
	per_thread[0] += number;
	alarms = alarms + 1;
}

/* The loop learns its addresses once, and must keep them through the signals. */
static APART void signals(volatile uint32_t *cells)
{
	const struct itimerval soon = { { 0, 0 }, { 0, 500 } };

	signal(SIGALRM, on_alarm);
	for (int round = 0; round < 4; round++) {
		setitimer(ITIMER_REAL, &soon, NULL);
		for (unsigned int i = 0; alarms == round; i++)
			cells[i % COUNT] = i;
	}
}

static void *work(void *result)
{
	long cells[3] = { 0 }, sum = lists();

	for (unsigned int i = 0; i < 100; i++)
		sum += choose(i, cells);
	*(long *)result = sum;
	return NULL;
}

int main(void)
{
	long sum = arrays() + strings(), results[2];
	pthread_t thread;

	qsort(numbers, COUNT, sizeof(numbers[0]), by_value);
	if (CPU_FEATURE_ACTIVE(AVX2))
		gather();
	jumps();
	signals(numbers);
	if (pthread_create(&thread, NULL, work, &results[0]))
		return 1;
	work(&results[1]);
	pthread_join(thread, NULL);
	printf("%ld %ld %ld\n", sum, results[0], results[1]);
	return 0;
}
