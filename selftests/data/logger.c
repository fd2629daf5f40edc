// SPDX-License-Identifier: GPL-2.0
/*
 * Logs in many ways. It is also valid C++. With EXPECT in the environment it prints instead, so
 * that the C library says what each message must be.
 */
#include <float.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#include <ptmod/log.h>

#define NR_THREADS 8
#define TRAP_FLAG 0x100ULL

#define SAY(...)                             \
	do {                                 \
		if (expect) {                \
			printf(__VA_ARGS__); \
			putchar('\n');       \
		} else {                     \
			PTLOG(__VA_ARGS__);  \
		}                            \
	} while (0)

const char *library_say(int expect, const char *name) __asm__("library_say");

static const char *const colours[] = { "red", "green", "blue" };
static int expect, count;
static volatile int alarms;

static void say_kinds(void)
{
	struct {
		int small : 3;
	} bits = { -2 };
	int once = 0;

	SAY("no arguments, 100%%");
	SAY("%d %i %u %x %X %o", INT_MIN, -1, UINT_MAX, 0xbeefU, 0xbeefU, 8U);
	SAY("%ld %lu %lld %#llx %zu %td %jd", LONG_MIN, ULONG_MAX, LLONG_MAX, 1ULL << 63, SIZE_MAX,
	    (ptrdiff_t)-5, (intmax_t)-6);
	SAY("%hhd %hhu %hd %hu %c %d", (signed char)-3, (unsigned char)200, (short)-300,
	    (unsigned short)60000, 'x', bits.small);
	SAY("[%5d] [%-5d] [%05d] [%+d] [% d] [%.3d] [%#o]", 42, 42, 42, 42, 42, 4, 8U);
	SAY("[%*d] [%*d] [%.*f] [%*.*s]", 6, 1, -6, 2, 2, 3.14159, 8, 3, PTLOG_STR("abcdef"));
	SAY("%f %e %g %a %G %.17g %Lf", 1.5, -2.5e-300, 1e20, 0.1, (double)INFINITY, DBL_MAX, 2.5L);
	SAY("%f %f %.0f", 0.25f, (double)NAN, -0.0);
	SAY("%p %p [%20p]", (void *)0x1234, (void *)0, (void *)-1L);
	SAY("%s [%-8s] %s %s", PTLOG_STR("constant"), colours[count % 3], __func__, PTLOG_STR(""));
	SAY("%2$s %1$d %2$s", 7, PTLOG_STR("again"));
	SAY("%d %d %d %d %d %d %d %d %d %d %d %d", 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12);
	SAY("evaluated %d", ++once);
	SAY("so %d time, größer", once);
	SAY("and from the library: %s", library_say(expect, PTLOG_STR("the program's string")));
}

static void emulate_ptwrite(uint64_t value)
{
	__asm__ volatile(".byte 0xeb, 16, 0x0f, 0x0b\n.ascii \"perf,ptwrite  \"\n"
			 "mov %0, %%rax\n.rept 64\nshl %%rax\n.byte 0x72, 0\n.endr"
			 :
			 : "r"(value)
			 : "rax", "cc");
}

static __attribute__((noinline)) void inner(int depth)
{
	PTLOG_SCOPE("inner %d", depth);
	PTLOG_COUNTER("depth, 100%", -depth);
}

/* The compiler would refuse this format, but a file can hold any. */
static void say_hostile(void)
{
	PTLOG_ARGUMENT(1, 0x1000)
	PTLOG_ARGUMENT(2, 8)
	PTLOG_EMIT(PTLOG_HEADER(PTLOG_KIND_MESSAGE, 2, PTLOG_SITE("hostile %n %s %s %9$d %m %", ~)),
		   2, ~, ~, ~, ~);
}

static __attribute__((noinline)) void say_marks(void)
{
	static char changing[] = "before";
	unsigned long long header = PTLOG_HEADER(PTLOG_KIND_MESSAGE, 0, PTLOG_SITE("forged", ~));

	PTLOG_BEGIN("outer");
	inner(count);
	PTLOG_END();
	changing[0] = 'B';
	PTLOG("writable %s", changing);
	PTLOG("control \033[2J%c end\n", '\n');
	PTLOG("like a header %.0s%d", (const char *)header, 1);
	say_hostile();
	emulate_ptwrite(0x8123456789abcdef);
	if (ptlog_form == PTLOG_FORM_REAL)
		__asm__ volatile("ptwrite %0" : : "r"(0x1234));
}

static void *say_many(void *arg)
{
	long thread = (long)arg;
	uint64_t state = thread;

	for (int i = 0; i < count; i++) {
		state = state * 6364136223846793005 + 1442695040888963407;
		if (state >> 62)
			SAY("%ld: message %d", thread, i);
		else
			SAY("%ld: %lx %s %g", thread, state, colours[i % 3], i / 7.0);
	}
	return NULL;
}

static void run_threads(void)
{
	pthread_t threads[NR_THREADS];

	for (long i = 0; i < NR_THREADS; i++) {
		if (expect)
			say_many((void *)i);
		else if (pthread_create(&threads[i], NULL, say_many, (void *)i))
			exit(1);
	}
	for (int i = 0; i < NR_THREADS && !expect; i++)
		pthread_join(threads[i], NULL);
}

static void set_alarm(void)
{
	struct itimerval soon = { { 0, 0 }, { 0, 500 } };

	setitimer(ITIMER_REAL, &soon, NULL);
}

static void on_alarm(int number, siginfo_t *info, void *context)
{
	(void)info;
	(void)context;
	PTLOG("signal %d %d", alarms, number == SIGALRM);
	alarms = alarms + 1;
}

static void handle(int number, void (*handler)(int number, siginfo_t *info, void *context))
{
	struct sigaction action;

	memset(&action, 0, sizeof(action));
	action.sa_sigaction = handler;
	action.sa_flags = SA_SIGINFO;
	sigaction(number, &action, NULL);
}

static void on_trap(int number, siginfo_t *info, void *context)
{
	(void)context;
	/* The virtual PT machine keeps one carry for each CPU, from an emulated shift to its JC. */
	if (!memcmp(info->si_addr, "\x72", 2))
		return;
	PTLOG("signal %d %d", alarms, number == SIGTRAP);
	alarms = alarms + 1;
}

/* The trap flag brings a signal after each instruction. */
static void run_in_steps(void)
{
	handle(SIGTRAP, on_trap);
	__builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | TRAP_FLAG);
	for (long i = 0; i < count; i++) {
		/* The model does not trap after a PTWRITE, but this has more between them. */
		if (i & 1)
			ptlog_slowly(PTLOG_HEADER(PTLOG_KIND_MESSAGE, 3,
						  PTLOG_SITE("main %ld %ld %ld", ~)),
				     i, i + 1, i + 2);
		else
			PTLOG("main %ld %ld %ld", i, i + 1, i + 2);
	}
	__builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() & ~TRAP_FLAG);
	signal(SIGTRAP, SIG_IGN);
	printf("%d %d\n", count, alarms);
}

/* On a slow CPU, a handler that set the next alarm would leave the loop no time to run. */
static void run_with_signals(void)
{
	int i = 0;

	handle(SIGALRM, on_alarm);
	for (int round = 0; round < count; round++) {
		set_alarm();
		do {
			PTLOG("main %d %d %d", i, i + 1, i + 2);
			i++;
		} while (alarms == round);
	}
	printf("%d %d\n", i, alarms);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	expect = !!getenv("EXPECT");
	count = atoi(argv[2]);
	if (!strcmp(argv[1], "kinds"))
		say_kinds();
	else if (!strcmp(argv[1], "marks"))
		say_marks();
	else if (!strcmp(argv[1], "threads"))
		run_threads();
	else if (!strcmp(argv[1], "steps"))
		run_in_steps();
	else
		run_with_signals();
	return 0;
}
