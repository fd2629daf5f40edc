// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* Embeds fallback.s, the start-up code that lets a program run on a CPU without PTWRITE. */
#include "cc.h"

extern const char fallback_text[];

__asm__(".pushsection .rodata\n"
	"fallback_text:\n"
	".incbin \"userspace/ptmod-cc/fallback.s\"\n"
	".byte 0\n"
	".popsection");

void fallback_write(FILE *file)
{
	fputs(fallback_text, file);
}
