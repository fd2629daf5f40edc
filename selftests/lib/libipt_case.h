/* SPDX-License-Identifier: GPL-2.0 */
/* libipt on a case of the corpus. A failure ends the program. */
#ifndef SELFTESTS_LIBIPT_CASE_H
#define SELFTESTS_LIBIPT_CASE_H

#include <intel-pt.h>

#include "lib/corpus.h"

/* The code of a case, with the section cache on. */
struct pt_image *libipt_image(const struct corpus_case *found);
struct pt_config libipt_config(const struct corpus_case *found, const void *bytes, size_t size);

/* Adds to @map as ptmod_edges_add() should, from the instruction decoder alone. */
void libipt_edges(const struct pt_config *config, struct pt_image *image, uint8_t *map,
		  size_t map_size);

#endif
