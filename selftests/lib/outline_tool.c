// SPDX-License-Identifier: GPL-2.0
/* outline_tool FILE: prints the questions that outlines and blocks answer differently. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/answers.h"

int main(int argc, char **argv)
{
	struct asking quick = { .min_ns = 20000 }, detailed;
	struct ptmod_error error;
	char *function;

	if (argc != 2)
		errx(2, "usage: outline_tool FILE");
	if (ptmod_trace_open(&quick.trace, argv[1], NULL, &error))
		errx(1, "%s", error.message);
	function = busy_function(quick.trace, 3);
	quick.function = function ?: "main";
	detailed = quick;
	detailed.block_by_block = true;
	for (enum question i = 0; i < NR_QUESTIONS; i++) {
		if (answer(&quick, i) != answer(&detailed, i))
			puts(question_names[i]);
	}
	free(function);
	ptmod_trace_close(quick.trace);
	return 0;
}
