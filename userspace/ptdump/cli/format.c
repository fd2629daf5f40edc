// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Counts, sizes and times as text. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/format.h"

#define NS_PER_SECOND 1000000000

char *put_large_u64(char *to, uint64_t value)
{
	return put_digits(put_u64(to, value / 100000000), decimal_digits(value % 100000000), 0);
}

struct label label_count(uint64_t count)
{
	char digits[PUT_MAX];
	size_t length = put_u64(digits, count) - digits;
	struct label label;
	char *to = label.text;

	for (size_t i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*to++ = ',';
		*to++ = digits[i];
	}
	*to = '\0';
	return label;
}

struct label label_bytes(uint64_t bytes)
{
	static const char units[] = "KMGTPE";
	double value = bytes / 1024.0;
	struct label label;
	size_t unit = 0;

	for (; value >= 1024 && units[unit + 1]; unit++)
		value /= 1024;
	if (bytes < 1024)
		snprintf(label.text, sizeof(label.text), "%" PRIu64 " B", bytes);
	else
		snprintf(label.text, sizeof(label.text), "%.1f %ciB", value, units[unit]);
	return label;
}

struct label label_duration(uint64_t ns)
{
	static const char units[][3] = { "ns", "us", "ms", "s" };
	struct label label;
	size_t unit = 1;
	char *to;

	if (ns < 1000) {
		memcpy(put_u64(label.text, ns), units[0], sizeof(units[0]));
		return label;
	}
	for (; ns >= 1000000 && unit < 3; unit++)
		ns /= 1000;
	to = put_u64(label.text, ns / 1000);
	*to++ = '.';
	memcpy(put_digits(to, decimal_digits(ns % 1000), 5), units[unit], sizeof(units[0]));
	return label;
}

struct label label_seconds(uint64_t ns)
{
	uint32_t fraction = ns % NS_PER_SECOND;
	struct label label;
	char *to = put_u64(label.text, ns / NS_PER_SECOND);

	*to++ = '.';
	*to++ = '0' + fraction / 100000000;
	*put_digits(to, decimal_digits(fraction % 100000000), 0) = '\0';
	return label;
}
