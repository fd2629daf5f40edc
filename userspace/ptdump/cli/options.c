// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Parses a command line against tables of options, and prints the help from the same tables. */
#include <stdio.h>

#include "cli/cli.h"
#include "cli/out.h"

#define HELP_COLUMN 28
#define HELP_WIDTH 80
#define TYPO_MAX_LENGTH 40

static VEC(const struct cli_option *) given;

struct cursor {
	const struct cli_command *command;
	const struct cli_option *row;
	size_t next_table;
};

/* The next row of all of a command's tables, or NULL. */
static const struct cli_option *next_row(struct cursor *at)
{
	while (!at->row || !(at->row->name || at->row->help || at->row->letter)) {
		if (at->next_table == ARRAY_SIZE(at->command->more_options))
			return NULL;
		at->row = at->command->more_options[at->next_table++];
	}
	return at->row++;
}

#define for_each_option(option, command) \
	for (struct cursor at = { command, (command)->options, 0 }; ((option) = next_row(&at));)

static bool value_is_optional(const struct cli_option *option)
{
	return option->value && option->value[0] == '[' && option->value[1] == '=';
}

/* Continues a line that has reached @column, and starts further ones at @indent. */
static void print_wrapped(const char *text, size_t column, size_t indent)
{
	while (*text) {
		size_t length = strcspn(text, " \n");

		if (column > indent && column + 1 + length > HELP_WIDTH) {
			out_char('\n');
			column = 0;
		}
		if (column > indent) {
			out_char(' ');
			column++;
		} else {
			out_spaces(indent - column);
			column = indent;
		}
		out_bytes(text, length);
		column += length;
		text += length;
		if (*text == '\n') {
			out_char('\n');
			column = 0;
		}
		text += !!*text;
	}
	out_char('\n');
}

static void print_option(const struct cli_option *option)
{
	size_t column;

	if (!option->name && !option->letter) {
		out_printf("\n%s:\n", option->help);
		return;
	}
	if (option->letter)
		column = out_printf("  -%c%s", option->letter, option->name ? ", " : "");
	else
		column = out_printf("      ");
	if (option->name)
		column += out_printf("--%s", option->name);
	if (option->value)
		column += out_printf("%s%s", value_is_optional(option) ? "" : " ", option->value);
	if (column + 2 > HELP_COLUMN) {
		out_char('\n');
		column = 0;
	}
	print_wrapped(option->help, column, HELP_COLUMN);
}

static __noreturn void print_help(const struct cli_command *command)
{
	const struct cli_option *option;

	out_printf("Usage: ptdump %s [OPTION...]%s%s\n\n", command->name,
		   command->operands ? " " : "", command->operands ? command->operands : "");
	print_wrapped(command->about, 0, 0);
	out_str("\nOptions:\n");
	print_option(&(struct cli_option){ .name = "help", .letter = 'h', .help = "show this" });
	for_each_option(option, command)
	{
		if (option->help)
			print_option(option);
	}
	out_str(strchr(command->example, '\n') ? "\nExamples:\n" : "\nExample:\n");
	for (const char *line = command->example; *line;) {
		size_t length = strcspn(line, "\n");

		out_printf("  %.*s\n", (int)length, line);
		line += length + !!line[length];
	}
	out_close();
	exit(EXIT_DONE);
}

/* The edit distance, in which swapping two neighbours is one slip. */
bool cli_is_typo(const char *word, const char *meant)
{
	unsigned char slips[TYPO_MAX_LENGTH + 1][TYPO_MAX_LENGTH + 1];
	size_t rows = strlen(word), columns = strlen(meant);

	if (rows > TYPO_MAX_LENGTH || columns > TYPO_MAX_LENGTH)
		return false;
	if (rows >= 3 && !strncmp(word, meant, rows))
		return true;
	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			unsigned int best = i + j;

			if (i && j) {
				best = min_u64(slips[i - 1][j], slips[i][j - 1]) + 1;
				best = min_u64(best,
					       slips[i - 1][j - 1] + (word[i - 1] != meant[j - 1]));
			}
			if (i > 1 && j > 1 && word[i - 1] == meant[j - 2] &&
			    word[i - 2] == meant[j - 1])
				best = min_u64(best, slips[i - 2][j - 2] + 1);
			slips[i][j] = best;
		}
	}
	return slips[rows][columns] <= (columns > 5 ? 2 : 1);
}

static const struct cli_option *find_long(const struct cli_command *command, const char *word)
{
	char *name = cli_need(strndup(word, strcspn(word, "=")));
	const struct cli_option *option, *near = NULL;

	for_each_option(option, command)
	{
		if (option->name && !strcmp(option->name, name)) {
			free(name);
			return option;
		}
		if (option->name && !near && cli_is_typo(name, option->name))
			near = option;
	}
	if (near)
		cli_usage_error("%s has no option --%s; did you mean --%s?", command->name, name,
				near->name);
	cli_usage_error("%s has no option --%s", command->name, name);
}

static const struct cli_option *find_letter(const struct cli_command *command, char letter)
{
	const struct cli_option *option;

	for_each_option(option, command)
	{
		if (option->letter == letter)
			return option;
	}
	if (letter == 'h')
		print_help(command);
	cli_usage_error("%s has no option -%c", command->name, letter);
}

/* Only marks its options: the choices are in the table, which a parser does not see. */
const char *opt_choice(const char *text, void *to)
{
	(void)text;
	(void)to;
	return NULL;
}

static const char *choose(const char *choices, const char *text, int *to)
{
	const char *choice = choices;

	for (int i = 0; *choice; i++) {
		size_t length = strcspn(choice, "|");

		if (strlen(text) == length && !strncasecmp(choice, text, length)) {
			*to = i;
			return NULL;
		}
		choice += length + !!choice[length];
	}
	return choices;
}

/* Sets an option from @text, or if that is NULL and it needs a value, from the next argument. */
static void apply(const struct cli_option *option, const char *text, char ***next)
{
	const char *expected;
	char name[64];

	if (option->name)
		snprintf(name, sizeof(name), "--%s", option->name);
	else
		snprintf(name, sizeof(name), "-%c", option->letter);
	if (text && !option->value)
		cli_usage_error("%s takes no value", name);
	if (!text && option->value && !value_is_optional(option)) {
		text = *(*next)++;
		if (!text)
			cli_usage_error("%s needs a value: %s", name, option->value);
	}
	cli_push(&given, option);
	if (option->parse == opt_choice && text)
		expected = choose(option->value, text, option->to);
	else
		expected = option->parse(text, option->to);
	if (expected)
		cli_usage_error("%s takes %s, not '%s'", name, expected, text ? text : "");
}

static void parse_long(const struct cli_command *command, const char *word, char ***next)
{
	const char *equals = strchr(word, '=');

	if (!strcmp(word, "help"))
		print_help(command);
	apply(find_long(command, word), equals ? equals + 1 : NULL, next);
}

static void parse_letters(const struct cli_command *command, const char *letters, char ***next)
{
	while (*letters) {
		const struct cli_option *option = find_letter(command, *letters++);

		if (option->value) {
			apply(option, *letters ? letters : NULL, next);
			return;
		}
		apply(option, NULL, next);
	}
}

void cli_refuse(const char *names, const char *why)
{
	char *list = cli_format(" %s ", names);

	vec_for_each(option, &given) {
		char *word = cli_format(" %s ", (*option)->name ?: "-");

		if (strstr(list, word))
			cli_usage_error("--%s %s", (*option)->name, why);
		free(word);
	}
	free(list);
}

void cli_refuse_table(const struct cli_option *table, const char *why)
{
	for (; table->name || table->help; table++) {
		if (table->name)
			cli_refuse(table->name, why);
	}
}

int cli_parse(const struct cli_command *command, int argc, char **argv)
{
	bool options_ended = false;
	char **next = argv + 1;
	int count = 0;

	cli_set_command(command->name);
	while (next < argv + argc) {
		char *word = *next++;

		if (options_ended || word[0] != '-' || !word[1]) {
			argv[count++] = word;
			options_ended |= command->runs_command;
		} else if (!strcmp(word, "--")) {
			options_ended = true;
		} else if (word[1] == '-') {
			parse_long(command, word + 2, &next);
		} else {
			parse_letters(command, word + 1, &next);
		}
	}
	argv[count] = NULL;
	if (count < command->min_operands)
		cli_usage_error("%s needs %s", command->name, command->operands);
	if (command->max_operands >= 0 && count > command->max_operands)
		cli_usage_error("%s does not expect '%s'", command->name,
				argv[command->max_operands]);
	return count;
}
