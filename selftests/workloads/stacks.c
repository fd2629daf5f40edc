// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Every way in which C leaves the plain order of calls and returns. See truth.h. */
/* cflags: -rdynamic -Wl,-z,lazy */
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "truth.h"

#define NR_COROUTINES 3
#define STACK_SIZE 65536

/* dladdr() finds only global functions. */
void t_leaf(void);
void t_tail_2(void);
void t_tail_1(void);
void t_even(int left);
void t_odd(int left);
void t_tail(void);
int t_compare(const void *a, const void *b);
void t_sort(int *numbers);
void t_plt(void);
void t_descend(int level);
void t_longjmp(void);
void t_yield(int next);
void t_first(void);
void t_second(void);
void t_deeper(void);
void t_third(void);
void t_swapcontext(void);
void t_handler(int number);
void t_touch(void);
void t_hang_up(void);
void t_signal(void);
void t_thunk(void);
void t_thunk_tail(void);
void t_inline_thunk(void);
void t_retpoline(void);
void t_forked(void);
void t_midstack(void);

FUNCTION void t_leaf(void)
{
	probe();
	NO_TAIL();
}

void (*volatile pointer)(void) = t_leaf;

FUNCTION void t_tail_2(void)
{
	probe();
	pointer();
}

FUNCTION void t_tail_1(void)
{
	t_tail_2();
}

FUNCTION void t_even(int left)
{
	if (left)
		t_odd(left - 1);
	else
		t_leaf();
}

FUNCTION void t_odd(int left)
{
	t_even(left - 1);
}

FUNCTION void t_tail(void)
{
	t_tail_1();
	probe();
	t_even(60);
	probe();
	NO_TAIL();
}

FUNCTION int t_compare(const void *a, const void *b)
{
	probe();
	return *(const int *)a - *(const int *)b;
}

/* A tail call through the PLT, which binds lazily the first time. */
FUNCTION void t_sort(int *numbers)
{
	qsort(numbers, 2, sizeof(*numbers), t_compare);
}

FUNCTION void t_plt(void)
{
	int numbers[] = { 2, 1 };

	for (int i = 0; i < 2; i++) {
		t_sort(numbers);
		probe();
	}
}

static jmp_buf target;

/* Only one of its frames calls setjmp, and the others look the same from outside. */
FUNCTION void t_descend(int level)
{
	if (level == 3 && setjmp(target)) {
		probe();
		return;
	}
	if (!level)
		longjmp(target, 1);
	t_descend(level - 1);
	probe();
	NO_TAIL();
}

FUNCTION void t_longjmp(void)
{
	t_descend(5);
	probe();
	NO_TAIL();
}

static ucontext_t contexts[NR_COROUTINES + 1];
static int running = NR_COROUTINES;

FUNCTION void t_yield(int next)
{
	int self = running;

	running = next;
	swapcontext(&contexts[self], &contexts[next]);
	probe();
	NO_TAIL();
}

FUNCTION void t_first(void)
{
	t_yield(1);
	t_yield(NR_COROUTINES);
	probe();
	running = NR_COROUTINES;
}

FUNCTION void t_second(void)
{
	t_yield(2);
	t_yield(0);
	abort();
}

FUNCTION void t_deeper(void)
{
	t_yield(1);
	abort();
}

FUNCTION void t_third(void)
{
	probe();
	t_deeper();
	NO_TAIL();
}

/* They are not resumed in the order in which they yielded. */
FUNCTION void t_swapcontext(void)
{
	void (*const entries[])(void) = { t_first, t_second, t_third };
	static char stacks[NR_COROUTINES][STACK_SIZE];

	for (int i = 0; i < NR_COROUTINES; i++) {
		getcontext(&contexts[i]);
		contexts[i].uc_stack = (stack_t){ .ss_sp = stacks[i], .ss_size = STACK_SIZE };
		contexts[i].uc_link = &contexts[NR_COROUTINES];
		makecontext(&contexts[i], entries[i], 0);
	}
	t_yield(0);
	t_yield(0);
	probe();
	NO_TAIL();
}

static sigjmp_buf escape;
static volatile sig_atomic_t rung;
static char *guarded;

FUNCTION void t_handler(int number)
{
	probe();
	if (number == SIGUSR1)
		raise(SIGUSR2);
	if (number == SIGSEGV)
		mprotect(guarded, 1, PROT_WRITE);
	if (number == SIGHUP)
		siglongjmp(escape, 1);
	rung = number == SIGVTALRM;
	t_leaf();
}

FUNCTION void t_touch(void)
{
	NO_TAIL();
	guarded[0] = 1;
}

FUNCTION void t_hang_up(void)
{
	raise(SIGHUP);
	abort();
}

FUNCTION void t_signal(void)
{
	const int numbers[] = { SIGUSR1, SIGUSR2, SIGSEGV, SIGHUP, SIGVTALRM };

	for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++)
		sigaction(numbers[i], &(struct sigaction){ .sa_handler = t_handler }, NULL);
	raise(SIGUSR1);
	probe();
	guarded = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	t_touch();
	probe();
	if (!sigsetjmp(escape, 1))
		t_hang_up();
	probe();
	/* This timer runs only in user mode, so the loop is sure to be interrupted. */
	setitimer(ITIMER_VIRTUAL, &(struct itimerval){ .it_value.tv_usec = 10000 }, NULL);
	while (!rung)
		;
	probe();
	NO_TAIL();
}

#if __has_attribute(indirect_branch)
#define THUNK __attribute__((indirect_branch("thunk"), function_return("thunk")))
#define INLINE_THUNK \
	__attribute__((indirect_branch("thunk-inline"), function_return("thunk-inline")))
#else
/* clang has only -mretpoline, for the whole file. */
#define THUNK
#define INLINE_THUNK
#endif

THUNK FUNCTION void t_thunk(void)
{
	pointer();
	probe();
	NO_TAIL();
}

THUNK FUNCTION void t_thunk_tail(void)
{
	pointer();
}

INLINE_THUNK FUNCTION void t_inline_thunk(void)
{
	pointer();
	probe();
	NO_TAIL();
}

FUNCTION void t_retpoline(void)
{
	t_thunk();
	probe();
	t_thunk_tail();
	probe();
	t_inline_thunk();
	probe();
	NO_TAIL();
}

FUNCTION void t_forked(void)
{
	fflush(stdout);
	if (fork()) {
		wait(NULL);
		_exit(0);
	}
	probe();
	NO_TAIL();
}

/* The child's trace starts in the middle of its stack. */
FUNCTION void t_midstack(void)
{
	t_forked();
	probe();
	NO_TAIL();
}

int main(void)
{
	void (*const cases[])(void) = { t_tail,	  t_plt,       t_longjmp, t_swapcontext,
					t_signal, t_retpoline, t_midstack };

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
		cases[i]();
	return 0;
}
