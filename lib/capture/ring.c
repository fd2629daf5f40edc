// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Each ring has one reader: a thread of its own, or in a flight recorder the monitor. The driver
 * writes only the heads of the control page, and the reader only the tails.
 */
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "capture/host.h"
#include "capture/ring.h"
#include "capture/stack_switch.h"
#include "capture/vcpus.h"

#define CONTROL_SIZE 4096
#define IDLE_MS 250
#define PROMPT_IDLE_MS 20 /* for one, a guest's pages must be read before its processes end */
#define STEPS_PER_RING 4 /* room is given back in steps, as a consumer may block */

static void *map_part(const struct ring *ring, uint64_t offset, size_t size, int protection)
{
	void *part = mmap(NULL, size, protection, MAP_SHARED, ring->fd, (off_t)offset);

	return part == MAP_FAILED ? NULL : part;
}

static size_t records_size(const struct ring_view *view)
{
	return view->nr_records * sizeof(*view->records);
}

static int cannot_map(const struct ring *ring, struct ptmod_error *err)
{
	return error_set(
		err, -errno,
		"cannot map the ring of CPU %d: %s; lower --ring-size, or raise 'ulimit -v'",
		ring->spans.cpu, strerror(errno));
}

static int ring_open(struct ring *ring, const struct ptmod_config *config, struct ptmod_error *err)
{
	struct ptmod_open_ring request = { sizeof(request), ring->spans.cpu };
	int fd = device_call(&ring->capture->device, PTMOD_IOC_OPEN_RING, &request);

	ring->fd = fd < 0 ? -1 : fd;
	if (fd < 0)
		return error_set(err, fd, "cannot open the ring of CPU %d: %s%s", ring->spans.cpu,
				 strerror(-fd), fd == -EMFILE ? "; raise 'ulimit -n'" : "");
	ring->view.data_size = config->ring_size;
	ring->view.nr_records = config->nr_records;
	ring->control = map_part(ring, PTMOD_MMAP_CONTROL, CONTROL_SIZE, PROT_READ | PROT_WRITE);
	return ring->control ? 0 : cannot_map(ring, err);
}

/* Mapping a ring gives it its memory, so that waits until something has been traced there. */
static int map_if_used(struct ring *ring, struct ptmod_error *err)
{
	struct ring_view *view = &ring->view;

	if (view->data || !view->record_to)
		return 0;
	if (!view->records)
		view->records = map_part(ring, PTMOD_MMAP_RECORDS, records_size(view), PROT_READ);
	if (view->records)
		view->data = map_part(ring, PTMOD_MMAP_DATA, view->data_size, PROT_READ);
	return view->data ? 0 : cannot_map(ring, err);
}

/* A ring that has never had memory has no record of what it lost, only a count. */
static int pass_unrecorded_loss(struct ring *ring, struct ptmod_error *err)
{
	const struct ptmod_ring_control *control = ring->control;
	struct ptmod_record record = { .type = PTMOD_RECORD_LOST, .tsc = __builtin_ia32_rdtsc() };

	if (ring->view.record_to || !__atomic_load_n(&control->lost_records, __ATOMIC_ACQUIRE))
		return 0;
	record.cause = control->lost_cause;
	return spans_pass_loss(&ring->spans, &record, err);
}

static struct ptmod_cpu describe_cpu(const struct ptmod_caps *caps,
				     const struct ptmod_config *config)
{
	return (struct ptmod_cpu){
		.family = caps->family,
		.model = caps->model,
		.stepping = caps->stepping,
		.mtc_freq = config->mtc_period,
		.nom_freq = caps->max_nonturbo_ratio,
		.cpuid_15_eax = caps->cpuid_15[0],
		.cpuid_15_ebx = caps->cpuid_15[1],
	};
}

int rings_open(struct ptmod_capture *capture, struct ptmod_error *err)
{
	const struct ptmod_config *config = &capture->driver.config;
	const struct device *device = &capture->device;
	int status = 0;

	if (vec_reserve(&capture->rings, device->caps.len))
		return error_nomem(err);
	for (size_t cpu = 0; !status && cpu < device->caps.len; cpu++) {
		/* A CPU that has never been online is taken to be like the first. */
		const struct ptmod_caps *caps =
			&device->caps.at[device->caps.at[cpu].family ? cpu : 0];
		struct ring *ring = &capture->rings.at[capture->rings.len];

		if (!driver_config_has_cpu(&capture->driver, device, cpu))
			continue;
		*ring = (struct ring){ .capture = capture };
		ring->spans = (struct spans){
			.consumers = &capture->consumers,
			.stream = capture->rings.len++,
			.cpu = (int32_t)cpu,
			.timed = config->flags & PTMOD_F_TIMED_SWITCHES,
			.marked = config->flags & PTMOD_F_KERNEL,
			.some_cpus = !capture->driver.all_cpus,
			.setup = describe_cpu(caps, config),
		};
		task_records_init(&ring->task_records, config);
		status = ring_open(ring, config, err);
	}
	return status;
}

void rings_close(struct ptmod_capture *capture)
{
	vec_for_each(ring, &capture->rings) {
		if (ring->control)
			munmap(ring->control, CONTROL_SIZE);
		if (ring->view.records)
			munmap((void *)ring->view.records, records_size(&ring->view));
		if (ring->view.data)
			munmap((void *)ring->view.data, ring->view.data_size);
		close_fd(&ring->fd);
	}
}

/*
 * The loads pair with ptmod_ring_publish() in the driver, so all below a head can be read. The
 * data's head comes first, so that every byte has its records.
 */
static int look(struct ring *ring, struct ptmod_error *err)
{
	struct ring_view *view = &ring->view;

	view->data_to = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	view->record_to = __atomic_load_n(&ring->control->record_head, __ATOMIC_ACQUIRE);
	view_forget(view, &ring->spans);
	return map_if_used(ring, err);
}

/* Acts on the records that concern more than this ring. They come before their span's bytes. */
static int note_records(struct ring *ring, struct ptmod_error *err)
{
	const struct ring_view *view = &ring->view;
	int status = 0;

	for (uint64_t n = view->record_from; !status && n < view->record_to; n++) {
		const struct ptmod_record *record = view_record(view, n);

		if (record->offset > view->data_to)
			break;
		if (record->type == PTMOD_RECORD_BEGIN)
			ring->begin_tsc = record->tsc;
		if (record->type == PTMOD_RECORD_VM)
			status = vcpus_note_entry(ring, record, err);
		if (record->type == PTMOD_RECORD_GUEST_TASK)
			status = vcpus_note_task(ring, record, err);
	}
	return status;
}

static int take(struct ring *ring, const struct cutoff *cutoff, struct ptmod_error *err)
{
	int status = note_records(ring, err) ?: stack_switch_pass_marks(ring, err);

	if (!status)
		status = task_records_pass(&ring->task_records, &ring->spans, &ring->view, cutoff,
					   err);
	return status ?: spans_consume(&ring->spans, &ring->view, cutoff, err);
}

/* Returns 1 if there is more to take at once. */
static int take_step(struct ring *ring, struct ptmod_error *err)
{
	struct ring_view *view = &ring->view;
	int status = look(ring, err);
	uint64_t head = view->data_to;

	if (status)
		return status;
	view->data_to = min_u64(head, view->data_from + view->data_size / STEPS_PER_RING);
	status = take(ring, NULL, err);
	/* The driver reuses what lies below the tails, so our reads of that must come first. */
	__atomic_store_n(&ring->control->record_tail, ring->spans.record_tail, __ATOMIC_RELEASE);
	__atomic_store_n(&ring->control->data_tail, ring->spans.data_tail, __ATOMIC_RELEASE);
	if (status || view->data_to < head)
		return status ?: 1;
	return consumers_call(ring->spans.consumers, idle, ring->spans.stream, err);
}

static void *read_ring(void *arg)
{
	struct ring *ring = arg;
	struct pollfd fds[] = {
		{ .fd = ring->capture->drain_fd, .events = POLLIN },
		{ .fd = ring->fd, .events = POLLIN },
	};
	struct ptmod_error err;
	int more = 0;

	host_raise_priority();
	sem_post(&ring->started);
	/* The poll also tells the driver that the tails have moved. */
	while (more > 0 || (!more && !fds[0].revents)) {
		bool prompt =
			ring->capture->prompt || guest_consumer_is_active(ring->capture->guests);
		int idle_ms = prompt ? PROMPT_IDLE_MS : IDLE_MS;

		if (!more && fds[1].revents & (POLLHUP | POLLERR))
			poll(fds, 1, IDLE_MS);
		poll(fds, ARRAY_SIZE(fds), more ? 0 : idle_ms);
		more = take_step(ring, &err);
	}
	if (more < 0 || pass_unrecorded_loss(ring, &err))
		capture_fail(ring->capture, &err);
	if (consumers_call(ring->spans.consumers, done, ring->spans.stream, &err))
		capture_fail(ring->capture, &err);
	return NULL;
}

int rings_start_readers(struct ptmod_capture *capture, struct ptmod_error *err)
{
	vec_for_each(ring, &capture->rings) {
		int status;

		sem_init(&ring->started, 0, 0);
		status = host_thread(&ring->reader, "ptmod-reader", read_ring, ring, err);
		if (status)
			return status;
		ring->reading = true;
	}
	vec_for_each(ring, &capture->rings) {
		while (sem_wait(&ring->started) && errno == EINTR)
			continue;
	}
	return 0;
}

void rings_stop_readers(struct ptmod_capture *capture)
{
	eventfd_write(capture->drain_fd, 1);
	vec_for_each(ring, &capture->rings) {
		if (ring->reading)
			pthread_join(ring->reader, NULL);
		ring->reading = false;
	}
}

int rings_save_snapshot(struct ptmod_capture *capture, struct ptmod_error *err)
{
	struct cutoff cutoff = { 0 };
	int status = 0;

	vec_for_each(ring, &capture->rings) {
		status = status ?: look(ring, err);
		if (!status && spans_find_cutoff(&ring->spans, &ring->view, &cutoff))
			status = error_nomem(err);
	}
	vec_for_each(ring, &capture->rings)
		status = status ?: take(ring, &cutoff, err) ?: pass_unrecorded_loss(ring, err);
	map_free(&cutoff.by_thread);
	return status;
}
