// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * fibers SWITCH KIND COUNT TURNS: a scheduler gives TURNS turns to COUNT fibers, in a scrambled
 * order. SWITCH is how stacks are switched: return, jump, label, longjmp or ucontext. KIND is
 * "equal" if all run the same code, "distinct" if there are two or three with a function each, or
 * "outer" if those differ only in callers to which they do not return. Each call of turn() runs
 * as many rounds of spin() before its wait as after it, and no two fibers run as many.
 */
/* cflags: -U_FORTIFY_SOURCE -fcf-protection=none */
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define FUNCTION static __attribute__((noinline, used))
#define NO_TAIL() __asm__ volatile("" ::: "memory")
#define STACK_WORDS 2048
#define SAVED_REGISTERS 6

#define SAVE "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
#define SWAP "mov %rsp, (%rdi); mov %rsi, %rsp;"
#define RESTORE "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp;"
#define DEFINE(name, body)                                                            \
	void name(void **save, void *load);                                           \
	__asm__(".text; .type " #name ", @function; " #name ":" body "; .size " #name \
		", . - " #name)

DEFINE(by_return, SAVE SWAP RESTORE "ret");
DEFINE(by_jump, SAVE SWAP RESTORE "pop %rax; jmp *%rax");
DEFINE(by_label, "lea 1f(%rip), %rax; push %rax;" SAVE SWAP RESTORE "pop %rax; jmp *%rax; 1: ret");

struct fiber {
	void *sp;
	void **stack;
	int started;
	jmp_buf env;
	ucontext_t context;
};

static struct fiber scheduler, *fibers, *running = &scheduler;
static void (*by_hand)(void **save, void *load);
static int by_longjmp;
static volatile int sink;

FUNCTION void transfer(struct fiber *to)
{
	struct fiber *from = running;

	running = to;
	if (by_hand) {
		by_hand(&from->sp, to->sp);
	} else if (!by_longjmp) {
		swapcontext(&from->context, &to->context);
	} else if (!_setjmp(from->env)) {
		/* As in QEMU, a new fiber is entered through its context. */
		if (to->started++ || to == &scheduler)
			_longjmp(to->env, 1);
		swapcontext(&from->context, &to->context);
	}
	NO_TAIL();
}

FUNCTION void spin(void)
{
	for (long i = 0; i < 10 * (running - fibers) % 1000; i++)
		sink++;
}

FUNCTION void turn(void)
{
	spin();
	transfer(&scheduler);
	spin();
	NO_TAIL();
}

FUNCTION void loop(void)
{
	for (;;)
		turn();
}

#define BODY(name, n, call)          \
	FUNCTION void name(void)     \
	{                            \
		for (;;) {           \
			call();      \
			sink += (n); \
		}                    \
	}

BODY(first, 1, turn)
BODY(second, 2, turn)
BODY(third, 3, turn)
BODY(outer_first, 1, loop)
BODY(outer_second, 2, loop)
BODY(outer_third, 3, loop)

static void create(struct fiber *fiber, void (*entry)(void))
{
	fiber->stack = malloc(STACK_WORDS * sizeof(void *));
	if (!fiber->stack)
		exit(1);
	if (by_hand) {
		fiber->stack[STACK_WORDS - 2] = (void *)entry;
		fiber->sp = &fiber->stack[STACK_WORDS - 2 - SAVED_REGISTERS];
		return;
	}
	getcontext(&fiber->context);
	fiber->context.uc_stack =
		(stack_t){ .ss_sp = fiber->stack, .ss_size = STACK_WORDS * sizeof(void *) };
	makecontext(&fiber->context, entry, 0);
}

FUNCTION void resume(struct fiber *fiber)
{
	transfer(fiber);
	NO_TAIL();
}

int main(int argc, char **argv)
{
	void (*const distinct[])(void) = { first, second, third };
	void (*const outer[])(void) = { outer_first, outer_second, outer_third };
	unsigned int count, random = 1;

	if (argc != 5)
		return 2;
	by_hand = !strcmp(argv[1], "return") ? by_return :
		  !strcmp(argv[1], "jump")   ? by_jump :
		  !strcmp(argv[1], "label")  ? by_label :
					       NULL;
	by_longjmp = !strcmp(argv[1], "longjmp");
	count = strtoul(argv[3], NULL, 10);
	fibers = calloc(count, sizeof(*fibers));
	for (unsigned int i = 0; fibers && i < count; i++)
		create(&fibers[i], !strcmp(argv[2], "equal") ? loop :
				   !strcmp(argv[2], "outer") ? outer[i % 3] :
							       distinct[i % 3]);
	for (unsigned long i = 0, turns = strtoul(argv[4], NULL, 10); fibers && i < turns; i++) {
		random = random * 1103515245 + 12345;
		resume(&fibers[(i < count ? i : random >> 16) % count]);
	}
	return !fibers;
}
