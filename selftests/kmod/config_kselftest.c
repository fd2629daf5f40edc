// SPDX-License-Identifier: GPL-2.0
/* Capabilities, the checks on requests, and what each option does to the packets. */
#include <cpuid.h>
#include <sched.h>
#include <stddef.h>

#include "support/harness.h"

#define COUNT 1500
#define PTI_USER_CR3_BIT 0x1000
#define PTWRITE_VALUE 0x1122334455667788ULL

TEST(caps_are_each_cpus_own_cpuid)
{
	for (unsigned int i = 0; i < nr_online_cpus(); i++) {
		struct ptmod_caps caps = caps_of(nth_cpu(i));
		uint32_t leaf[2][4] = { 0 };

		pin_to(nth_cpu(i));
		__cpuid_count(0x14, 0, leaf[0][0], leaf[0][1], leaf[0][2], leaf[0][3]);
		if (leaf[0][0])
			__cpuid_count(0x14, 1, leaf[1][0], leaf[1][1], leaf[1][2], leaf[1][3]);
		EXPECT_EQ(0, memcmp(leaf, caps.cpuid_14, sizeof(leaf)));
		EXPECT_EQ(PTMOD_ABI_VERSION, caps.abi_version);
		EXPECT_EQ(PTMOD_CPU_ONLINE, caps.flags & (PTMOD_CPU_ONLINE | PTMOD_CPU_BUSY));
		EXPECT_EQ(!(leaf[0][2] & 2), !(caps.flags & PTMOD_CPU_MULTI_TOPA));
		EXPECT_EQ(!(leaf[0][1] & 0x10), !(caps.options & PTMOD_OPT_PTWRITE));
		EXPECT_EQ(!(leaf[0][1] & 0x20), !(caps.options & PTMOD_OPT_POWER));
		EXPECT_EQ(leaf[1][0] & 7, caps.nr_ranges);
		EXPECT_EQ(leaf[1][0] >> 16, caps.mtc_periods);
		EXPECT_EQ(leaf[1][1] & 0xffff, caps.cyc_thresholds);
		EXPECT_GT(caps.tsc_khz, 0);
	}
}

TEST(caps_of_an_absent_cpu)
{
	struct ptmod_caps caps = { .size = sizeof(caps), .cpu = caps_of(nth_cpu(0)).nr_cpus };

	EXPECT_EQ(EINVAL, request(control_open(), PTMOD_IOC_GET_CAPS, &caps));
}

TEST(defaults_are_written_back)
{
	struct ptmod_config config = { .size = sizeof(config), .flags = PTMOD_F_USER };
	int fd = control_open();

	ASSERT_EQ(0, configure(fd, &config));
	EXPECT_EQ(PTMOD_DEFAULT_RING_SIZE, config.ring_size);
	EXPECT_EQ(16384, config.nr_records);
	EXPECT_EQ(PTMOD_DEFAULT_RING_SIZE / 8 * 3, config.watermark);
	EXPECT_EQ(PTMOD_DEFAULT_RING_SIZE / 4, config.skid);
	EXPECT_EQ(250, config.flush_ms);
	EXPECT_EQ(PTMOD_REASON_NONE, config.refusal.reason);
	EXPECT_EQ(EALREADY, configure(fd, &config));
}

#define USER PTMOD_F_USER
#define BAD(error, reason, ...)               \
	{                                     \
		error, PTMOD_REASON_##reason, \
		{                             \
			__VA_ARGS__           \
		}                             \
	}

static const struct {
	int error;
	unsigned int reason;
	struct ptmod_config config;
} bad_configs[] = {
	BAD(EINVAL, FIELD, .flags = 0),
	BAD(EINVAL, FIELD, .flags = USER | 1U << 31),
	BAD(EINVAL, FIELD, .flags = USER | PTMOD_F_GUESTS),
	BAD(EINVAL, FIELD, .flags = USER | PTMOD_F_NOT_SELF),
	BAD(EINVAL, FIELD, .flags = USER | PTMOD_F_TIMED_SWITCHES, .scope = PTMOD_SCOPE_CPU),
	BAD(EINVAL, FIELD, .flags = PTMOD_F_KERNEL | PTMOD_F_TIMED_SWITCHES,
	    .scope = PTMOD_SCOPE_CPU, .options = PTMOD_OPT_CR3),
	BAD(EINVAL, FIELD, .flags = USER | PTMOD_F_CHILDREN, .scope = PTMOD_SCOPE_CPU),
	BAD(EINVAL, FIELD, .flags = USER | PTMOD_F_SYSCALLS, .scope = PTMOD_SCOPE_CPU),
	BAD(EINVAL, FIELD, .flags = USER, .scope = PTMOD_SCOPE_CPU, .mode = PTMOD_MODE_LOSSLESS),
	BAD(EINVAL, FIELD, .flags = USER, .scope = PTMOD_SCOPE_CPU + 1),
	BAD(EINVAL, FIELD, .flags = USER, .mode = PTMOD_MODE_FLIGHT + 1),
	BAD(EINVAL, FIELD, .flags = USER, .pid = -1),
	BAD(EINVAL, FIELD, .flags = USER, .options = PTMOD_OPT_CR3 << 1),
	BAD(EINVAL, FIELD, .flags = USER, .options = PTMOD_OPT_PTWRITE_FUP),
	BAD(EINVAL, FIELD, .flags = USER, .options = PTMOD_OPT_CR3, .cr3 = 0x1001),
	BAD(EINVAL, FIELD, .flags = USER, .cr3 = 0x1000),
	BAD(EINVAL, FIELD, .flags = USER, .reserved = 1),
	BAD(EINVAL, FIELD, .flags = USER, .flush_ms = 9),
	BAD(EINVAL, FIELD, .flags = USER, .flush_ms = 60001),
	BAD(EINVAL, FIELD, .flags = USER, .cpus_size = ~0U),
	BAD(EFAULT, NONE, .flags = USER, .cpus_size = 8, .cpus = 1),
	BAD(EINVAL, RING_SIZE, .flags = USER, .ring_size = PTMOD_MIN_RING_SIZE / 2),
	BAD(EINVAL, RING_SIZE, .flags = USER, .ring_size = 2ULL * PTMOD_MAX_RING_SIZE),
	BAD(EINVAL, RING_SIZE, .flags = USER, .ring_size = 3 * MIB),
	BAD(EINVAL, RING_SIZE, .flags = USER, .nr_records = PTMOD_MIN_RECORDS / 2),
	BAD(EINVAL, RING_SIZE, .flags = USER, .nr_records = PTMOD_MAX_RECORDS * 2),
	BAD(EINVAL, RING_SIZE, .flags = USER, .nr_records = 1000),
	BAD(EINVAL, RING_SIZE, .flags = USER, .ring_size = MIB, .watermark = MIB + 1),
	BAD(EINVAL, RING_SIZE, .flags = USER, .ring_size = MIB, .skid = MIB / 2 + 1),
	BAD(ESRCH, NO_TASK, .flags = USER, .pid = INT32_MAX),
	BAD(ESRCH, NO_TASK, .flags = USER, .pid = INT32_MAX, .scope = PTMOD_SCOPE_CPU),
};

TEST(bad_fields_are_refused_and_cost_nothing)
{
	struct ptmod_config config;
	int fd = control_open();

	for (size_t i = 0; i < ARRAY_SIZE(bad_configs); i++) {
		config = bad_configs[i].config;
		config.size = sizeof(config);
		EXPECT_EQ(bad_configs[i].error, configure(fd, &config))
		TH_LOG("case %zu", i);
		EXPECT_EQ(bad_configs[i].reason, config.refusal.reason)
		TH_LOG("case %zu", i);
	}
	EXPECT_EQ(0, caps_of(nth_cpu(0)).memory_used);
	config = config_for(0);
	EXPECT_EQ(0, configure(fd, &config));
}

TEST(bad_cpu_sets_are_refused)
{
	struct ptmod_config config = config_for(0);
	uint8_t set[PAGE] = { 0 };
	int fd = control_open();

	config.cpus = (uintptr_t)set;
	config.cpus_size = sizeof(set);
	EXPECT_EQ(ENODEV, configure(fd, &config));
	set[0] = 1;
	set[sizeof(set) - 1] = 0x80;
	EXPECT_EQ(ENODEV, configure(fd, &config));
	EXPECT_EQ(PTMOD_REASON_NO_CPU, config.refusal.reason);
	EXPECT_EQ(8 * sizeof(set) - 1, config.refusal.cpu);
}

TEST(structs_may_be_shorter_or_longer)
{
	struct {
		struct ptmod_config config;
		uint64_t future;
	} longer = { config_for(0), 1 };
	struct ptmod_config shorter = { .size = offsetof(struct ptmod_config, scope),
					.flags = PTMOD_F_USER,
					.scope = ~0U };
	int fd = control_open();

	longer.config.size = sizeof(longer);
	EXPECT_EQ(E2BIG, configure(fd, &longer.config));
	longer.future = 0;
	EXPECT_EQ(0, configure(fd, &longer.config));
	EXPECT_EQ(sizeof(longer), longer.config.size);
	close(fd);

	fd = control_open();
	EXPECT_EQ(0, configure(fd, &shorter));
	EXPECT_EQ(0, shorter.ring_size);
	shorter.size = 0;
	EXPECT_EQ(EINVAL, configure(fd, &shorter));
	shorter.size = ~0U;
	EXPECT_EQ(E2BIG, configure(fd, &shorter));
	EXPECT_EQ(EFAULT, configure(fd, NULL));
}

TEST(requests_out_of_place)
{
	struct ptmod_status status = { .size = sizeof(status), .state = ~0U };
	struct ptmod_config config = config_for(0);
	int fd = control_open();

	EXPECT_EQ(ENXIO, request(fd, PTMOD_IOC_START, NULL));
	EXPECT_EQ(ENXIO, request(fd, PTMOD_IOC_THREAD_ON, NULL));
	EXPECT_EQ(ENOTTY, request(fd, _IO(PTMOD_IOC_MAGIC, 200), NULL));
	EXPECT_EQ(POLLERR, poll_one(fd, 0));
	EXPECT_EQ(0, request(fd, PTMOD_IOC_GET_STATUS, &status));
	EXPECT_EQ(0, status.state);
	config.scope = PTMOD_SCOPE_CPU;
	ASSERT_EQ(0, configure(fd, &config));
	EXPECT_EQ(EINVAL, request(fd, PTMOD_IOC_START, &status));
	EXPECT_EQ(ESRCH, request(fd, PTMOD_IOC_THREAD_ON, NULL));
	EXPECT_EQ(EINVAL, request(fd, PTMOD_IOC_ADD_TASK, &(struct ptmod_add_task){ 8, 1 }));
	EXPECT_EQ(ENOENT, request(fd, PTMOD_IOC_GET_VM, &(struct ptmod_vm){ .size = 8, .vm = 1 }));
}

TEST(a_task_has_one_trace_and_a_ring_one_reader)
{
	struct session *session = session_open(config_for(0));
	struct ptmod_config config = config_for(0);
	int fd = control_open();

	EXPECT_EQ(EBUSY, configure(fd, &config));
	EXPECT_EQ(PTMOD_REASON_BUSY_TASK, config.refusal.reason);
	EXPECT_EQ(-1, ring_open(nth_cpu(0)));
	EXPECT_EQ(EBUSY, errno);
	session_close(session);
	EXPECT_EQ(0, configure(fd, &config));
}

/* Return: errno, from configuring and briefly running a trace of one CPU. */
static int try_on_cpu(unsigned int cpu, struct ptmod_config *config)
{
	int fd = control_open(), error;
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	config->cpus = (uintptr_t)&set;
	config->cpus_size = sizeof(set);
	config->ring_size = PTMOD_MIN_RING_SIZE;
	pin_to(cpu);
	error = configure(fd, config) ?: request(fd, PTMOD_IOC_START, NULL);
	close(fd);
	return error;
}

/* The two CPUs that differ most on a hybrid machine. */
static unsigned int end_cpu(int which)
{
	return nth_cpu(which ? nr_online_cpus() - 1 : 0);
}

TEST(each_option_runs_or_is_refused_by_name)
{
	for (int which = 0; which < 2; which++) {
		struct ptmod_caps caps = caps_of(end_cpu(which));

		for (uint32_t option = 1; option <= PTMOD_OPT_CR3; option <<= 1) {
			struct ptmod_config config = config_for(0);
			int error;

			config.options = option;
			if (option == PTMOD_OPT_PTWRITE_FUP)
				config.options |= PTMOD_OPT_PTWRITE;
			error = try_on_cpu(caps.cpu, &config);
			EXPECT_EQ(caps.options & option ? 0 : EOPNOTSUPP, error);
			if (!error)
				continue;
			EXPECT_EQ(PTMOD_REASON_OPTION, config.refusal.reason);
			EXPECT_EQ(caps.cpu, config.refusal.cpu);
			EXPECT_TRUE(config.refusal.detail & config.options);
		}
	}
}

/* It tries the greatest good value, and every bad one. */
static void try_values(const struct ptmod_caps *caps, uint32_t option, size_t field, uint16_t good,
		       unsigned int reason)
{
	for (unsigned int value = 0; value < 256 && !(option & ~caps->options); value++) {
		struct ptmod_config config = config_for(0);
		bool is_good = value < 16 && good >> value & 1;

		if ((is_good && good >> value > 1) || (value > 16 && value % 32))
			continue;
		config.options = option;
		((uint8_t *)&config)[field] = value;
		must(try_on_cpu(caps->cpu, &config) == (is_good ? 0 : EOPNOTSUPP));
		must(is_good || (config.refusal.reason == reason && config.refusal.detail == good));
	}
}

TEST(bad_periods_are_refused_with_the_good_ones)
{
	for (int which = 0; which < 2; which++) {
		struct ptmod_caps caps = caps_of(end_cpu(which));

		EXPECT_TRUE(caps.psb_periods & 1);
		try_values(&caps, PTMOD_OPT_MTC, offsetof(struct ptmod_config, mtc_period),
			   caps.mtc_periods, PTMOD_REASON_MTC_PERIOD);
		try_values(&caps, PTMOD_OPT_CYC, offsetof(struct ptmod_config, cyc_threshold),
			   caps.cyc_thresholds, PTMOD_REASON_CYC_THRESHOLD);
		try_values(&caps, 0, offsetof(struct ptmod_config, psb_period), caps.psb_periods,
			   PTMOD_REASON_PSB_PERIOD);
	}
}

static struct tally tally_of(struct ptmod_config config, void (*job)(long))
{
	struct session *session = session_trace(config, job, COUNT);
	struct tally found = tally(session, session->config.pid);

	must(config.options & PTMOD_OPT_NO_BRANCH || counted(session, &found, COUNT));
	session_close(session);
	return found;
}

static struct tally tally_with_options(uint32_t options, void (*job)(long))
{
	struct ptmod_config config = config_for(0);

	config.options = options;
	config.ring_size = 4 * MIB;
	config.mtc_period = 31 - __builtin_clz(common_caps().mtc_periods | 1);
	return tally_of(config, job);
}

TEST(plain_trace_has_tsc_and_compressed_returns)
{
	struct tally plain = tally_with_options(0, count_job);
	struct tally other = tally_with_options(PTMOD_OPT_NO_TSC | PTMOD_OPT_NO_RETCOMP, count_job);

	EXPECT_GT(plain.packets[ppt_tsc], 0);
	EXPECT_EQ(0, plain.packets[ppt_mtc] + plain.packets[ppt_cyc]);
	EXPECT_EQ(0, other.packets[ppt_tsc]);
	EXPECT_LT(plain.packets[ppt_tip] / plain.numbers, 2 * (DIGITS + 1));
	EXPECT_GE(other.packets[ppt_tip] / other.numbers, 2 * (DIGITS + 1));
}

TEST(mtc_and_cyc)
{
	const uint32_t options = PTMOD_OPT_MTC | PTMOD_OPT_CYC;
	struct tally found;

	NEED((common_caps().options & options) == options, "the CPU has no MTC or CYC");
	found = tally_with_options(options, count_job);
	EXPECT_GT(found.packets[ppt_mtc], 0);
	EXPECT_GT(found.packets[ppt_tma], 0);
	EXPECT_GT(found.packets[ppt_cyc], 0);
}

TEST(psb_period)
{
	struct ptmod_config config = config_for(0);
	struct tally often, seldom;

	NEED(common_caps().psb_periods & 1 << 5, "the CPU has one PSB period");
	/* How many PSBs the model would add depends on its dice and on the time that passes. */
	model_set("extra-psb=0");
	often = tally_of(config, count_job);
	config.psb_period = 5;
	seldom = tally_of(config, count_job);
	model_set("extra-psb");
	EXPECT_GT(often.packets[ppt_psb] - often.spans, 10);
	EXPECT_LT(seldom.packets[ppt_psb] - seldom.spans, 6);
}

TEST(branches_off)
{
	struct tally found;

	NEED(common_caps().options & PTMOD_OPT_NO_BRANCH, "the CPU cannot");
	found = tally_with_options(PTMOD_OPT_NO_BRANCH, count_job);
	EXPECT_GT(found.packets[ppt_psb], 0);
	EXPECT_EQ(0, found.packets[ppt_tip] + found.packets[ppt_tnt_8]);
}

static void count_and_ptwrite(long count)
{
	count_up(0, count);
	__asm__ volatile("ptwrite %0" : : "r"(PTWRITE_VALUE));
}

TEST(ptwrite)
{
	struct tally found;

	NEED(common_caps().options & PTMOD_OPT_PTWRITE, "the CPU has no PTWRITE");
	found = tally_with_options(0, count_and_ptwrite);
	EXPECT_EQ(0, found.packets[ppt_ptw]);
	found = tally_with_options(PTMOD_OPT_PTWRITE, count_and_ptwrite);
	EXPECT_EQ(PTWRITE_VALUE, found.last_ptwrite);
	EXPECT_EQ(0, found.ptwrite_fups);
	found = tally_with_options(PTMOD_OPT_PTWRITE | PTMOD_OPT_PTWRITE_FUP, count_and_ptwrite);
	EXPECT_EQ(1, found.ptwrite_fups);
}

TEST(power_events)
{
	struct ptmod_config config = config_for(0);

	NEED(common_caps().options & PTMOD_OPT_POWER, "the CPU has no power events");
	config.scope = PTMOD_SCOPE_CPU;
	for (int on = 0; on < 2; on++) {
		struct session *session;

		config.options = on ? PTMOD_OPT_POWER : 0;
		session = session_start(config);
		sleep_ms(100);
		session_stop(session);
		EXPECT_EQ(on, tally(session, ANY).packets[ppt_pwre] > 0);
		session_close(session);
	}
}

TEST(cr3_filter)
{
	struct ptmod_config config = config_for(0);
	struct session *session;
	struct child child;
	uint64_t cr3, numbers = 0;

	NEED(common_caps().options & PTMOD_OPT_CR3, "the CPU has no CR3 filter");
	config.flags |= PTMOD_F_KERNEL;
	session = session_start(config);
	count_up(0, COUNT);
	session_stop(session);
	cr3 = tally(session, getpid()).last_cr3;
	session_close(session);

	/* Under page-table isolation, user mode has the second of two tables. */
	for (int isolated = 0; isolated < 2 && !numbers; isolated++) {
		child = child_start(count_job, COUNT);
		config = config_for(0);
		config.scope = PTMOD_SCOPE_CPU;
		config.options = PTMOD_OPT_CR3;
		config.cr3 = isolated ? cr3 | PTI_USER_CR3_BIT : cr3;
		session = session_start(config);
		count_up(0, 100);
		session_finish(session, &child);
		EXPECT_EQ(0, tally(session, child.pid).user_ips);
		numbers = tally(session, getpid()).numbers;
		session_close(session);
	}
	EXPECT_GT(numbers, 0);
}

TEST_HARNESS_MAIN
