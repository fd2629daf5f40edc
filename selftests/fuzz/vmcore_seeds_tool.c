// SPDX-License-Identifier: GPL-2.0
/*
 * Writes the dump of a tiny kernel into the current folder, in each form that vmcore_fuzz takes. It
 * has one page of code, a loop that is patched once, and a black box of two CPUs that an oops froze.
 */
#include <elf.h>
#include <endian.h>
#include <err.h>
#include <stdio.h>
#include <zlib.h>

#include "fuzz/inputs.h"
#include "recording/open.h"
#include "uapi/blackbox.h"
#include "uapi/ptmod.h"

#define PAGE 4096ull
#define NR_PAGES (VMCORE_MEMORY_SIZE / PAGE)
#define BASE 0xffffffffc0000000ull /* where one table maps every page */
#define PRESENT 0x1
#define DATA (1ull << 63 | 0x3)

enum {
	TOP_TABLE,
	UPPER_TABLE,
	MIDDLE_TABLE,
	LAST_TABLE,
	CODE,
	BOX,
	RECORDS,
	BYTES = RECORDS + 2,
};

#define AT(page) (BASE + (page)*PAGE)
#define IP(byte) byte "\x40\0\xc0\xff\xff"

/* nop; jz .-1; mov (%rax), %eax; and at 0x10, the handler: jmp *%rax */
static const char code[] = "\x90\x74\xfd\x8b\0\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xff\xe0";
static const char packets[] = "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
			      "\x19\0\x10\0\0\0\0\0\x99\x01\x7d" IP("\0") "\x02\x23\x1c\x7d" IP(
				      "\x03") "\x6d" IP("\x10") "\x01";
static const char info[] = "OSRELEASE=6.1\nPAGESIZE=4096\nSYMBOL(init_top_pgt)=ffffffff80000000\n"
			   "NUMBER(phys_base)=0\n";

static union {
	uint8_t bytes[NR_PAGES][PAGE];
	uint64_t words[NR_PAGES][PAGE / 8];
} memory;

static void fill_cpu(struct ptmod_blackbox_cpu *cpu, uint32_t number)
{
	struct ptmod_record records[] = {
		{ PTMOD_RECORD_GAP, PTMOD_CAUSE_LENT, .tsc = 0xe00, .pid = 9, .tid = 9 },
		{ PTMOD_RECORD_BEGIN, PTMOD_CAUSE_SWITCH, .tsc = 0xf00 + number, .pid = 7,
		  .tid = 7 + number, .begin = { .turn = 1, .name = "seed" } },
		{ PTMOD_RECORD_END, PTMOD_CAUSE_FREEZE, .offset = sizeof(packets), .tsc = 0x2000 },
	};

	*cpu = (struct ptmod_blackbox_cpu){ .data = AT(BYTES + number),
					    .records = AT(RECORDS + number),
					    .data_head = sizeof(packets),
					    .record_head = ARRAY_SIZE(records),
					    .tsc = 0x2001,
					    .ip = AT(CODE) + 3,
					    .pid = 7,
					    .tid = 7 + number,
					    .state = PTMOD_BLACKBOX_CPU_STOPPED,
					    .has_ip = true };
	memcpy(memory.bytes[RECORDS + number], records, sizeof(records));
	memcpy(memory.bytes[BYTES + number], packets, sizeof(packets));
}

static void fill_memory(void)
{
	struct {
		struct ptmod_blackbox header;
		struct ptmod_blackbox_cpu cpus[2];
		struct ptmod_change changes[2];
	} box = {
		.header = { PTMOD_BLACKBOX_MAGIC, AT(BOX), PTMOD_BLACKBOX_VERSION,
			    PTMOD_BLACKBOX_OOPS, .cpus = AT(BOX) + offsetof(__typeof__(box), cpus),
			    .nr_cpus = 2, .nr_records = PTMOD_MIN_RECORDS,
			    .ring_size = PTMOD_MIN_RING_SIZE,
			    .changes = AT(BOX) + offsetof(__typeof__(box), changes),
			    .change_head = 2, .tsc = 0x2002, .tsc_khz = 1000000,
			    .options = PTMOD_OPT_MTC },
		.changes = { { 1, AT(CODE), PAGE, PTMOD_CHANGE_WRITE, "", "" },
			     { 0x3000, AT(CODE), 1, PTMOD_CHANGE_POKE, "\xf8", "\x90" } },
	};

	memory.words[TOP_TABLE][511] = UPPER_TABLE * PAGE | 0x3;
	memory.words[UPPER_TABLE][511] = MIDDLE_TABLE * PAGE | 0x3;
	memory.words[MIDDLE_TABLE][0] = LAST_TABLE * PAGE | 0x3;
	for (uint64_t page = CODE; page < NR_PAGES; page++)
		memory.words[LAST_TABLE][page] = page * PAGE | (page == CODE ? PRESENT : DATA);
	memcpy(memory.bytes[CODE], code, sizeof(code));
	fill_cpu(&box.cpus[0], 0);
	fill_cpu(&box.cpus[1], 1);
	memcpy(memory.bytes[BOX], &box, sizeof(box));
}

static uint8_t file[4 * VMCORE_MEMORY_SIZE];
static size_t file_size;

static void put_at(size_t offset, const void *bytes, size_t size)
{
	memcpy(file + offset, bytes, size);
	file_size = max_u64(file_size, offset + size);
}

#define PUT_AT(offset, type, ...) \
	put_at(offset, (type[]){ __VA_ARGS__ }, sizeof((type[]){ __VA_ARGS__ }))

static void save(const char *name)
{
	FILE *seed = fopen(name, "we");

	if (!seed || fwrite(file, file_size, 1, seed) != 1 || fclose(seed))
		err(1, "%s", name);
	memset(file, 0, sizeof(file));
	file_size = 0;
}

static void put_words(void)
{
	for (uint64_t at = 0; at < sizeof(memory); at += 8) {
		if (memory.words[at / PAGE][at % PAGE / 8])
			PUT_AT(file_size, struct guest_word,
			       { at, memory.words[at / PAGE][at % PAGE / 8] });
	}
}

#define NOTE_SIZE (24 + (sizeof(info) + 2) / 4 * 4)

static void put_note(size_t offset)
{
	PUT_AT(offset, Elf64_Nhdr, { sizeof("VMCOREINFO"), strlen(info), 0 });
	put_at(offset + 12, "VMCOREINFO", sizeof("VMCOREINFO"));
	put_at(offset + 24, info, sizeof(info));
}

static void put_elf(void)
{
	const size_t notes = sizeof(Elf64_Ehdr) + 2 * sizeof(Elf64_Phdr), pages = 512;

	PUT_AT(0, Elf64_Ehdr,
	       { .e_ident = ELFMAG "\2\1\1",
		 .e_type = ET_CORE,
		 .e_machine = EM_X86_64,
		 .e_version = EV_CURRENT,
		 .e_phoff = sizeof(Elf64_Ehdr),
		 .e_ehsize = sizeof(Elf64_Ehdr),
		 .e_phentsize = sizeof(Elf64_Phdr),
		 .e_phnum = 2 });
	PUT_AT(file_size, Elf64_Phdr, { PT_NOTE, .p_offset = notes, .p_filesz = NOTE_SIZE },
	       { PT_LOAD, .p_offset = pages, .p_filesz = sizeof(memory),
		 .p_memsz = sizeof(memory) });
	put_note(notes);
	put_at(pages, &memory, sizeof(memory));
}

/* The header, a sub-header, two bitmaps, and a table of the pages. Each begins a block. */
static void put_compressed(void)
{
	const size_t table = 4 * PAGE, note = PAGE + 512;

	put_at(0, DUMP_COMPRESSED, strlen(DUMP_COMPRESSED));
	PUT_AT(8, uint32_t, 6); /* the version */
	put_at(12, "Linux", 5);
	put_at(12 + 4 * 65, "x86_64", 6);
	/* zlib; the size of a block; those of the sub-header and the bitmaps; pages; CPUs. */
	PUT_AT(424, uint32_t, 1, PAGE, 1, 2, NR_PAGES, 0, 0, 0, 0, 1);
	PUT_AT(PAGE + 32, uint64_t, note + 24, strlen(info), note, NOTE_SIZE);
	PUT_AT(PAGE + 96, uint64_t, NR_PAGES);
	put_note(note);
	PUT_AT(2 * PAGE, uint32_t, (1 << NR_PAGES) - 1);
	PUT_AT(3 * PAGE, uint32_t, (1 << NR_PAGES) - 1);
	file_size = table + 24 * NR_PAGES;
	for (size_t page = 0; page < NR_PAGES; page++) {
		uLongf size = PAGE;

		if (compress(file + file_size, &size, memory.bytes[page], PAGE) != Z_OK)
			errx(1, "cannot compress");
		PUT_AT(table + 24 * page, uint64_t, file_size, size | 1ull << 32, 0);
		file_size += size;
	}
}

/* The second half comes first. */
static void flatten(void)
{
	static uint8_t whole[sizeof(file)];
	size_t size = file_size, half = size / 2;

	memcpy(whole, file, size);
	memset(file, 0, size);
	put_at(0, DUMP_FLATTENED, sizeof(DUMP_FLATTENED));
	PUT_AT(16, uint64_t, htobe64(1), htobe64(1));
	file_size = PAGE;
	PUT_AT(file_size, uint64_t, htobe64(half), htobe64(size - half));
	put_at(file_size, whole + half, size - half);
	PUT_AT(file_size, uint64_t, 0, htobe64(half));
	put_at(file_size, whole, half);
	PUT_AT(file_size, uint64_t, UINT64_MAX, UINT64_MAX);
}

int main(void)
{
	fill_memory();
	put_words();
	save("words");
	put_elf();
	save("elf");
	put_compressed();
	save("compressed");
	put_compressed();
	flatten();
	save("flattened");
	return 0;
}
