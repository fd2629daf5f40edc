// SPDX-License-Identifier: GPL-2.0
/*
 * Code in a file that is written in place. The two versions of it have the same branches, so a
 * trace fits either. "make FILE VERSION" writes one; the other commands run it, 1,000 times each:
 *
 *	run FILE	once
 *	stall FILE	once, having stopped its parent
 *	write FILE	before and after it writes version 2 into the file, and after a pause
 *	store FILE	the same through a second mapping, which need not move the change time
 *	open FILE	the same through a descriptor that is open for writing all along
 *	storm COUNT PROGRAM...	makes COUNT records of sideband, and executes the program
 *
 * cflags: -static
 */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define ADDRESS ((void *)0x10000000)
#define SIZE 9
#define PAUSE_US 1000000

/* Eight NOPs of one byte, or one of eight; and a return. */
static const char versions[2][SIZE + 1] = { "\x90\x90\x90\x90\x90\x90\x90\x90\xc3",
					    "\x0f\x1f\x84\0\0\0\0\0\xc3" };

static void must(int condition)
{
	if (!condition)
		abort();
}

static __attribute__((noinline, used)) void *map_code(int fd)
{
	void *code = mmap(ADDRESS, SIZE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fd, 0);

	must(code != MAP_FAILED);
	return code;
}

static void run(void *code)
{
	for (int i = 0; i < 1000; i++)
		((void (*)(void))code)();
}

static void change(const char *how, const char *path, int fd)
{
	int writer = strcmp(how, "open") ? open(path, O_RDWR) : dup(fd);
	char *view;

	if (!strcmp(how, "store")) {
		view = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, writer, 0);
		must(view != MAP_FAILED);
		/* On tmpfs, a page that has been read takes stores without a fault. */
		must(*(volatile char *)view);
		memcpy(view, versions[1], SIZE);
		munmap(view, SIZE);
	} else {
		must(pwrite(writer, versions[1], SIZE, 0) == SIZE);
	}
	close(writer);
}

int main(int argc, char **argv)
{
	void *code;
	int fd;

	must(argc >= 3);
	if (!strcmp(argv[1], "storm")) {
		for (long i = strtol(argv[2], NULL, 10); i; i--)
			prctl(PR_SET_NAME, "rewrite");
		return execv(argv[3], argv + 3);
	}
	if (!strcmp(argv[1], "make")) {
		fd = open(argv[2], O_WRONLY | O_CREAT, 0755);
		return argc < 4 || write(fd, versions[*argv[3] == '2'], SIZE) != SIZE;
	}
	fd = open(argv[2], strcmp(argv[1], "open") ? O_RDONLY : O_RDWR);
	if (!strcmp(argv[1], "stall")) {
		kill(getppid(), SIGSTOP);
		usleep(PAUSE_US / 4);
	}
	code = map_code(fd);
	run(code);
	if (!strcmp(argv[1], "run") || !strcmp(argv[1], "stall"))
		return 0;
	usleep(PAUSE_US / 4);
	change(argv[1], argv[2], fd);
	run(code);
	usleep(PAUSE_US);
	run(code);
	return 0;
}
