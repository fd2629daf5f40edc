// SPDX-License-Identifier: GPL-2.0
/* libipt's reading of a trace of this process and its kernel. */
#include <cpuid.h>
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <intel-pt.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bare.h"
#include "decode.h"

#define CACHED_PAGES 1024
#define MOST_SEGMENTS 64
/* CYC gives an estimate, which may run a little ahead of the next MTC. */
#define TIME_SLACK 5000

struct findings {
	uint64_t errors, overflows, stops, ptwrites, ptwrite_sum, wakes, wrong_times, last_time;
};

static bool read_kernel(uint64_t address, uint8_t *page)
{
	static Elf64_Phdr segments[MOST_SEGMENTS];
	static Elf64_Ehdr header;
	static int kcore;

	if (!kcore) {
		kcore = open("/proc/kcore", O_RDONLY);
		if (read(kcore, &header, sizeof(header)) < 0 ||
		    pread(kcore, segments, sizeof(segments), (off_t)header.e_phoff) < 0)
			err(1, "/proc/kcore");
	}
	for (int i = 0; i < header.e_phnum && i < MOST_SEGMENTS; i++) {
		uint64_t offset = address - segments[i].p_vaddr;

		if (offset < segments[i].p_filesz)
			return pread(kcore, page, PAGE_BYTES,
				     (off_t)(segments[i].p_offset + offset)) > 0;
	}
	return false;
}

static const uint8_t *kernel_page(uint64_t address)
{
	static uint8_t pages[CACHED_PAGES][PAGE_BYTES];
	static uint64_t addresses[CACHED_PAGES];
	size_t slot = address / PAGE_BYTES % CACHED_PAGES;

	if (addresses[slot] != address && !read_kernel(address, pages[slot]))
		return NULL;
	addresses[slot] = address;
	return pages[slot];
}

/* libipt knows only VMX, so it is shown VMRESUME for VMRUN. */
static int read_code(uint8_t *bytes, size_t size, const struct pt_asid *asid, uint64_t ip,
		     void *unused)
{
	uint64_t offset = ip % PAGE_BYTES;
	const uint8_t *page = (const uint8_t *)(ip - offset);

	(void)asid;
	(void)unused;
	if (ip < GUEST_BYTES)
		page = guest_memory ? guest_memory + ip - offset : NULL;
	else if ((int64_t)ip < 0)
		page = kernel_page(ip - offset);
	if (!page)
		return -pte_nomap;
	if (size > PAGE_BYTES - offset)
		size = PAGE_BYTES - offset;
	memcpy(bytes, page + offset, size);
	if (size >= 3 && !memcmp(bytes, "\x0f\x01\xd8", 3))
		bytes[2] = 0xc3;
	return (int)size;
}

/* An instruction may continue on the next page. */
static int read_code_across(uint8_t *bytes, size_t size, const struct pt_asid *asid, uint64_t ip,
			    void *unused)
{
	int got = read_code(bytes, size, asid, ip, unused), more;

	if (got < 0 || (size_t)got == size)
		return got;
	more = read_code(bytes + got, size - got, asid, ip + got, unused);
	return more < 0 ? got : got + more;
}

static struct pt_config configure(const struct subject *subject)
{
	struct pt_config config;
	unsigned int unused;

	pt_config_init(&config);
	config.begin = subject->trace;
	config.end = subject->trace + subject->size;
	config.errata.bdm70 = 1;
	config.errata.skd007 = 1;
	config.errata.skd010 = 1;
	config.errata.skl014 = 1;
	config.mtc_freq = FIELD(subject->ctl, CTL_MTC_FREQ);
	config.nom_freq = bare_read(MSR_PLATFORM_INFO) >> 8;
	__cpuid(0x15, config.cpuid_0x15_eax, config.cpuid_0x15_ebx, unused, unused);
	config.addr_filter.config.addr_cfg = FIELD(subject->ctl, CTL_RANGES);
	config.addr_filter.addr0_a = (uintptr_t)__start_filtered;
	config.addr_filter.addr0_b = (uintptr_t)__stop_filtered - 1;
	return config;
}

static void check_time(const struct subject *subject, struct findings *found, uint64_t time)
{
	if (time > subject->end_tsc + GUEST_TSC_AHEAD / 2)
		time -= GUEST_TSC_AHEAD;
	found->wrong_times += time < subject->start_tsc || time > subject->end_tsc + TIME_SLACK ||
			      time + TIME_SLACK < found->last_time;
	found->last_time = time;
}

static void note_event(const struct subject *subject, struct findings *found,
		       const struct pt_event *event)
{
	found->overflows += event->type == ptev_overflow;
	found->stops += event->type == ptev_stop;
	found->wakes += event->type == ptev_pwrx;
	if (event->type == ptev_ptwrite) {
		found->ptwrites++;
		found->ptwrite_sum += event->variant.ptwrite.payload;
	}
	if (event->has_tsc && !event->status_update)
		check_time(subject, found, event->tsc);
}

static int decode_from_psb(struct pt_insn_decoder *decoder, int status,
			   const struct subject *subject, struct findings *found, FILE *ips)
{
	while (status >= 0) {
		struct pt_insn insn = { 0 };
		struct pt_event event;

		if (status & pts_event_pending) {
			status = pt_insn_event(decoder, &event, sizeof(event));
			if (status >= 0)
				note_event(subject, found, &event);
			continue;
		}
		if (status & pts_eos)
			return -pte_eos;
		status = pt_insn_next(decoder, &insn, sizeof(insn));
		if (insn.iclass != ptic_error)
			fprintf(ips, "%016" PRIx64 "\n", insn.ip);
	}
	return status;
}

void decode_flow(const struct subject *subject, FILE *ips, FILE *facts)
{
	struct pt_config config = configure(subject);
	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);
	struct findings found = { 0 };
	uint64_t offset;
	int status;

	if (!decoder)
		errx(1, "libipt refuses the trace");
	pt_image_set_callback(pt_insn_get_image(decoder), read_code_across, NULL);
	while ((status = pt_insn_sync_forward(decoder)) != -pte_eos) {
		status = decode_from_psb(decoder, status, subject, &found, ips);
		if (status == -pte_eos)
			break;
		pt_insn_get_offset(decoder, &offset);
		warnx("at %#" PRIx64 ": %s", offset, pt_errstr(pt_errcode(status)));
		found.errors++;
	}
	pt_insn_free_decoder(decoder);
	fprintf(facts, "errors %" PRIu64 "\noverflows %" PRIu64 "\nstops %" PRIu64 "\n",
		found.errors, found.overflows, found.stops);
	fprintf(facts, "wakes %" PRIu64 "\nwrong_times %" PRIu64 "\n", found.wakes,
		found.wrong_times);
	fprintf(facts, "ptwrites %" PRIu64 "\nptwrites_right %d\n", found.ptwrites,
		found.ptwrite_sum == work_ptwrite_sum());
}

struct census {
	uint64_t types[64];
	uint64_t entries, exits, loose_vmcs, guest_tscs, misplaced_tscs, cr3;
	uint64_t long_ips, bare_disables, psb_fups, vmcs_in_psb, bare_overflows, lone_takens;
	enum pt_packet_type last_flow;
	bool in_psb, in_guest, enabled;
};

/* What the errata change. */
static void count_flow_packet(struct census *census, const struct pt_packet *packet)
{
	enum pt_ip_compression form = packet->payload.ip.ipc;

	switch (packet->type) {
	case ppt_tip:
		census->long_ips += form == pt_ipc_update_48 || form == pt_ipc_full;
		break;
	case ppt_tip_pge:
		census->enabled = true;
		break;
	case ppt_tip_pgd:
		census->bare_disables += form == pt_ipc_suppressed;
		census->enabled = false;
		break;
	case ppt_fup:
		census->psb_fups += census->in_psb && !census->enabled;
		break;
	case ppt_tnt_8:
		census->bare_overflows += census->last_flow == ppt_ovf;
		census->lone_takens += census->last_flow == ppt_tip_pge &&
				       packet->payload.tnt.bit_size == 1 &&
				       packet->payload.tnt.payload;
		break;
	case ppt_ovf:
		break;
	default:
		return;
	}
	census->last_flow = packet->type;
}

static void count_packet(const struct subject *subject, struct census *census,
			 const struct pt_packet *packet)
{
	census->types[packet->type % 64]++;
	if (packet->type == ppt_psb || packet->type == ppt_psbend)
		census->in_psb = packet->type == ppt_psb;
	count_flow_packet(census, packet);
	census->vmcs_in_psb += packet->type == ppt_vmcs && census->in_psb;
	census->loose_vmcs += packet->type == ppt_vmcs && !census->in_psb;
	if (packet->type == ppt_pip) {
		census->entries += packet->payload.pip.nr && !census->in_guest;
		census->exits += !packet->payload.pip.nr && census->in_guest;
		census->in_guest = packet->payload.pip.nr;
		census->cr3 = packet->payload.pip.cr3;
	} else if (packet->type == ppt_tsc) {
		bool offset = packet->payload.tsc.tsc > subject->end_tsc;

		census->guest_tscs += offset;
		census->misplaced_tscs += offset != census->in_guest;
	}
}

static struct census take_census(const struct subject *subject)
{
	struct pt_config config = configure(subject);
	struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
	struct census census = { 0 };
	struct pt_packet packet;

	if (!decoder || pt_pkt_sync_set(decoder, 0) < 0)
		errx(1, "libipt refuses the trace");
	while (pt_pkt_next(decoder, &packet, sizeof(packet)) >= 0)
		count_packet(subject, &census, &packet);
	pt_pkt_free_decoder(decoder);
	return census;
}

void decode_packets(const struct subject *subject, FILE *facts)
{
	struct census census = take_census(subject);
	const struct {
		const char *name;
		uint64_t count;
	} rows[] = {
		{ "pad", census.types[ppt_pad] },
		{ "psb", census.types[ppt_psb] },
		{ "ovf", census.types[ppt_ovf] },
		{ "tnt", census.types[ppt_tnt_8] },
		{ "long_tnt", census.types[ppt_tnt_64] },
		{ "tip", census.types[ppt_tip] },
		{ "mtc", census.types[ppt_mtc] },
		{ "cyc", census.types[ppt_cyc] },
		{ "pip", census.types[ppt_pip] },
		{ "cbr", census.types[ppt_cbr] },
		{ "enables", census.types[ppt_tip_pge] },
		{ "long_ips", census.long_ips },
		{ "disables_without_ip", census.bare_disables },
		{ "psb_fups_while_off", census.psb_fups },
		{ "overflows_without_fup", census.bare_overflows },
		{ "lone_taken_branches", census.lone_takens },
		{ "vmcs_in_psb", census.vmcs_in_psb },
		{ "vmcs", census.types[ppt_vmcs] },
		{ "vm_entries", census.entries },
		{ "vm_exits", census.exits },
		{ "vmcs_outside_psb", census.loose_vmcs },
		{ "guest_tscs", census.guest_tscs },
		{ "misplaced_tscs", census.misplaced_tscs },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		fprintf(facts, "%s %" PRIu64 "\n", rows[i].name, rows[i].count);
}

uint64_t decode_last_cr3(const struct subject *subject)
{
	return take_census(subject).cr3;
}
