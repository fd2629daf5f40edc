// SPDX-License-Identifier: GPL-2.0
/* Formats come from files, and so may hold anything. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "analysis/ptwrite/log/format.h"

#define UNENDED 0x1000 /* the address of three bytes with no NUL after them */

static struct log_text text;

static const char *find_constant(void *unused, uint64_t address, size_t *size)
{
	(void)unused;
	*size = 3;
	return address == UNENDED ? "abcdef" : NULL;
}

static const char *show(const char *format, uint64_t first, uint64_t second)
{
	const uint64_t values[] = { first, second };

	text.len = 0;
	log_format(&text, format, &(struct log_arguments){ values, 2, find_constant, NULL });
	assert_in_range(text.len, 0, PTMOD_MESSAGE_MAX);
	assert_int_equal(text.at[text.len], 0);
	return text.at;
}

static void values_are_never_pointers_here(void **state)
{
	static int victim = 7;
	char wanted[64];

	(void)state;
	assert_string_equal(show("a%n %d", (uintptr_t)&victim, 5), "a%n 5");
	assert_string_equal(show("%1$hhn%1$ln", (uintptr_t)&victim, 0), "%1$hhn%1$ln");
	assert_int_equal(victim, 7);
	snprintf(wanted, sizeof(wanted), "<string at %p>", (void *)wanted);
	assert_string_equal(show("%s", (uintptr_t)wanted, 0), wanted);
	assert_string_equal(show("%s|%.5s", UNENDED, UNENDED), "abc|abc");
	assert_string_equal(show("%ls %s", UNENDED, 0), "<string at 0x1000> (null)");
}

static void what_is_missing_or_unknown_stays_text(void **state)
{
	(void)state;
	assert_string_equal(show("%d %d %d %*d", 1, 2), "1 2 <?> <?>");
	assert_string_equal(show("%99999999999$d %2$d", 1, 2), "<?> 2");
	assert_string_equal(show("%m %y %d %-0.", 1, 2), "%m %y 1 %-0.");
	assert_string_equal(show("%", 1, 2), "%");
}

static void widths_are_bounded(void **state)
{
	static const char *const formats[] = { "%2147483648d", "%*d", "%.*f", "%.999999999999f%d" };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		assert_int_equal(strlen(show(formats[i], INT32_MAX, 0)), PTMOD_MESSAGE_MAX);
	assert_int_equal(strlen(show("%*d", (uint32_t)INT32_MIN, 1)), PTMOD_MESSAGE_MAX);
}

static void any_format_gives_a_string(void **state)
{
	static const char letters[] = "%%%%%*.$-+ #'0129hlLqjztdiuxcspnfgamS";
	unsigned int seed = 1;

	(void)state;
	for (int round = 0; round < 20000; round++) {
		char format[16] = "";

		for (size_t i = 0; i + 1 < sizeof(format); i++)
			format[i] = letters[rand_r(&seed) % (sizeof(letters) - 1)];
		show(format, rand_r(&seed) % 40, round & 1 ? UNENDED : -(uint64_t)round);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(values_are_never_pointers_here),
		cmocka_unit_test(what_is_missing_or_unknown_stays_text),
		cmocka_unit_test(widths_are_bounded),
		cmocka_unit_test(any_format_gives_a_string),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
