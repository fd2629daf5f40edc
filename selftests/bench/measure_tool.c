// SPDX-License-Identifier: GPL-2.0
/* measure_tool ROUNDS NAME COMMAND...: prints each name, its best time in ms and its peak KiB. */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/system.h"

#define MAX_COMMANDS 16
#define MAX_WORDS 256

struct command {
	const char *name;
	char *words[MAX_WORDS + 1];
	double best_ms;
	long peak_kib;
};

static void run(struct command *command)
{
	posix_spawn_file_actions_t actions;
	struct rusage usage;
	char path[PATH_MAX];
	double start, ms;
	int status;
	pid_t pid;

	/* Freeing the last round's output is no part of this one. */
	snprintf(path, sizeof(path), "%s.out", command->name);
	unlink(path);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, path, O_WRONLY | O_CREAT, 0644);

	start = monotonic_ns() / 1e6;
	if (posix_spawnp(&pid, command->words[0], &actions, NULL, command->words, environ) ||
	    wait4(pid, &status, 0, &usage) < 0 || status)
		errx(1, "%s failed", command->words[0]);
	ms = monotonic_ns() / 1e6 - start;
	posix_spawn_file_actions_destroy(&actions);

	if (!command->best_ms || ms < command->best_ms)
		command->best_ms = ms;
	if (usage.ru_maxrss > command->peak_kib)
		command->peak_kib = usage.ru_maxrss;
}

static void split(struct command *command, char *line)
{
	size_t nr_words = 0;

	while (line && nr_words < MAX_WORDS) {
		char *word = strsep(&line, " \t\n");

		if (*word)
			command->words[nr_words++] = word;
	}
	if (line || !nr_words)
		errx(2, "%s: a command has from 1 to %d words", command->name, MAX_WORDS);
}

int main(int argc, char **argv)
{
	static struct command commands[MAX_COMMANDS];
	int nr_commands = argc / 2 - 1;

	if (argc % 2 || nr_commands < 1 || nr_commands > MAX_COMMANDS)
		errx(2, "usage: measure_tool ROUNDS NAME COMMAND [NAME COMMAND...]");
	for (int i = 0; i < nr_commands; i++) {
		commands[i].name = argv[2 + 2 * i];
		split(&commands[i], argv[3 + 2 * i]);
	}
	/*
	 * Every other round goes backwards. While a slow command runs, a hypervisor takes back the
	 * free memory, and the next command would always pay for getting it again.
	 */
	for (long round = strtol(argv[1], NULL, 10); round > 0; round--) {
		for (int i = 0; i < nr_commands; i++)
			run(&commands[round % 2 ? i : nr_commands - 1 - i]);
	}
	for (int i = 0; i < nr_commands; i++)
		printf("%s %.1f %ld\n", commands[i].name, commands[i].best_ms,
		       commands[i].peak_kib);
	return 0;
}
