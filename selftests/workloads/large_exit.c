// SPDX-License-Identifier: GPL-2.0
/* cflags: -O1 -fno-inline */
/* Calls last(), and exits with so many small pages that the kernel takes long to free them. */
#include <sys/mman.h>
#include <unistd.h>

#define SIZE (256 << 20)

static volatile unsigned long sink;

static void last(void)
{
	sink++;
}

int main(void)
{
	char *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return 1;
	madvise(memory, SIZE, MADV_NOHUGEPAGE);
	for (long at = 0; at < SIZE; at += 4096)
		memory[at] = 1;
	last();
	_exit(0);
}
