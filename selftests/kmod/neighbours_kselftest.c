// SPDX-License-Identifier: GPL-2.0
/* Living beside perf, other agents, VMX and CPU hotplug. */
#include <sys/klog.h>

#include "support/harness.h"
#include "support/perf.h"

#define COUNT 2000
#define MSR_RTIT_STATUS 0x571
#define CTL_TOPA 0x100
#define CTL_BRANCH_EN 0x2000
#define STATUS_STOPPED 0x20
#define CONSOLE_LEVEL "/proc/sys/kernel/printk"
#define SYSLOG_READ_CLEAR 4
#define SYSLOG_CLEAR 5
#define NEED_PERF() NEED(perf_pt_type() >= 0, "perf has no intel_pt driver")

TEST(perf_is_refused_while_ptmod_traces)
{
	struct session *session;
	int fd;

	NEED_PERF();
	session = session_start(config_for(0));
	EXPECT_EQ(-1, perf_open_pt(0, -1));
	EXPECT_EQ(EBUSY, errno);
	EXPECT_EQ(-1, perf_open_pt(-1, nth_cpu(0)));
	EXPECT_EQ(EBUSY, errno);
	count_up(0, COUNT);
	session_stop(session);
	EXPECT_TRUE(traced_whole(session, getpid(), COUNT));
	session_close(session);
	fd = perf_open_pt(0, -1);
	EXPECT_GE(fd, 0);
}

TEST(ptmod_is_refused_while_perf_traces)
{
	struct ptmod_config config = config_for(0);
	int control = control_open();

	NEED_PERF();
	for (int per_cpu = 0; per_cpu < 2; per_cpu++) {
		int fd = per_cpu ? perf_open_pt(-1, nth_cpu(1)) : perf_open_pt(0, -1);

		ASSERT_GE(fd, 0);
		EXPECT_EQ(EBUSY, configure(control, &config));
		EXPECT_EQ(PTMOD_REASON_BUSY_PERF, config.refusal.reason);
		close(fd);
		EXPECT_TRUE(all_is_free());
	}
	EXPECT_EQ(0, configure(control, &config));
}

static void use_every_msr(void)
{
	struct ptmod_ip_range range = { place_in_program(digit_stubs), PAGE, PTMOD_RANGE_FILTER,
					0 };
	struct session *session = session_start(config_for(0));

	must(!common_caps().nr_ranges || !session_set_range(session, range));
	count_up(0, COUNT);
	session_close(session);
}

/* Return: how many bytes perf found in its own buffer. */
static size_t trace_with_perf(void)
{
	struct perf_ring ring = perf_map(perf_open_pt(0, -1), 256 * KIB);
	size_t bytes;

	must(!ioctl(ring.fd, PERF_EVENT_IOC_ENABLE, 0));
	count_up(0, 100);
	must(!ioctl(ring.fd, PERF_EVENT_IOC_DISABLE, 0));
	bytes = ring.page->aux_head;
	must(memmem(ring.aux, bytes, "\x02\x82\x02\x82\x02\x82\x02\x82", 8));
	perf_close(&ring);
	return bytes;
}

TEST(perf_traces_again_afterwards)
{
	NEED_PERF();
	pin_to(nth_cpu(0));
	for (int i = 0; i < 3; i++) {
		EXPECT_GE(trace_with_perf(), 100 * BYTES_PER_NUMBER);
		use_every_msr();
	}
}

TEST(msrs_are_left_as_they_were_found)
{
	const uint32_t numbers[] = { MSR_RTIT_CTL, 0x560, 0x561, 0x580, 0x581 };
	size_t count = common_caps().nr_ranges ? ARRAY_SIZE(numbers) : 3;
	uint64_t before[ARRAY_SIZE(numbers)], after;

	pin_to(nth_cpu(0));
	for (size_t i = 0; i < count; i++)
		NEED(read_msr(nth_cpu(0), numbers[i], &before[i]), "needs the msr module");
	use_every_msr();
	for (size_t i = 0; i < count; i++) {
		ASSERT_TRUE(read_msr(nth_cpu(0), numbers[i], &after));
		EXPECT_EQ(before[i], after);
	}
}

TEST(perfs_samples_keep_coming)
{
	const uint32_t count = 10 * COUNT, period = 20000;
	struct ptmod_config config = config_for(0);
	struct child child = child_start(count_job, count);
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.config = PERF_COUNT_HW_INSTRUCTIONS,
		.sample_period = period,
		.exclude_kernel = 1,
	};
	int fd = perf_open(&attr, child.pid, -1);
	struct session *session;
	struct perf_ring ring;
	uint64_t instructions;

	NEED(fd >= 0, "no performance counters");
	ring = perf_map(fd, 0);
	config.pid = child.pid;
	config.mode = PTMOD_MODE_LOSSLESS;
	config.ring_size = 32 * KIB;
	session = session_start(config);
	session_finish(session, &child);
	EXPECT_TRUE(traced_whole(session, child.pid, count));
	ASSERT_EQ(sizeof(instructions), read(fd, &instructions, sizeof(instructions)));
	EXPECT_GT(instructions, 10 * period);
	EXPECT_GE(ring.page->data_head / sizeof(struct perf_event_header),
		  instructions / period / 2);
}

TEST(unknown_agent_is_left_alone)
{
	struct ptmod_config config = config_for(0);
	unsigned int cpu = nth_cpu(1);
	uint64_t ctl, status;
	int error;

	NEED(may_disrupt() && read_msr(cpu, MSR_RTIT_CTL, &ctl), "writes MSRs");
	ASSERT_TRUE(read_msr(cpu, MSR_RTIT_STATUS, &status));
	/* With Stopped set, the CPU writes nothing. */
	NEED(write_msr(cpu, MSR_RTIT_STATUS, STATUS_STOPPED), "may not write MSRs");
	ASSERT_TRUE(write_msr(cpu, MSR_RTIT_CTL, CTL_TOPA | CTL_BRANCH_EN | CTL_TRACE_EN));
	error = configure(control_open(), &config);
	EXPECT_FALSE(all_is_free());
	write_msr(cpu, MSR_RTIT_CTL, CTL_TOPA | CTL_BRANCH_EN);
	write_msr(cpu, MSR_RTIT_CTL, ctl);
	write_msr(cpu, MSR_RTIT_STATUS, status);
	EXPECT_EQ(EBUSY, error);
	EXPECT_EQ(PTMOD_REASON_BUSY_OTHER, config.refusal.reason);
	EXPECT_EQ(cpu, config.refusal.cpu);
}

/* The kernel reports an NMI that nobody claims. Level 0 keeps even that off the console. */
TEST(an_nmi_of_another_source_is_never_claimed)
{
	static char log[4 * MIB];
	struct ptmod_config config = config_for(0);
	long level = read_number(CONSOLE_LEVEL), strays, reported = 0;
	char text[32];

	NEED(on_model(), "cannot send an NMI");
	config.mode = PTMOD_MODE_FLIGHT;
	/* A PMI that comes too soon takes the place of the stray NMI. */
	config.ring_size = 256 * KIB;
	ASSERT_EQ(0, write_text(CONSOLE_LEVEL, "0"));
	klogctl(SYSLOG_CLEAR, NULL, 0);
	strays = model_counter("stray_nmis");
	model_set("stray-nmi");
	for (int tries = 0; tries < 20 && model_counter("stray_nmis") < strays + 8; tries++)
		session_close(session_trace(config, count_job, 15 * COUNT));
	model_set("stray-nmi=0");
	sleep_ms(100);
	strays = model_counter("stray_nmis") - strays;
	ASSERT_GE(klogctl(SYSLOG_READ_CLEAR, log, sizeof(log) - 1), 0);
	snprintf(text, sizeof(text), "%ld", level);
	write_text(CONSOLE_LEVEL, text);
	for (const char *at = log; (at = strstr(at, "NMI received for unknown reason")); at++)
		reported++;
	EXPECT_GT(strays, 2);
	/* The kernel itself swallows one that follows two PMIs at one address. */
	EXPECT_GE(reported, strays - 1 - strays / 8);
}

#define NEED_VMX_CONFLICT() \
	NEED(common_caps().flags &PTMOD_CPU_NO_TRACE_IN_VMX, "the CPU can trace under VMX")

TEST(vmx_gives_a_refusal)
{
	struct ptmod_config config = config_for(0);
	struct session *session;

	NEED_VMX_CONFLICT();
	NEED(on_model(), "cannot switch VMX on");
	session = session_open(config);
	model_set("vmxon");
	EXPECT_TRUE(caps_of(0).flags & PTMOD_CPU_VMX_ON);
	EXPECT_EQ(EBUSY, request(session->fd, PTMOD_IOC_START, NULL));
	session_close(session);
	EXPECT_EQ(EBUSY, configure(control_open(), &config));
	model_set("vmxon=0");
	EXPECT_EQ(PTMOD_REASON_VMX, config.refusal.reason);
}

TEST(vmx_during_a_trace_gives_a_gap)
{
	struct session *session;
	struct tally found;

	NEED_VMX_CONFLICT();
	NEED(on_model(), "cannot switch VMX on");
	session = session_start(config_for(0));
	count_up(0, 100);
	model_set("vmxon");
	count_up(100, 100);
	model_set("vmxon=0");
	count_up(200, 100);
	session_stop(session);
	found = tally(session, getpid());
	EXPECT_GE(count_records(session, PTMOD_RECORD_GAP, PTMOD_CAUSE_VMX), 1);
	EXPECT_EQ(0, found.wrong);
	EXPECT_EQ(200, found.numbers);
}

#define NEED_HOTPLUG() \
	NEED(may_disrupt() && nr_online_cpus() > 1 && set_online(nth_cpu(1), true), "no hotplug")

TEST(cpu_goes_and_comes_back_during_a_trace)
{
	struct ptmod_config config = config_for(0);
	unsigned int cpu = nth_cpu(1);

	NEED_HOTPLUG();
	for (config.scope = PTMOD_SCOPE_THREAD; config.scope <= PTMOD_SCOPE_CPU; config.scope++) {
		struct session *session = session_start(config);

		for (int i = 0; i < 2; i++) {
			pin_to(cpu);
			count_up(i * 200, 100);
			ASSERT_TRUE(set_online(cpu, false));
			count_up(i * 200 + 100, 100);
			EXPECT_EQ(PTMOD_CPU_BUSY,
				  caps_of(cpu).flags & (PTMOD_CPU_BUSY | PTMOD_CPU_ONLINE));
			ASSERT_TRUE(set_online(cpu, true));
		}
		if (perf_pt_type() >= 0)
			EXPECT_EQ(-1, perf_open_pt(-1, cpu));
		session_stop(session);
		EXPECT_TRUE(traced_whole(session, getpid(), 400));
		session_close(session);
	}
}

TEST(offline_cpu_joins_and_leaves)
{
	unsigned int cpu = nth_cpu(1);
	struct session *session;

	NEED_HOTPLUG();
	ASSERT_TRUE(set_online(cpu, false));
	session = session_start(config_for(0));
	ASSERT_TRUE(set_online(cpu, true));
	pin_to(cpu);
	count_up(0, COUNT);
	ASSERT_TRUE(set_online(cpu, false));
	session_stop(session);
	EXPECT_TRUE(traced_whole(session, getpid(), COUNT));
	EXPECT_GT(session->rings[1].nr_bytes, COUNT * BYTES_PER_NUMBER);
	session_close(session);
	ASSERT_TRUE(set_online(cpu, true));
	EXPECT_TRUE(all_is_free());
}

TEST(trigger_survives_hotplug)
{
	struct ptmod_trigger trigger = { .kind = PTMOD_TRIGGER_ENTER,
					 .place = { -1, 0, (uintptr_t)marker_stub } };
	struct ptmod_config config = config_for(0);
	struct session *session;

	NEED_HOTPLUG();
	config.scope = PTMOD_SCOPE_CPU;
	session = session_start(config);
	ASSERT_EQ(0, session_set_trigger(session, trigger));
	ASSERT_TRUE(set_online(nth_cpu(1), false) && set_online(nth_cpu(1), true));
	pin_to(nth_cpu(1));
	call_marker();
	EXPECT_EQ(1, session_status(session).nr_triggers);
}

TEST_HARNESS_MAIN
