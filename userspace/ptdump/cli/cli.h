/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Exit codes, messages and options: what every command of ptdump is built from. */
#ifndef PTDUMP_CLI_H
#define PTDUMP_CLI_H

#include "util/system.h"
#include "util/vec.h"

#define __noreturn __attribute__((__noreturn__))

enum {
	EXIT_DONE,
	EXIT_FAILED,
	EXIT_USAGE,
	EXIT_GAPS, /* under --strict */
	EXIT_DIFFERENT, /* from diff */
};

/* Each prints "ptdump: MESSAGE" on stderr, with control characters escaped. */
__printf(1, 2) void cli_warn(const char *format, ...);
__printf(1, 2) __noreturn void cli_fail(const char *format, ...);
__printf(1, 2) __noreturn void cli_usage_error(const char *format, ...);

/* The command whose --help cli_usage_error() points to. */
void cli_set_command(const char *name);

/* Fails with the library's message if @status is negative, and else returns it. */
static inline int cli_check(int status, const struct ptmod_error *err)
{
	if (status < 0)
		cli_fail("%s", err->message);
	return status;
}

/* Fails if an allocation did, and else returns it. */
void *cli_need(void *memory);

/* vec_push() and asprintf() that fail the program for lack of memory. */
#define cli_push(vec, ...) (vec_push(vec, __VA_ARGS__) ? (void)cli_need(NULL) : (void)0)
__printf(1, 2) char *cli_format(const char *format, ...);

/* A line on stderr that shows how far work is: on a terminal only, and not for short work. */
void progress_show(void *unused, uint64_t done, uint64_t total);
void progress_clear(void);

/* Stores the value of @text in @to and returns NULL, or returns what it expected instead. */
typedef const char *cli_parser(const char *text, void *to);

cli_parser opt_flag; /* bool; takes no value */
cli_parser opt_ignored; /* for another tool's options that mean nothing here */
cli_parser opt_string; /* const char * */
cli_parser opt_u8, opt_u32, opt_u64; /* decimal, or hex after 0x */
cli_parser opt_address; /* uint64_t: hex, as listings print it, with or without 0x */
cli_parser opt_int; /* int, not negative */
cli_parser opt_positive; /* int, above zero */
cli_parser opt_task; /* int: a process or thread to filter by; 0 is the idle task */
cli_parser opt_size; /* uint64_t bytes, from 4096, 64K, 1.5M or 1GiB */
cli_parser opt_duration; /* uint64_t nanoseconds, from 250ns, 3us, 1.5ms, 2s or 1min */
cli_parser opt_range; /* struct ptmod_range, from 0xLO-0xHI */
cli_parser opt_list; /* cli_list: every value of an option that may be repeated */
cli_parser opt_choice; /* int: the place of the value in the option's @value, "a|b|c" */

typedef VEC(const char *) cli_list;

/* A table of these ends with an empty row. A row with only @help is a heading. */
struct cli_option {
	const char *name; /* without the dashes */
	char letter; /* or 0 */
	const char *value; /* its name in the help; NULL if it takes none; "[=X]" if optional */
	cli_parser *parse; /* gets NULL as the text if there is no value */
	void *to;
	const char *help;
};

struct cli_command {
	const char *name; /* "top", "kvm stat" */
	const char *operands; /* for the help: "FUNCTION [FILE]" */
	const char *about;
	const char *example; /* one command a line */
	const struct cli_option *options;
	const struct cli_option *more_options[4]; /* tables that commands share */
	int min_operands, max_operands; /* a maximum of -1 is none */
	bool runs_command; /* the first operand ends the options */
};

/*
 * Parses the arguments after argv[0]. The operands move to the front of @argv, followed by NULL,
 * and their number is returned. --help and wrong usage end the program.
 */
int cli_parse(const struct cli_command *command, int argc, char **argv);

/* For options that would have no effect: a usage error "--NAME @why" if one of them was given. */
void cli_refuse(const char *names, const char *why); /* "csv limit" */
void cli_refuse_table(const struct cli_option *table, const char *why);

/* Whether @word is @meant but for a slip or two of the fingers. */
bool cli_is_typo(const char *word, const char *meant);

#endif
