// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* All that goes to stderr: warnings, errors and progress. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/out.h"

#define MESSAGE_MAX 4096
#define PROGRESS_FIRST_MS 500
#define PROGRESS_EVERY_MS 100

static const char *command_name;
static bool progress_visible;

void cli_set_command(const char *name)
{
	command_name = name;
}

static __printf(1, 0) void say(const char *format, va_list args)
{
	char raw[MESSAGE_MAX], safe[PTMOD_TEXT_ESCAPED_MAX(MESSAGE_MAX)];

	vsnprintf(raw, sizeof(raw), format, args);
	*text_escape(safe, raw, strlen(raw)) = '\0';
	progress_clear();
	fprintf(stderr, "ptdump: %s\n", safe);
}

void cli_warn(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say(format, args);
	va_end(args);
}

void cli_fail(const char *format, ...)
{
	va_list args;

	out_abandon();
	va_start(args, format);
	say(format, args);
	va_end(args);
	exit(EXIT_FAILED);
}

void cli_usage_error(const char *format, ...)
{
	va_list args;

	out_abandon();
	va_start(args, format);
	say(format, args);
	va_end(args);
	fprintf(stderr, "Try 'ptdump %s%s--help'.\n", command_name ? command_name : "",
		command_name ? " " : "");
	exit(EXIT_USAGE);
}

void *cli_need(void *memory)
{
	if (!memory)
		cli_fail("out of memory; free some, or raise the memory limit");
	return memory;
}

char *cli_format(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	return cli_need(text);
}

void progress_show(void *unused, uint64_t done, uint64_t total)
{
	static uint64_t due;
	uint64_t now = monotonic_ns() / 1000000;

	(void)unused;
	if (!due)
		due = isatty(STDERR_FILENO) ? now + PROGRESS_FIRST_MS : UINT64_MAX;
	/* A listing that scrolls by is its own sign of progress. */
	if (now < due || !total || out_reached_terminal())
		return;
	due = now + PROGRESS_EVERY_MS;
	fprintf(stderr, "\rdecoding: %3.0f%% of %" PRIu64 " MB\033[K", 100.0 * done / total,
		(total + 999999) / 1000000);
	progress_visible = true;
}

void progress_clear(void)
{
	if (progress_visible)
		fputs("\r\033[K", stderr);
	progress_visible = false;
}
