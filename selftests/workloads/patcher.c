// SPDX-License-Identifier: GPL-2.0
/*
 * patcher WAY: changes a function between eight NOPs and one long NOP, which a trace cannot tell
 * apart, and calls it in between. Prints its address, and how often each form ran.
 */
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE 4096
#define ROUNDS 6
#define RW (PROT_READ | PROT_WRITE)
#define RX (PROT_READ | PROT_EXEC)
#define SETTLE_US 150000 /* for the recorder to copy what nothing tells it of */

enum form {
	SHORT,
	LONG
};

static const char forms[][10] = { "\x90\x90\x90\x90\x90\x90\x90\x90\xc3",
				  "\x0f\x1f\x84\0\0\0\0\0\xc3" };

extern char in_text[];
__asm__(".pushsection .text; .p2align 12; .globl in_text; .type in_text, @function; in_text:"
	".rept 8; nop; .endr; ret; .size in_text, 9; .p2align 12; .popsection");

static char *code = in_text, *alias = in_text;
static int calls[2];

/* Each round has its own number of calls, so that no two mistakes cancel. */
static void run(enum form form)
{
	static int count = 10;

	count *= 2;
	for (int i = 0; i < count; i++)
		((void (*)(void))code)();
	calls[form] += count;
}

static void store(enum form form)
{
	for (size_t i = 0; i < sizeof(forms[0]); i++)
		((volatile char *)alias)[i] = forms[form][i];
}

static char *map(void *address, int protection, int flags, int fd)
{
	char *mapped = mmap(address, PAGE, protection, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);

	if (mapped == MAP_FAILED)
		err(1, "mmap");
	return mapped;
}

static void by_flip(enum form form)
{
	mprotect(code, PAGE, RW);
	store(form);
	mprotect(code, PAGE, RX);
}

static void by_unseal(enum form form)
{
	mprotect(code, PAGE, RW | PROT_EXEC);
	store(form);
	mprotect(code, PAGE, RX);
}

static void by_remap(enum form form)
{
	munmap(code, PAGE);
	map(code, RW, MAP_PRIVATE | MAP_FIXED, -1);
	by_flip(form);
}

static void by_move(enum form form)
{
	alias = map(NULL, RW, MAP_PRIVATE, -1);
	store(form);
	mprotect(alias, PAGE, RX);
	mremap(alias, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, code);
}

static void by_proc(enum form form)
{
	int fd = open("/proc/self/mem", O_RDWR);

	if (pwrite(fd, forms[form], 8, (off_t)code) != 8)
		err(1, "/proc/self/mem");
	close(fd);
}

static void by_discard(enum form form)
{
	if (form == LONG)
		by_flip(form);
	else
		madvise(code, PAGE, MADV_DONTNEED);
}

static void by_storm(enum form form)
{
	for (int i = 0; i < 1000; i++)
		mprotect(code, PAGE, RX);
	by_proc(form);
}

static void by_tracer(enum form form)
{
	raise(form == LONG ? SIGUSR2 : SIGUSR1);
}

static void by_slow_store(enum form form)
{
	usleep(SETTLE_US);
	store(form);
	usleep(SETTLE_US);
}

/* The long form is there only while it runs. */
static void by_brief_store(enum form form)
{
	if (form == LONG)
		usleep(SETTLE_US);
	store(form);
	if (form == SHORT)
		usleep(SETTLE_US);
}

static void anonymous(void)
{
	code = alias = map(NULL, RW, MAP_PRIVATE, -1);
}

static void writable(void)
{
	code = alias = map(NULL, RW | PROT_EXEC, MAP_PRIVATE, -1);
}

static void writable_text(void)
{
	mprotect(code, PAGE, RW | PROT_EXEC);
}

static void twice(void)
{
	int fd = memfd_create("code", 0);

	if (ftruncate(fd, PAGE))
		err(1, "memfd");
	alias = map(NULL, RW, MAP_SHARED, fd);
	store(SHORT);
	code = map(NULL, RX, MAP_SHARED, fd);
}

/* The child goes on, with code that its parent has made and then changes again. */
static void forked(void)
{
	anonymous();
	by_flip(LONG);
	if (fork()) {
		by_flip(SHORT);
		_exit(wait(NULL) < 0);
	}
	run(LONG);
}

static void traced(void)
{
	pid_t child = fork();
	int status;
	long word;

	if (!child) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		return;
	}
	while (waitpid(child, &status, 0) > 0 && WIFSTOPPED(status)) {
		memcpy(&word, forms[WSTOPSIG(status) == SIGUSR2], sizeof(word));
		if (ptrace(PTRACE_POKETEXT, child, code, word) || ptrace(PTRACE_CONT, child, 0, 0))
			err(1, "ptrace");
	}
	_exit(0);
}

static const struct way {
	const char *name;
	void (*prepare)(void);
	void (*change)(enum form form);
} ways[] = {
	{ "flip", anonymous, by_flip },
	{ "text", NULL, by_flip },
	{ "discard", NULL, by_discard },
	{ "unseal", NULL, by_unseal },
	{ "remap", anonymous, by_remap },
	{ "move", anonymous, by_move },
	{ "fork", forked, by_flip },
	{ "proc", NULL, by_proc },
	{ "storm", NULL, by_storm },
	{ "ptrace", traced, by_tracer },
	{ "store", writable, store },
	{ "store-slowly", writable, by_slow_store },
	{ "store-briefly", writable, by_brief_store },
	{ "store-text", writable_text, store },
	{ "alias", twice, store },
	{ "alias-slowly", twice, by_slow_store },
	{ "alias-briefly", twice, by_brief_store },
	{ "none", NULL, NULL },
};

int main(int argc, char **argv)
{
	for (size_t i = 0; argc == 2 && i < sizeof(ways) / sizeof(ways[0]); i++) {
		if (strcmp(argv[1], ways[i].name) != 0)
			continue;
		if (ways[i].prepare)
			ways[i].prepare();
		for (int round = 0; round < (ways[i].change ? ROUNDS : 1); round++) {
			if (ways[i].change)
				ways[i].change(round % 2);
			run(round % 2);
		}
		printf("%lx %lx %d %d\n", (uintptr_t)code, (uintptr_t)code + 1, calls[SHORT],
		       calls[LONG]);
		return 0;
	}
	errx(2, "usage: patcher WAY");
}
