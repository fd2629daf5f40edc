/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * What SIDEBAND_RELOCATED says of each instruction of a copy. The recorder reads the same notes to
 * take a thread out of a copy, and the decoder to give the original flow.
 */
#ifndef PTMOD_SIDEBAND_RELOCATED_H
#define PTMOD_SIDEBAND_RELOCATED_H

#include "util/base.h"

/* The name in the SIDEBAND_MAP of an arena, which holds copies. The map's offset is its number. */
#define ARENA_NAME "[ptmod-mem]"

#define RELOCATED_MAX_NOTES 512 /* in one record */

#define NOTE_RETIRES 0x01 /* once it has run, so has the original */
#define NOTE_WRITE 0x02 /* a PTWRITE of a register; with a GS prefix, of the base of FS */
#define NOTE_LOOKUP 0x04 /* it finds the copy of a target, so there is no original */
#define NOTE_LEFT 0x08 /* a PTWRITE of where the thread was taken out of the copies */
#define NOTE_ENTERED 0x10 /* and one of where it goes on */
#define NOTE_SAVED 0x20 /* the program's RAX and RCX are in the thread's area */
#define NOTE_AFTER_SYSCALL 0x40 /* RCX is to be the original's address */

/* The flags describe the moment before the instruction. */
struct copy_note {
	int32_t original; /* the program's next instruction, from the record's base */
	uint8_t size;
	uint8_t flags; /* NOTE_* */
} __attribute__((packed));

/* The note of the instruction that starts @offset bytes into the code, or NULL. */
static inline const struct copy_note *copy_note_at(const struct copy_note *notes, size_t count,
						   uint64_t offset)
{
	for (size_t i = 0; i < count; offset -= notes[i++].size) {
		if (offset < notes[i].size)
			return offset ? NULL : &notes[i];
	}
	return NULL;
}

#endif
