/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* Sets malloc() up for a long decode. */
#ifndef PTDUMP_CLI_HEAP_H
#define PTDUMP_CLI_HEAP_H

/* Call it before the workers start. @jobs is 0 for one on each CPU. */
void heap_use_huge_pages(unsigned int jobs);

#endif
