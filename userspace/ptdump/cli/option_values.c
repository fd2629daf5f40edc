// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The values that options take. */
#include <ctype.h>
#include <limits.h>

#include <ptmod/trace.h>

#include "cli/cli.h"

/* Returns what follows the number, or NULL if there is none. */
static const char *scan_number(const char *text, uint64_t *value)
{
	bool hex = text[0] == '0' && tolower((unsigned char)text[1]) == 'x';
	char *end;

	if (!isdigit((unsigned char)text[0]))
		return NULL;
	errno = 0;
	*value = strtoull(text, &end, hex ? 16 : 10);
	return errno ? NULL : end;
}

static bool is_number(const char *text, uint64_t max, uint64_t *value)
{
	const char *end = scan_number(text, value);

	return end && !*end && *value <= max;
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

const char *opt_size(const char *text, void *to)
{
	static const char expected[] = "a size such as 4096, 64K, 16M or 1G";
	static const char units[] = "KMGT";
	const char *end, *unit;
	unsigned int shift = 0;
	uint64_t value;

	end = scan_number(text, &value);
	if (!end)
		return expected;
	unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
	if (unit) {
		shift = 10 * (unit - units + 1);
		end += end[1] == 'i' ? 2 : 1;
	}
	if ((*end && strcasecmp(end, "B")) || value > UINT64_MAX >> shift)
		return expected;
	*(uint64_t *)to = value << shift;
	return NULL;
}

static uint64_t nanoseconds_in(const char *unit)
{
	static const struct {
		const char *name;
		uint64_t ns;
	} units[] = {
		{ "ns", 1 },	      { "us", 1000 },	   { "µs", 1000 },
		{ "ms", 1000000 },    { "s", 1000000000 }, { "", 1000000000 },
		{ "m", 60000000000 }, { "t", 1 }, /* a tick, in a trace whose clock is unknown */
	};

	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		if (!strcmp(unit, units[i].name))
			return units[i].ns;
	}
	return 0;
}

/* In whole numbers, so that a time copied from a listing means exactly that nanosecond. */
const char *opt_duration(const char *text, void *to)
{
	static const char expected[] = "a time such as 250ns, 3us, 1.5ms or 2s";
	unsigned __int128 value = 0, divisor = 1;
	unsigned int digits = 0;
	bool fraction = false;
	uint64_t unit;

	for (; isdigit((unsigned char)*text) || (*text == '.' && !fraction); text++) {
		if (*text == '.') {
			fraction = true;
			continue;
		}
		value = value * 10 + (*text - '0');
		divisor *= fraction ? 10 : 1;
		digits++;
	}
	unit = nanoseconds_in(text);
	if (!digits || digits > 24 || !unit || value * unit / divisor > INT64_MAX)
		return expected;
	*(uint64_t *)to = value * unit / divisor;
	return NULL;
}

const char *opt_range(const char *text, void *to)
{
	struct ptmod_range *range = to;
	const char *end = scan_number(text, &range->first);

	if (!end || *end != '-' || !is_number(end + 1, UINT64_MAX, &range->last) ||
	    range->first > range->last)
		return "a range such as 0x401000-0x401fff, the lower address first";
	return NULL;
}

const char *opt_list(const char *text, void *to)
{
	cli_push((cli_list *)to, text);
	return NULL;
}
