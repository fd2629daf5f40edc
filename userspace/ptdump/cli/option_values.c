// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The values that options take. */
#include <ctype.h>
#include <limits.h>
#include <stdio.h>

#include <ptmod/trace.h>

#include "cli/cli.h"

#define MAX_DIGITS 24

struct unit {
	const char *names; /* each between spaces */
	uint64_t factor;
};

static const char *skip_space(const char *text)
{
	return text + strspn(text, " \t\r\n");
}

/* Returns what follows the number and any space, or NULL if there is no number. */
static const char *scan_number(const char *text, int base, uint64_t *value)
{
	char *end;

	text = skip_space(text);
	if (!isxdigit((unsigned char)text[0]))
		return NULL;
	errno = 0;
	*value = strtoull(text, &end, strncasecmp(text, "0x", 2) ? base : 16);
	return errno || end == text ? NULL : skip_space(end);
}

static bool is_number(const char *text, uint64_t max, uint64_t *value)
{
	const char *end = scan_number(text, 10, value);

	return end && !*end && *value <= max;
}

/* 0 if @text names none of @units. */
static uint64_t factor_of(const char *text, const struct unit *units)
{
	char word[16];
	size_t length;

	text = skip_space(text);
	length = strcspn(text, " \t\r\n");
	if (*skip_space(text + length) || length + sizeof("  ") > sizeof(word))
		return 0;
	snprintf(word, sizeof(word), " %.*s ", (int)length, text);
	while (units->names && !strcasestr(units->names, word))
		units++;
	return units->factor;
}

/* In whole numbers, so that a time copied from a listing means exactly that nanosecond. */
static bool is_quantity(const char *text, const struct unit *units, uint64_t *result)
{
	unsigned __int128 value = 0, divisor = 1;
	unsigned int digits = 0;
	bool fraction = false;
	uint64_t factor;

	text = skip_space(text);
	for (; isdigit((unsigned char)*text) || (*text == '.' && !fraction); text++) {
		if (*text == '.') {
			fraction = true;
			continue;
		}
		value = value * 10 + (*text - '0');
		divisor *= fraction ? 10 : 1;
		digits++;
	}
	factor = factor_of(text, units);
	if (!digits || digits > MAX_DIGITS || !factor || value * factor / divisor > INT64_MAX)
		return false;
	*result = value * factor / divisor;
	return true;
}

const char *opt_flag(const char *text, void *to)
{
	(void)text;
	*(bool *)to = true;
	return NULL;
}

const char *opt_ignored(const char *text, void *to)
{
	(void)text;
	(void)to;
	return NULL;
}

const char *opt_string(const char *text, void *to)
{
	*(const char **)to = text;
	return NULL;
}

const char *opt_u8(const char *text, void *to)
{
	uint64_t value;

	if (!is_number(text, UINT8_MAX, &value))
		return "a number from 0 to 255";
	*(uint8_t *)to = value;
	return NULL;
}

const char *opt_u32(const char *text, void *to)
{
	uint64_t value;

	if (!is_number(text, UINT32_MAX, &value))
		return "a number from 0 to 4294967295";
	*(uint32_t *)to = value;
	return NULL;
}

const char *opt_u64(const char *text, void *to)
{
	return is_number(text, UINT64_MAX, to) ? NULL : "a 64-bit number, such as 4096 or 0x1000";
}

const char *opt_int(const char *text, void *to)
{
	uint64_t value;

	if (!is_number(text, INT_MAX - 1, &value))
		return "a number from 0 to 2147483646";
	*(int *)to = value;
	return NULL;
}

const char *opt_positive(const char *text, void *to)
{
	return opt_int(text, to) || !*(int *)to ? "a number from 1 to 2147483646" : NULL;
}

const char *opt_task(const char *text, void *to)
{
	const char *expected = opt_int(text, to);

	if (!*(int *)to)
		*(int *)to = PTMOD_IDLE_TASK;
	return expected;
}

const char *opt_size(const char *text, void *to)
{
	static const struct unit units[] = {
		{ "  b ", 1 },
		{ " k kb ki kib ", 1ULL << 10 },
		{ " m mb mi mib ", 1ULL << 20 },
		{ " g gb gi gib ", 1ULL << 30 },
		{ " t tb ti tib ", 1ULL << 40 },
		{ 0 },
	};
	const char *unit;
	uint64_t value;

	if (is_quantity(text, units, to))
		return NULL;
	unit = scan_number(text, 10, &value);
	if (!unit || !factor_of(unit, units) ||
	    __builtin_mul_overflow(value, factor_of(unit, units), (uint64_t *)to))
		return "a size such as 4096, 64K, 1.5M or 1G";
	return NULL;
}

const char *opt_duration(const char *text, void *to)
{
	static const struct unit units[] = {
		{ " ns nsec t ", 1 }, /* t is a tick, in a trace whose clock is unknown */
		{ " us usec µs μs ", 1000 },
		{ " ms msec ", 1000000 },
		{ "  s sec secs second seconds ", 1000000000 },
		{ " m min mins minute minutes ", 60000000000 },
		{ " h hr hour hours ", 3600000000000 },
		{ 0 },
	};

	return is_quantity(text, units, to) ? NULL : "a time such as 250ns, 3us, 1.5ms, 2s or 1min";
}

const char *opt_address(const char *text, void *to)
{
	const char *end = scan_number(text, 16, to);

	return end && !*end ? NULL : "a 64-bit number in hex, such as 0x401000";
}

const char *opt_range(const char *text, void *to)
{
	struct ptmod_range *range = to;
	const char *end = scan_number(text, 16, &range->first);

	if (!end || *end != '-' || opt_address(end + 1, &range->last) || range->first > range->last)
		return "a range such as 0x401000-0x401fff, the lower address first";
	return NULL;
}

const char *opt_list(const char *text, void *to)
{
	cli_push((cli_list *)to, text);
	return NULL;
}
