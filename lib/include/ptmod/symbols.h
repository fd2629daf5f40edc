/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/*
 * Names, source lines and bytes for the code of a trace.
 *
 * An object is a file of code, and a mapping is an object at a load address; the decoder gives a
 * mapping's number with every address. An "ip" is an address as it ran. An "address" is the
 * object's own, as in its ELF file: ip - bias.
 *
 * Threads may call all of this at once. Everything is loaded on first use, and what is returned
 * lasts until the trace is closed. Strings come from the file: escape them when printing.
 */
#ifndef PTMOD_SYMBOLS_H
#define PTMOD_SYMBOLS_H

#include <ptmod/trace.h>

#define PTMOD_MAX_BUILD_ID 32

enum ptmod_object_kind {
	PTMOD_OBJECT_FILE, /* the vdso too */
	PTMOD_OBJECT_FLAT, /* bytes without headers */
	PTMOD_OBJECT_ANONYMOUS, /* memory without a file */
	PTMOD_OBJECT_JIT,
	PTMOD_OBJECT_KERNEL, /* or one of its modules, or BPF */
	PTMOD_OBJECT_GUEST,
};

struct ptmod_object {
	const char *path; /* when it was traced, or such as "[vdso]" and "[kernel]" */
	const char *name; /* the last part of @path */
	uint32_t index;
	uint32_t kind; /* enum ptmod_object_kind */
	uint64_t stored_bytes; /* that the recording holds of it, uncompressed */
	uint32_t build_id_size; /* 0 if it has none */
	uint8_t build_id[PTMOD_MAX_BUILD_ID];
};

struct ptmod_mapping {
	const struct ptmod_object *object;
	uint64_t first, last; /* ips */
	uint64_t bias;
	uint64_t offset; /* of @first in the file */
	uint64_t cr3, vmcs; /* that it is bound to, or 0 */
	int32_t pid; /* the first process that had it, or -1 */
	int32_t vm; /* the VMM's pid for guest code, else -1 */
};

#define PTMOD_FUNCTION_PLT 0x1 /* a stub, named as "puts@plt" */
#define PTMOD_FUNCTION_COLD 0x2 /* a part split off another, named as "main.cold" */
#define PTMOD_FUNCTION_UNNAMED 0x4 /* known from unwind tables alone, named as "gzip+0x4a20" */

/* Each function has one of these, so its pointer can serve as a key. Aliases count as one. */
struct ptmod_function {
	const struct ptmod_object *object;
	const char *name; /* demangled; C++ with parameters only if overloaded, Rust without hash */
	const char *symbol; /* as in the file */
	uint64_t address, size;
	uint32_t flags; /* PTMOD_FUNCTION_* */
};

/* A place in the source. This struct never grows. */
struct ptmod_source {
	const char *file; /* within an object, equal paths are equal pointers */
	const char *function; /* demangled; only from ptmod_inlines_at(), and may be NULL */
	uint32_t line, column;
};

/* Code that belongs to one line. This struct never grows. */
struct ptmod_line {
	uint64_t address;
	const char *file;
	uint32_t size;
	uint32_t line;
	bool statement; /* DWARF's is_stmt */
};

/* A section or a segment. This struct never grows. */
struct ptmod_bytes {
	const uint8_t *bytes;
	uint64_t address, size;
	uint64_t offset; /* in the file */
	bool writable; /* the program may have changed these bytes */
};

/* Each returns NULL past the last. Objects count from 0, and mappings from 1. */
PTMOD_API const struct ptmod_object *ptmod_object_get(struct ptmod_trace *trace, uint32_t index);
PTMOD_API const struct ptmod_mapping *ptmod_mapping_get(struct ptmod_trace *trace,
							uint32_t mapping);

/* Why there is no code, as a sentence that says what to do; NULL if nothing is wrong. */
PTMOD_API const char *ptmod_object_problem(const struct ptmod_object *object);

/* The same for a gap's mapping, which may be 0. */
PTMOD_API const char *ptmod_mapping_problem(struct ptmod_trace *trace, uint32_t mapping);

/* The function that holds @ip, or NULL. It starts at the ip function->address + bias. */
PTMOD_API const struct ptmod_function *ptmod_function_at(struct ptmod_trace *trace,
							 uint32_t mapping, uint64_t ip);

/* The line of @ip, in the innermost inlined function: 0, or -ENOENT. */
PTMOD_API int ptmod_source_at(struct ptmod_trace *trace, uint32_t mapping, uint64_t ip,
			      struct ptmod_source *source);

/*
 * The frames at @ip, innermost first; the last is the function that was not inlined. Each but
 * the first has the line of its call. Returns how many were stored: 0 without DWARF.
 */
PTMOD_API size_t ptmod_inlines_at(struct ptmod_trace *trace, uint32_t mapping, uint64_t ip,
				  struct ptmod_source *frames, size_t max_frames);

/*
 * Finds the functions of all objects that have @name as their name, symbol or alias, in any of the
 * spellings of ptdump(1), but not as a pattern. Stores up to @max, and returns how many there are.
 */
PTMOD_API size_t ptmod_function_find(struct ptmod_trace *trace, const char *name,
				     const struct ptmod_function **functions, size_t max);

/* Lists in @text, for a message, a few names that are like @name. Returns 0 if there is none. */
PTMOD_API size_t ptmod_function_suggest(struct ptmod_trace *trace, const char *name, char *text,
					size_t size);

/* An object's functions in order of address; NULL past the last. */
PTMOD_API const struct ptmod_function *ptmod_object_function(const struct ptmod_object *object,
							     size_t index);

/* All its lines in order of address. Returns how many: 0 without DWARF. */
PTMOD_API size_t ptmod_object_lines(const struct ptmod_object *object,
				    const struct ptmod_line **lines);

/* Its executable segments: 0, or -ENOENT past the last. */
PTMOD_API int ptmod_object_code(const struct ptmod_object *object, size_t index,
				struct ptmod_bytes *segment);

/* The ELF section called @name: 0, or -ENOENT. */
PTMOD_API int ptmod_object_section(const struct ptmod_object *object, const char *name,
				   struct ptmod_bytes *section);

/* The file's bytes, code or data, from @address to the end of its segment: 0, or -ENOENT. */
PTMOD_API int ptmod_object_bytes(const struct ptmod_object *object, uint64_t address,
				 struct ptmod_bytes *bytes);

/* Names for guest code. Set one of @kallsyms and @elf. */
struct ptmod_guest_symbols_opts {
	size_t size;
	const char *kallsyms; /* a copy of the guest's /proc/kallsyms */
	const char *elf; /* a vmlinux, or a program of the guest's */
	uint64_t base; /* added to @elf's addresses; with 0 it is worked out from the code */
	uint64_t cr3; /* only in this address space; 0 is all */
	int32_t vm; /* only in this VMM's guest; 0 is all */
};

/* Call it before decoding starts. */
PTMOD_API int ptmod_trace_add_guest_symbols(struct ptmod_trace *trace,
					    const struct ptmod_guest_symbols_opts *opts,
					    struct ptmod_error *err);

#endif
