// SPDX-License-Identifier: GPL-2.0
/* The code that tests trace. */
#include <link.h>

#include "support.h"

#define EXEC_VARIABLE "PTMOD_TEST_COUNT"

static void call_stub(const char *stubs, size_t index)
{
	void (*volatile stub)(void) = (void (*)(void))(stubs + index * STUB_SIZE);

	stub();
}

/* Stub 16 goes before and after each number. */
void count_with(const char *stubs, uint32_t first, uint32_t count)
{
	call_stub(stubs, 16);
	for (uint32_t number = first; number != first + count; number++) {
		for (int digit = DIGITS - 1; digit >= 0; digit--)
			call_stub(stubs, (number >> 4 * digit) & 15);
		call_stub(stubs, 16);
	}
}

void count_up(uint32_t first, uint32_t count)
{
	count_with(digit_stubs, first, count);
}

void count_job(long count)
{
	count_up(0, count);
}

void count_forever(long unused)
{
	(void)unused;
	for (uint32_t first = 0;; first += 100) {
		count_up(first, 100);
		sleep_ms(1);
	}
}

/* The program comes first. Turns the address in *data into a file offset. */
static int find_offset(struct dl_phdr_info *info, size_t size, void *data)
{
	uint64_t *place = data, address = *place - info->dlpi_addr;

	(void)size;
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &info->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			*place = address - segment->p_vaddr + segment->p_offset;
	}
	return 1;
}

struct ptmod_place place_in_program(const void *code)
{
	struct ptmod_place place = { .fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC),
				     .start = (uintptr_t)code };

	must(place.fd >= 0);
	dl_iterate_phdr(find_offset, &place.start);
	return place;
}

void call_marker(void)
{
	void (*volatile marker)(void) = marker_stub;

	marker();
}

/* Count in a new image of this program, at new addresses. */
void exec_and_count(long count)
{
	char text[32];

	snprintf(text, sizeof(text), "%ld", count);
	setenv(EXEC_VARIABLE, text, 1);
	must(!execl("/proc/self/exe", "count", NULL));
}

__attribute__((constructor)) static void count_after_exec(void)
{
	const char *count = getenv(EXEC_VARIABLE);

	if (count) {
		count_up(0, strtoul(count, NULL, 10));
		_exit(0);
	}
}

/* Return: the place of a copy of the stubs, in a file of its own. */
struct ptmod_place library_create(void)
{
	struct ptmod_place place = { .fd = memfd_create("stubs", 0), .start = PAGE };

	must(pwrite(place.fd, digit_stubs, PAGE, place.start) == PAGE);
	return place;
}

const char *library_map(int fd, const char *address, int protection)
{
	address = mmap((void *)address, PAGE, protection, MAP_PRIVATE | (address ? MAP_FIXED : 0),
		       fd, PAGE);
	must(address != MAP_FAILED);
	return address;
}
