// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* A program to step through. It dies of a null pointer, after all that changes a stack. */
/* cflags: -O0 -pthread */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int total = 1234;
static int *nowhere;

static int leaf(int value)
{
	int twice = value * 2;

	total += twice;
	return twice + 1;
}

static int descend(int depth)
{
	if (!depth)
		return leaf(7);
	return descend(depth - 1) + 1;
}

static int compare(const void *left, const void *right)
{
	return *(const int *)left - *(const int *)right;
}

static void landed(void)
{
	total++;
}

/* The innermost call jumps to the outermost. */
static void jump_out(int depth, jmp_buf *outermost)
{
	jmp_buf here;

	if (!depth)
		longjmp(*outermost, 1);
	if (!setjmp(here))
		jump_out(depth - 1, outermost ? outermost : &here);
	landed();
}

static void on_signal(int signal)
{
	total += signal;
}

static void after_signal(void)
{
	total++;
}

static void take_signal(void)
{
	signal(SIGUSR1, on_signal);
	raise(SIGUSR1);
	after_signal();
}

static void in_thread(void)
{
	total++;
}

static void *worker(void *unused)
{
	in_thread();
	return unused;
}

static void in_child(void)
{
	_exit(0);
}

static void fail(void)
{
	total++;
	*nowhere = total;
}

static void work(void)
{
	int numbers[] = { 3, 1, 2 };
	pthread_t thread;

	descend(3);
	qsort(numbers, 3, sizeof(*numbers), compare);
	jump_out(3, NULL);
	take_signal();
	pthread_create(&thread, NULL, worker, NULL);
	pthread_join(thread, NULL);
	if (!fork())
		in_child();
	wait(NULL);
	fail();
}

int main(void)
{
	work();
	return 0;
}
