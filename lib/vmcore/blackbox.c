// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Finds the black box in a kernel's memory, checks its header, and writes what it says of itself.
 * Only the page tables are needed to find it, so a kernel without symbols still gets an answer.
 */
#include <stdio.h>
#include <time.h>

#include "recording/ptm/sideband_writer.h"
#include "vmcore/blackbox.h"

/* The lowest that modules begin at, with KASLR and without. */
#define MODULES_START 0xffffffffa0000000ull
#define MODULES_END 0xffffffffff000000ull
#define MAX_SEARCHED (MODULES_END - MODULES_START)
#define MAX_PAGE_SIZE (2 << 20)
#define CLOCK_SHIFT 32
#define NS_PER_MS 1000000ull
#define NS_PER_SECOND 1000000000ull

struct search {
	const struct guest_memory *memory;
	struct ptmod_blackbox *header;
	uint64_t searched;
	bool found, saw_code;
};

static bool search_page(void *arg, const struct guest_place *place, uint64_t size)
{
	struct search *search = arg;

	search->saw_code |= place->executable;
	if (size > MAX_PAGE_SIZE)
		return true;
	for (uint64_t at = 0; place->writable && at < size && !search->found; at += GUEST_PAGE_SIZE)
		search->found = guest_read(search->memory, place->physical + at, search->header,
					   sizeof(*search->header)) &&
				search->header->magic == PTMOD_BLACKBOX_MAGIC &&
				search->header->address == place->address + at;
	search->searched += size;
	return !search->found && search->searched < MAX_SEARCHED;
}

static bool is_power_of_2_between(uint64_t value, uint64_t least, uint64_t most)
{
	return !(value & (value - 1)) && value >= least && value <= most;
}

static int check_header(const struct blackbox *box, struct ptmod_error *err)
{
	const struct ptmod_blackbox *header = &box->header;

	if (header->version != PTMOD_BLACKBOX_VERSION)
		return error_set(
			err, -EPROTO,
			"the black box in %s is of version %u, not %d; use the ptdump that "
			"came with its module",
			box->name, header->version, PTMOD_BLACKBOX_VERSION);
	if (header->state == PTMOD_BLACKBOX_OFF)
		return error_set(err, -ENODATA,
				 "%s has no black box: ptmod was loaded without one; load it with "
				 "'modprobe ptmod blackbox=4M'",
				 box->name);
	if (header->state < PTMOD_BLACKBOX_PAUSED)
		return error_set(
			err, -ENODATA,
			"the black box in %s had not stopped, so its rings cannot be trusted; "
			"take the dump after a panic, as by 'echo c >/proc/sysrq-trigger'",
			box->name);
	if (header->state > PTMOD_BLACKBOX_PANIC || !header->tsc_khz || !header->nr_cpus ||
	    header->nr_cpus > BLACKBOX_MAX_CPUS || header->cpu >= header->nr_cpus ||
	    !is_power_of_2_between(header->ring_size, PTMOD_MIN_RING_SIZE, PTMOD_MAX_RING_SIZE) ||
	    !is_power_of_2_between(header->nr_records, PTMOD_MIN_RECORDS, PTMOD_MAX_RECORDS))
		return error_set(err, -EBADMSG,
				 "the black box in %s is damaged: its header has been overwritten",
				 box->name);
	return 0;
}

static int find_header(struct blackbox *box, const struct guest_memory *memory,
		       const struct guest_root *root, struct ptmod_error *err)
{
	struct search search = { .memory = memory, .header = &box->header };
	struct guest_walk walk = { MODULES_START, MODULES_END - 1, search_page, .arg = &search,
				   .data = true };

	guest_walk(memory, root, &walk);
	if (search.found)
		return check_header(box, err);
	/* A kernel that has no modules at all still has its text. */
	walk.first = LINUX_KERNEL_BASE;
	walk.data = false;
	guest_walk(memory, root, &walk);
	if (!search.saw_code)
		return error_set(
			err, -EBADMSG,
			"%s lacks the kernel's page tables: it is damaged or cut off; save it "
			"again, on a disk with room",
			box->name);
	return error_set(
		err, -ENODATA,
		"%s has no black box: ptmod was not loaded, or the dump is cut off; load it "
		"with 'modprobe ptmod blackbox=4M'",
		box->name);
}

static int read_cpus(struct blackbox *box, struct ptmod_error *err)
{
	box->cpus = calloc(box->header.nr_cpus, sizeof(*box->cpus));
	if (!box->cpus)
		return error_nomem(err);
	if (!linux_read(&box->kernel, box->header.cpus, box->cpus,
			box->header.nr_cpus * sizeof(*box->cpus)) ||
	    (box->header.state != PTMOD_BLACKBOX_PAUSED && !box->cpus[box->header.cpu].tsc))
		return error_set(err, -EBADMSG,
				 "%s lacks the black box's list of CPUs: it is damaged or cut off; "
				 "save it again",
				 box->name);
	return 0;
}

static void add_fact(struct output *output, const char *key, const char *text)
{
	struct sideband fact = sideband_fact(key, text);

	output_record(output, &fact);
}

/* With this clock, --absolute shows the times of the kernel's log. */
static void add_facts(const struct blackbox *box, const char *release)
{
	const struct ptmod_blackbox *header = &box->header;
	struct output *output = writer_output(box->writer);
	struct sideband clock = {
		.type = SIDEBAND_CLOCK,
		.clock = { 0, (NS_PER_MS << CLOCK_SHIFT) / header->tsc_khz, CLOCK_SHIFT },
	};
	time_t seconds = (time_t)(header->wall_ns / NS_PER_SECOND);
	char text[64];
	struct tm parts;

	clock.clock.zero = header->log_ns - clock_to_ns(&clock, header->tsc);
	output_record(output, &clock);
	add_fact(output, "scope", "everything, kernel mode");
	snprintf(text, sizeof(text), "black box, rings of %llu KiB", header->ring_size >> 10);
	add_fact(output, "mode", text);
	add_fact(output, "kernel", release);
	if (gmtime_r(&seconds, &parts) && strftime(text, sizeof(text), "%F %T UTC", &parts))
		add_fact(output, "date", text);
}

static void add_stops(const struct blackbox *box)
{
	const struct ptmod_blackbox *header = &box->header;
	struct output *output = writer_output(box->writer);
	bool is_oops = header->state == PTMOD_BLACKBOX_OOPS;
	struct sideband snapshot = { SIDEBAND_SNAPSHOT, .cpu = -1,	    .pid = -1,
				     .tid = -1,		.tsc = header->tsc, .name = "request" };

	for (uint32_t i = 0; i < header->nr_cpus && header->state != PTMOD_BLACKBOX_PAUSED; i++) {
		const struct ptmod_blackbox_cpu *cpu = &box->cpus[i];
		struct sideband stop = { SIDEBAND_KERNEL_STOP,
					 .flags = cpu->has_ip ? SIDEBAND_HAS_IP : 0,
					 .cpu = (int32_t)i,
					 .pid = (int32_t)cpu->pid,
					 .tid = (int32_t)cpu->tid,
					 .tsc = cpu->tsc,
					 .stop = { cpu->ip, PTMOD_STOP_BYSTANDER } };

		if (i == header->cpu) {
			stop.stop.kind = is_oops ? PTMOD_STOP_OOPS : PTMOD_STOP_PANIC;
			snapshot.cpu = stop.cpu;
			snapshot.pid = stop.pid;
			snapshot.tid = stop.tid;
			snapshot.name = is_oops ? "oops" : "panic";
		}
		if (!cpu->tsc)
			continue;
		output_record(output, &stop);
		/* It may have changed its name since it got the CPU. */
		blackbox_add_name(box, cpu->pid, cpu->tid, cpu->tsc, cpu->name);
	}
	output_record(output, &snapshot);
}

static int write_recording(struct blackbox *box, const char *release, int fd,
			   struct ptmod_error *err)
{
	struct writer_opts opts = { .fd = fd, .no_compression = true };
	int ret = writer_open(&box->writer, &opts, err), written;

	if (ret)
		return ret;
	add_facts(box, release);
	add_stops(box);
	ret = blackbox_add_rings(box, err) ?: blackbox_add_code(box, err);
	written = writer_close(box->writer, NULL, NULL);
	if (written)
		return error_set(err, written,
				 "cannot unpack the black box of %s: %s; set TMPDIR to a directory "
				 "with room",
				 box->name, strerror(-written));
	return ret;
}

int blackbox_convert(const struct guest_memory *memory, const struct guest_root *root,
		     const char *name, const char *release, int fd, struct ptmod_error *err)
{
	struct blackbox box = { .name = name };
	int ret = find_header(&box, memory, root, err);

	if (ret)
		return ret;
	/* Without kallsyms, the code has no names but still decodes. */
	if (!guest_linux_open(&box.kernel, memory, root))
		box.kernel = (struct guest_linux){ .memory = memory, .root = *root };
	ret = read_cpus(&box, err) ?: write_recording(&box, release, fd, err);
	guest_linux_close(&box.kernel);
	free(box.cpus);
	return ret;
}
