// SPDX-License-Identifier: GPL-2.0
/*
 * libipt_tool WORK FACTS [OPTION...]: traces itself with no driver, and prints what libipt decodes.
 * If TRACE_FILE is set, the packets are saved there.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <x86intrin.h>

#include "bare/bare.h"
#include "bare/decode.h"

#define PAGES 255

static const struct choice {
	const char *name;
	void (*work)(void);
	uint64_t toggles;
} choices[] = {
	{ "mixed", work_mixed, 0 },
	{ "32-bit", work_32_bit, 0 },
	{ "carry", work_carry, 0 },
	{ "sleep", work_sleep, 0 },
	{ "ptwrite", work_ptwrite, CTL_PTW_EN },
	{ "guest", work_guest, CTL_OS },
	{ "travelling-guest", work_travelling_guest, CTL_OS },
	{ "kernel", NULL, CTL_OS },
	{ "no-user", NULL, CTL_USER },
	{ "no-branches", NULL, CTL_BRANCH_EN },
	{ "no-retc", NULL, CTL_DIS_RETC },
	{ "mtc", NULL, CTL_MTC_EN | 3 << 14 },
	{ "cyc", NULL, CTL_CYC_EN | 1 << 19 },
	{ "power", NULL, CTL_POWER_EN },
	{ "fup", NULL, CTL_FUP_ON_PTW },
	{ "cr3", NULL, CTL_CR3_FILTER },
	{ "filter", NULL, (uint64_t)RANGE_FILTER << 32 },
	{ "stop", NULL, (uint64_t)RANGE_STOP << 32 },
};

static const struct choice *choose(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(choices); i++) {
		if (!strcmp(choices[i].name, name))
			return &choices[i];
	}
	errx(2, "there is no choice '%s'", name);
}

static struct subject trace(const struct buffer *buffer, uint64_t ctl, void (*work)(void))
{
	struct subject subject = { .trace = buffer->data, .ctl = ctl, .start_tsc = __rdtsc() };

	bare_aim(buffer);
	bare_write(MSR_CTL, ctl);
	if (work)
		work();
	bare_write(MSR_CTL, 0);
	subject.end_tsc = __rdtsc();
	subject.size = bare_written();
	return subject;
}

/* Without BranchEn no instruction is traced, so the log stays as it is. */
static void match_own_cr3(const struct buffer *buffer)
{
	struct subject probe = trace(buffer, (CTL_PLAIN | CTL_OS) & ~CTL_BRANCH_EN, NULL);

	bare_write(MSR_CR3_MATCH, decode_last_cr3(&probe));
}

static void save(const struct subject *subject, const char *path)
{
	FILE *file = fopen(path, "w");

	if (!file || !fwrite(subject->trace, subject->size, 1, file) || fclose(file))
		err(1, "%s", path);
}

int main(int argc, char **argv)
{
	uint64_t ctl = CTL_PLAIN | CTL_TSC_EN;
	const char *path = getenv("TRACE_FILE");
	const struct choice *work;
	struct subject subject;
	struct buffer buffer;
	FILE *facts;

	if (argc < 3)
		errx(2, "usage: libipt_tool WORK FACTS [OPTION...]");
	work = choose(argv[1]);
	ctl ^= work->toggles;
	for (int i = 3; i < argc; i++)
		ctl ^= choose(argv[i])->toggles;
	bare_take_cpu();
	buffer = bare_buffer(PAGES);
	buffer.table[PAGES - 1] |= TOPA_STOP;
	if (work->work == work_guest || work->work == work_travelling_guest)
		guest_prepare();
	if (ctl & CTL_CR3_FILTER)
		match_own_cr3(&buffer);
	bare_write(MSR_ADDR0_A, (uintptr_t)__start_filtered);
	bare_write(MSR_ADDR0_A + 1, (uintptr_t)__stop_filtered - 1);
	subject = trace(&buffer, ctl, work->work);
	if (path)
		save(&subject, path);
	facts = fopen(argv[2], "w");
	if (!facts)
		err(1, "%s", argv[2]);
	if (!getenv("PACKETS_ONLY"))
		decode_flow(&subject, stdout, facts);
	decode_packets(&subject, facts);
	return fclose(facts) != 0;
}
