// SPDX-License-Identifier: GPL-2.0
/* cflags: -O1 -fPIE -pie -s */
/*
 * planted [FILE]: a program to fuzz. It crashes on an input that starts with "BUG!". A few whole
 * words, which a fuzzer will not find, make it misbehave in other ways.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile unsigned int depth;

static void parse(const volatile char *input)
{
	if (input[0] == 'B') {
		depth++;
		if (input[1] == 'U') {
			depth++;
			if (input[2] == 'G') {
				depth++;
				if (input[3] == '!')
					abort();
			}
		}
	}
}

/* Each call leaves the program, which takes 14 bytes of trace. */
static void spin(unsigned long count)
{
	static const char *volatile text = "";

	while (count--)
		depth += strlen(text);
}

/* The C library finds the first thread by an id that it has stored. */
static void *signal_first_thread(void *first)
{
	pthread_kill(*(pthread_t *)first, SIGUSR1);
	return NULL;
}

int main(int argc, char **argv)
{
	int fd = argc > 1 ? open(argv[1], O_RDONLY) : STDIN_FILENO;
	pthread_t first = pthread_self(), second;
	char input[64] = "";

	if (read(fd, input, sizeof(input) - 1) < 0)
		return 2;
	parse(input);
	if (!strcmp(input, "run for ever"))
		spin(-1);
	if (!strcmp(input, "run for long"))
		spin(200000);
	if (!strcmp(input, "leave a child") && !fork())
		spin(-1);
	if (!strcmp(input, "signal a thread") &&
	    !pthread_create(&second, NULL, signal_first_thread, &first))
		pthread_join(second, NULL);
	return strcmp(input, "exit with 7") ? 0 : 7;
}
