// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* "caught HOW" faults in store(), and its handler then does what HOW names. */
/* cflags: -O1 -fno-optimize-sibling-calls -pthread -static */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FUNCTION static __attribute__((noinline))
#define PAGE ((void *)0x12340000)

static const char *how;
static sigjmp_buf recovery;
static int *volatile target = (int *)PAGE + 14;

static int is(const char *name)
{
	return !strcmp(how, name);
}

FUNCTION void on_fault(int number)
{
	if (is("abort"))
		abort();
	if (is("exit"))
		_exit(3);
	if (is("longjmp"))
		siglongjmp(recovery, 1);
	if (is("mend")) {
		mprotect(PAGE, 1, PROT_READ | PROT_WRITE);
		return;
	}
	signal(number, SIG_DFL);
	if (is("kill") || is("thread"))
		kill(getpid(), number);
	/* It is blocked, so it comes once the handler has returned. */
	if (is("raise"))
		raise(number);
	if (is("thread"))
		pause();
}

FUNCTION void *store(void *unused)
{
	*target = 1;
	return unused;
}

FUNCTION void give_up(void)
{
	abort();
}

int main(int argc, char **argv)
{
	struct sigaction action = { .sa_handler = on_fault };
	pthread_t thread;

	how = argc > 1 ? argv[1] : "";
	action.sa_flags = is("kill") ? SA_NODEFER : 0;
	sigaction(SIGSEGV, &action, NULL);
	if (is("mend") && mmap(PAGE, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != PAGE)
		return 2;
	if (is("noncanonical"))
		target = (int *)0x1234567812345678;
	if (is("thread") && !pthread_create(&thread, NULL, store, NULL))
		pthread_join(thread, NULL);
	if (!sigsetjmp(recovery, 1))
		store(NULL);
	give_up();
}
