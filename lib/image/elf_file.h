/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* An ELF file on a blob. libelf takes no locks, so one thread at a time may use it. */
#ifndef PTMOD_IMAGE_ELF_FILE_H
#define PTMOD_IMAGE_ELF_FILE_H

#include <gelf.h>

#include <ptmod/symbols.h>

#include "image/blob.h"

struct build_id {
	uint32_t size;
	uint8_t bytes[PTMOD_MAX_BUILD_ID];
};

/* A zeroed one is closed. */
struct elf_file {
	struct blob blob;
	Elf *elf; /* NULL if the blob is no ELF file */
};

/* Reads the headers in @file->blob: true if it is a little-endian ELF file. */
bool elf_file_parse(struct elf_file *file);
void elf_file_close(struct elf_file *file);

/* The program header at @index; false past the last. */
bool elf_file_segment(const struct elf_file *file, size_t index, GElf_Phdr *header);

/* Steps through the sections. Start with NULL; returns NULL after the last. */
Elf_Scn *elf_file_next(struct elf_file *file, Elf_Scn *section, GElf_Shdr *header,
		       const char **name);
Elf_Scn *elf_file_section(struct elf_file *file, const char *name, GElf_Shdr *header);

/* A section's content, or NULL if it has none or is damaged. */
Elf_Data *elf_file_data(struct elf_file *file, Elf_Scn *section);

/* The size is 0 if the file has none. */
struct build_id elf_file_build_id(struct elf_file *file);

struct build_id build_id_from(const void *bytes, size_t size);

/* perf pads short IDs with zeros and cuts long ones to 20 bytes, and this allows for both. */
bool build_id_equal(const struct build_id *a, const struct build_id *b);

#define BUILD_ID_TEXT_SIZE (2 * PTMOD_MAX_BUILD_ID + 1)
const char *build_id_text(const struct build_id *id, char text[BUILD_ID_TEXT_SIZE]);

#endif
