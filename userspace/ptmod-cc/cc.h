/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * ptmod-cc runs the compiler with itself as the assembler. As that, it assembles the compiler's
 * text with a mark before each instruction, plans the PTWRITEs from the machine code between the
 * marks, and assembles the text again with them.
 */
#ifndef PTMOD_CC_H
#define PTMOD_CC_H

#include <stdio.h>

#include <ptmod/instrument.h>

#include "util/vec.h"

#define MARK_PREFIX "ptmod.mark."

/* Set for the assembler if the fallback for CPUs without PTWRITE is to be left out. */
#define NO_FALLBACK_VARIABLE "PTMOD_CC_NO_FALLBACK"

/* The lines of a unit. */
struct extent {
	size_t first, last;
};

struct assembly {
	VEC(char *) lines;
	struct ptmod_unit *units;
	struct extent *extents;
	size_t nr_units;
};

/* Ends the program if an allocation failed, and else returns it. */
void *need(void *memory);

/* Returns the exit status, as a shell would. @input, if not NULL, is the file for stdin. */
int run_program(char **argv, const char *input, bool quiet);

int assembler_main(int argc, char **argv);

void assembly_read(struct assembly *assembly, FILE *file);
void assembly_free(struct assembly *assembly);

/* Text that a person wrote may rely on the sizes of its instructions. */
bool assembly_is_compiled(const struct assembly *assembly);

/* Finds the units, and their flags and targets. */
void assembly_find_units(struct assembly *assembly);

/*
 * Gives each unit its code and its next, from the marked object at @path, and plans. False if the
 * object cannot be read.
 */
bool object_plan(struct assembly *assembly, const char *path);

void fallback_write(FILE *file);

#endif
