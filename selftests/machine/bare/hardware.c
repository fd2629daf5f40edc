// SPDX-License-Identifier: GPL-2.0
/* MSRs and physical pages. */
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bare.h"

#define MSR_DEVICE "/dev/cpu/1/msr"

/* Linux's driver remembers what it wrote to these, and does not write it again. */
static const uint32_t remembered[] = { MSR_OUTPUT_BASE, MSR_OUTPUT_MASK, MSR_ADDR0_A,
				       MSR_ADDR0_A + 1 };
static uint64_t old_values[ARRAY_SIZE(remembered)];
static size_t old_count;
static int msrs;

static void restore_msrs(void)
{
	bare_try_write(MSR_CTL, 0);
	bare_try_write(MSR_STATUS, 0);
	for (size_t i = 0; i < old_count; i++)
		bare_try_write(remembered[i], old_values[i]);
}

void bare_pin(int pid, int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(pid, sizeof(set), &set))
		err(1, "cannot move %d to CPU %d", pid, cpu);
}

/* The machine's first process relays output at any time, and must stay out of the trace. */
void bare_take_cpu(void)
{
	if (!getenv("PTMOD_VM"))
		errx(1, "this breaks rules of the hardware, so it runs only in ptmod-vm");
	bare_pin(1, 0);
	bare_pin(0, BARE_CPU);
	if (access(MSR_DEVICE, F_OK) && system("modprobe msr allow_writes=on"))
		errx(1, "cannot load the msr module");
	msrs = open(MSR_DEVICE, O_RDWR);
	if (msrs < 0)
		err(1, MSR_DEVICE);
	while (old_count < ARRAY_SIZE(remembered) &&
	       bare_try_read(remembered[old_count], &old_values[old_count]))
		old_count++;
	atexit(restore_msrs);
}

bool bare_try_write(uint32_t msr, uint64_t value)
{
	return pwrite(msrs, &value, sizeof(value), msr) > 0;
}

bool bare_try_read(uint32_t msr, uint64_t *value)
{
	return pread(msrs, value, sizeof(*value), msr) > 0;
}

void bare_write(uint32_t msr, uint64_t value)
{
	if (!bare_try_write(msr, value))
		err(1, "WRMSR %#x", msr);
}

uint64_t bare_read(uint32_t msr)
{
	uint64_t value;

	if (!bare_try_read(msr, &value))
		err(1, "RDMSR %#x", msr);
	return value;
}

uint64_t bare_physical(const void *address)
{
	static int pagemap;
	uint64_t entry;

	if (!pagemap)
		pagemap = open("/proc/self/pagemap", O_RDONLY);
	if (pread(pagemap, &entry, sizeof(entry), (off_t)((uintptr_t)address / PAGE_BYTES * 8)) <=
	    0)
		err(1, "/proc/self/pagemap");
	return (entry & BITS(54, 0)) * PAGE_BYTES;
}

/* A ring of at most 511 pages, none of which interrupts or stops. */
struct buffer bare_buffer(size_t pages)
{
	uint8_t *memory = mmap(NULL, (pages + 1) * PAGE_BYTES, PROT_READ | PROT_WRITE,
			       MAP_SHARED | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
	struct buffer buffer = { .table = (uint64_t *)memory, .pages = pages };

	if (memory == MAP_FAILED)
		err(1, "mmap");
	buffer.data = memory + PAGE_BYTES;
	for (size_t i = 0; i < pages; i++)
		buffer.table[i] = bare_physical(buffer.data + i * PAGE_BYTES);
	buffer.table[pages] = bare_physical(buffer.table) | TOPA_END;
	return buffer;
}

void bare_aim(const struct buffer *buffer)
{
	bare_write(MSR_STATUS, 0);
	bare_write(MSR_OUTPUT_BASE, bare_physical(buffer->table));
	bare_write(MSR_OUTPUT_MASK, 0);
}

size_t bare_written(void)
{
	uint64_t mask = bare_read(MSR_OUTPUT_MASK);

	return FIELD(mask, BITS(31, 7)) * PAGE_BYTES + (mask >> 32);
}
