// SPDX-License-Identifier: GPL-2.0
/*
 * jit dump FOLDER: makes two functions at one address, one after the other, runs them, and
 * describes them in a jitdump file. jit map: does the same with a perf map and sealed pages,
 * prints "done" and waits for a line. jit late: writes a perf map as it exits, as Java does.
 */
#include <elf.h>
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096
#define SETTLE_US 150000 /* for the recorder to copy the first function */

/* mov $N, %ecx; 1: ...; dec %ecx; jnz 1b; ret */
static const char first[] = "\xb9\x05\0\0\0\xf8\xff\xc9\x75\xfb\xc3";
static const char second[] = "\xb9\x07\0\0\0\xf7\xd0\xf7\xd0\xff\xc9\x75\xf8\xc3";

static char *code;

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static FILE *create(const char *folder, const char *prefix, const char *suffix)
{
	char path[PAGE];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s-%d.%s", folder, prefix, getpid(), suffix);
	file = fopen(path, "w+");
	if (!file)
		err(1, "%s", path);
	setvbuf(file, NULL, _IONBF, 0);
	return file;
}

static void load(FILE *dump, const char *name, const char *bytes, size_t size)
{
	static uint64_t index;
	struct {
		uint32_t kind, size;
		uint64_t time;
		uint32_t pid, tid;
		uint64_t vma, address, code_size, index;
	} record = { .time = now(), .pid = getpid(), .tid = getpid(), .code_size = size };

	record.size = sizeof(record) + strlen(name) + 1 + size;
	record.vma = record.address = (uintptr_t)code;
	record.index = index++;
	fwrite(&record, sizeof(record), 1, dump);
	fwrite(name, strlen(name) + 1, 1, dump);
	fwrite(bytes, size, 1, dump);
}

static void run(const char *bytes, size_t size)
{
	memcpy(code, bytes, size);
	((void (*)(void))code)();
}

static void with_dump(const char *folder)
{
	struct {
		uint32_t magic, version, size, machine, pad, pid;
		uint64_t time, flags;
	} header = { 0x4a695444, 1, sizeof(header), EM_X86_64, 0, getpid(), now(), 0 };
	FILE *dump = create(folder, "jit", "dump");

	fwrite(&header, sizeof(header), 1, dump);
	if (mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
		err(1, "mmap");
	load(dump, "JS:first app.js:1", first, sizeof(first) - 1);
	run(first, sizeof(first));
	usleep(SETTLE_US);
	load(dump, "JS:second app.js:9", second, sizeof(second) - 1);
	run(second, sizeof(second));
}

static void run_listed(FILE *map, const char *name, const char *bytes, size_t size)
{
	mprotect(code, PAGE, PROT_READ | PROT_WRITE);
	memcpy(code, bytes, size);
	fprintf(map, "%lx %zx py::%s\n", (uintptr_t)code, size, name);
	mprotect(code, PAGE, PROT_READ | PROT_EXEC);
	((void (*)(void))code)();
	/* A line has no time: the recorder must have read the map once more before the next. */
	mprotect(code, PAGE, PROT_READ | PROT_EXEC);
}

static void with_map(void)
{
	FILE *map = create("/tmp", "perf", "map");

	run_listed(map, "first", first, sizeof(first) - 1);
	run_listed(map, "second", second, sizeof(second) - 1);
	puts("done");
	fflush(stdout);
	getchar();
}

static void with_late_map(void)
{
	run(first, sizeof(first));
	usleep(SETTLE_US);
	((void (*)(void))code)();
	usleep(SETTLE_US);
	fprintf(create("/tmp", "perf", "map"), "%lx %zx late\n", (uintptr_t)code, sizeof(first));
	_exit(0);
}

int main(int argc, char **argv)
{
	code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		    0);
	if (argc == 3 && !strcmp(argv[1], "dump"))
		with_dump(argv[2]);
	else if (argc == 2 && !strcmp(argv[1], "map"))
		with_map();
	else if (argc == 2 && !strcmp(argv[1], "late"))
		with_late_map();
	else
		errx(2, "usage: jit dump FOLDER | jit map | jit late");
	return 0;
}
