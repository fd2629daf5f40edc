// SPDX-License-Identifier: GPL-2.0
/* A trace and its reader. */
#include "support.h"

int control_open(void)
{
	int fd = open(PTMOD_CONTROL_PATH, O_RDWR | O_CLOEXEC);

	must(fd >= 0);
	return fd;
}

/* Return: 0 or errno. */
int request(int fd, unsigned long number, void *argument)
{
	return ioctl(fd, number, argument) < 0 ? errno : 0;
}

int configure(int fd, struct ptmod_config *config)
{
	return request(fd, PTMOD_IOC_CONFIGURE, config);
}

struct ptmod_caps caps_of(unsigned int cpu)
{
	struct ptmod_caps caps = { .size = sizeof(caps), .cpu = cpu };
	int fd = control_open();

	must(!request(fd, PTMOD_IOC_GET_CAPS, &caps));
	close(fd);
	return caps;
}

/* What every CPU can do. */
struct ptmod_caps common_caps(void)
{
	struct ptmod_caps common = caps_of(nth_cpu(0));

	for (unsigned int i = 1; i < nr_online_cpus(); i++) {
		struct ptmod_caps caps = caps_of(nth_cpu(i));

		common.flags &= caps.flags;
		common.options &= caps.options;
		common.mtc_periods &= caps.mtc_periods;
		common.cyc_thresholds &= caps.cyc_thresholds;
		common.psb_periods &= caps.psb_periods;
		if (caps.nr_ranges < common.nr_ranges)
			common.nr_ranges = caps.nr_ranges;
	}
	return common;
}

struct ptmod_config config_for(pid_t pid)
{
	return (struct ptmod_config){
		.size = sizeof(struct ptmod_config),
		.flags = PTMOD_F_USER,
		.pid = pid,
		.ring_size = MIB,
	};
}

int ring_open(unsigned int cpu)
{
	char path[32];

	snprintf(path, sizeof(path), PTMOD_RING_PATH, cpu);
	return open(path, O_RDWR | O_CLOEXEC);
}

/* Return: a descriptor, or -1 with errno set. */
int ring_of(int control, unsigned int cpu)
{
	struct ptmod_open_ring request = { sizeof(request), cpu };

	return ioctl(control, PTMOD_IOC_OPEN_RING, &request);
}

static void *ring_map(const struct ring *ring, size_t size, int protection, off_t offset)
{
	void *address = mmap(NULL, size, protection, MAP_SHARED, ring->fd, offset);

	must(address != MAP_FAILED);
	return address;
}

static size_t records_size(const struct ptmod_config *config)
{
	return config->nr_records * sizeof(struct ptmod_record);
}

void session_add_ring(struct session *session, unsigned int cpu)
{
	const struct ptmod_config *config = &session->config;
	struct ring *ring;

	session->rings = realloc(session->rings, (session->nr_rings + 1) * sizeof(*ring));
	must(session->rings);
	ring = memset(&session->rings[session->nr_rings++], 0, sizeof(*ring));
	ring->cpu = cpu;
	ring->fd = ring_open(cpu);
	must(ring->fd >= 0);
	ring->control = ring_map(ring, PAGE, PROT_READ | PROT_WRITE, PTMOD_MMAP_CONTROL);
	ring->mapped_records =
		ring_map(ring, 2 * records_size(config), PROT_READ, PTMOD_MMAP_RECORDS);
	ring->mapped_data = ring_map(ring, 2 * config->ring_size, PROT_READ, PTMOD_MMAP_DATA);
}

struct session *session_open(struct ptmod_config config)
{
	struct session *session = calloc(1, sizeof(*session));
	const uint8_t *cpus = (const uint8_t *)(uintptr_t)config.cpus;

	must(session);
	session->fd = control_open();
	session->config = config;
	must(!configure(session->fd, &session->config));
	for (unsigned int i = 0; i < nr_online_cpus(); i++) {
		unsigned int cpu = nth_cpu(i);

		if (!cpus || (cpu / 8 < config.cpus_size && cpus[cpu / 8] >> cpu % 8 & 1))
			session_add_ring(session, cpu);
	}
	must(session->rings);
	return session;
}

struct session *session_start(struct ptmod_config config)
{
	struct session *session = session_open(config);

	session_do(session, PTMOD_IOC_START);
	return session;
}

/* Trace a child from start to end. Its pid is in the session's config. */
struct session *session_trace(struct ptmod_config config, void (*job)(long), long argument)
{
	struct child child = child_start(job, argument);
	struct session *session;

	config.pid = child.pid;
	session = session_start(config);
	session_finish(session, &child);
	return session;
}

void session_close(struct session *session)
{
	for (unsigned int i = 0; i < session->nr_rings; i++) {
		struct ring *ring = &session->rings[i];

		munmap(ring->control, PAGE);
		munmap((void *)ring->mapped_records, 2 * records_size(&session->config));
		munmap((void *)ring->mapped_data, 2 * session->config.ring_size);
		close(ring->fd);
		free(ring->bytes);
		free(ring->records);
	}
	close(session->fd);
	free(session->rings);
	free(session);
}

void session_do(struct session *session, unsigned long number)
{
	must(!request(session->fd, number, NULL));
}

struct ptmod_status session_status(struct session *session)
{
	struct ptmod_status status = { .size = sizeof(status) };

	must(!request(session->fd, PTMOD_IOC_GET_STATUS, &status));
	return status;
}

int session_set_range(struct session *session, struct ptmod_ip_range range)
{
	struct ptmod_ranges ranges = { .size = sizeof(ranges), .count = 1, .ranges = { range } };

	return request(session->fd, PTMOD_IOC_SET_RANGES, &ranges);
}

int session_set_trigger(struct session *session, struct ptmod_trigger trigger)
{
	struct ptmod_triggers triggers = { .size = sizeof(triggers),
					   .count = 1,
					   .triggers = { trigger } };

	return request(session->fd, PTMOD_IOC_SET_TRIGGERS, &triggers);
}

static void *append(void *array, size_t used, const void *more, size_t size)
{
	array = realloc(array, used + size + 1);
	must(array);
	memcpy((char *)array + used, more, size);
	return array;
}

static void ring_take(struct ring *ring, uint64_t data_tail, uint64_t record_tail)
{
	struct ptmod_ring_control *control = ring->control;
	uint64_t data_head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);
	uint64_t record_head = __atomic_load_n(&control->record_head, __ATOMIC_ACQUIRE);
	size_t bytes = data_head - data_tail, records = record_head - record_tail;

	must(bytes <= control->data_size && records <= control->nr_records);
	ring->bytes = append(ring->bytes, ring->nr_bytes,
			     ring->mapped_data + data_tail % control->data_size, bytes);
	ring->nr_bytes += bytes;
	ring->records = append(ring->records, ring->nr_records * sizeof(*ring->records),
			       ring->mapped_records + record_tail % control->nr_records,
			       records * sizeof(*ring->records));
	ring->nr_records += records;
	__atomic_store_n(&control->record_tail, record_head, __ATOMIC_RELEASE);
	__atomic_store_n(&control->data_tail, data_head, __ATOMIC_RELEASE);
}

void session_drain(struct session *session)
{
	for (unsigned int i = 0; i < session->nr_rings; i++) {
		struct ring *ring = &session->rings[i];

		ring_take(ring, ring->control->data_tail, ring->control->record_tail);
	}
}

static uint64_t window_start(uint64_t head, uint64_t size)
{
	return head > size ? head - size : 0;
}

/* Replace what has been read by all that the frozen rings hold. */
void session_read_flight(struct session *session)
{
	for (unsigned int i = 0; i < session->nr_rings; i++) {
		struct ring *ring = &session->rings[i];
		const struct ptmod_ring_control *control = ring->control;

		ring->nr_bytes = 0;
		ring->nr_records = 0;
		ring->origin = window_start(control->data_head, control->data_size);
		ring_take(ring, ring->origin,
			  window_start(control->record_head, control->nr_records));
	}
}

short poll_one(int fd, int timeout_ms)
{
	struct pollfd waiter = { .fd = fd, .events = POLLIN | POLLPRI };

	must(poll(&waiter, 1, timeout_ms) >= 0);
	return waiter.revents;
}

/* Read, @delay_ms after each call to, until the control file has an event. Return that. */
short session_follow(struct session *session, unsigned int delay_ms)
{
	struct pollfd waiters[session->nr_rings + 1];

	waiters[0] = (struct pollfd){ .fd = session->fd, .events = POLLPRI };
	for (unsigned int i = 0; i < session->nr_rings; i++)
		waiters[i + 1] = (struct pollfd){ .fd = session->rings[i].fd, .events = POLLIN };
	do {
		must(poll(waiters, session->nr_rings + 1, WAIT_MS) > 0);
		if (delay_ms)
			sleep_ms(delay_ms);
		if (session->config.mode != PTMOD_MODE_FLIGHT)
			session_drain(session);
	} while (!waiters[0].revents);
	return waiters[0].revents;
}

void session_stop(struct session *session)
{
	session_do(session, PTMOD_IOC_STOP);
	if (session->config.mode == PTMOD_MODE_FLIGHT)
		session_read_flight(session);
	else
		session_drain(session);
}

/* Let @child run to its end, which must be good, and read the whole trace. */
void session_finish(struct session *session, const struct child *child)
{
	child_go(child);
	if (session->config.scope != PTMOD_SCOPE_CPU)
		must(session_follow(session, 0) & POLLHUP);
	must(child_wait(child) == 0);
	session_stop(session);
}

size_t count_records(const struct session *session, int type, int cause)
{
	size_t count = 0;

	for (unsigned int i = 0; i < session->nr_rings; i++) {
		const struct ring *ring = &session->rings[i];

		for (size_t r = 0; r < ring->nr_records; r++)
			count += ring->records[r].type == type &&
				 (cause == ANY || ring->records[r].cause == cause);
	}
	return count;
}

const struct ptmod_record *last_record(const struct session *session, int type)
{
	const struct ptmod_record *last = NULL;

	for (unsigned int i = 0; i < session->nr_rings; i++) {
		const struct ring *ring = &session->rings[i];

		for (size_t r = 0; r < ring->nr_records; r++) {
			if (ring->records[r].type == type &&
			    (!last || ring->records[r].tsc > last->tsc))
				last = &ring->records[r];
		}
	}
	must(last);
	return last;
}

/* A single-entry CPU cannot help losing trace when its PMI is late. */
uint64_t unexpected_gaps(const struct session *session)
{
	uint64_t gaps = count_records(session, PTMOD_RECORD_GAP, ANY) +
			count_records(session, PTMOD_RECORD_LOST, ANY);

	if (!(common_caps().flags & PTMOD_CPU_MULTI_TOPA))
		gaps -= count_records(session, PTMOD_RECORD_GAP, PTMOD_CAUSE_LATE_PMI);
	return gaps;
}
