// SPDX-License-Identifier: GPL-2.0
/*
 * Enough trace for an index, on two threads and a coroutine. rare() is called three times, and each
 * phase ends with a call of mark().
 */
#include <pthread.h>
#include <ucontext.h>

#define FUNCTION static __attribute__((noinline, used))

static ucontext_t outside, inside;
static char stack[1 << 16];
static volatile int sink;

FUNCTION void leaf(int i)
{
	if (i % 3)
		sink++;
}

FUNCTION void rare(int rounds)
{
	while (rounds--)
		leaf(rounds);
}

FUNCTION void mark(void)
{
	sink++;
}

FUNCTION void spin(void)
{
	for (int i = 0; i < 400000; i++)
		leaf(i);
	sink++;
}

FUNCTION void parked(void)
{
	swapcontext(&inside, &outside);
	sink++;
}

FUNCTION void first_phase(void)
{
	spin();
	mark();
	rare(100);
	sink++;
}

FUNCTION void second_phase(void)
{
	spin();
	mark();
	rare(5000);
	sink++;
}

FUNCTION void *helper(void *unused)
{
	spin();
	rare(100);
	return unused;
}

int main(void)
{
	pthread_t thread;

	getcontext(&inside);
	inside.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	inside.uc_link = &outside;
	makecontext(&inside, parked, 0);
	swapcontext(&outside, &inside);
	pthread_create(&thread, NULL, helper, NULL);
	first_phase();
	pthread_join(thread, NULL);
	second_phase();
	swapcontext(&outside, &inside);
	return 0;
}
