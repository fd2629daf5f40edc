// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Each ring has one reader: a thread of its own, or in a flight recorder the monitor. The driver
 * writes only the heads of the control page, and the reader only the tails.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "capture/host.h"
#include "capture/ring.h"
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

static int ring_open(struct ring *ring, const struct ptmod_config *config, struct ptmod_error *err)
{
	struct ring_view *view = &ring->view;
	char path[32];

	snprintf(path, sizeof(path), PTMOD_RING_PATH, ring->spans.cpu);
	ring->fd = open(path, O_RDWR | O_CLOEXEC);
	if (ring->fd < 0)
		return error_set(err, -errno, "cannot open %s: %s; %s", path, strerror(errno),
				 errno == EMFILE ? "raise 'ulimit -n'" :
						   "it needs the same access as /dev/ptrace");
	view->data_size = config->ring_size;
	view->nr_records = config->nr_records;
	ring->control = map_part(ring, PTMOD_MMAP_CONTROL, CONTROL_SIZE, PROT_READ | PROT_WRITE);
	view->records = map_part(ring, PTMOD_MMAP_RECORDS, records_size(view), PROT_READ);
	view->data = map_part(ring, PTMOD_MMAP_DATA, view->data_size, PROT_READ);
	if (!ring->control || !view->records || !view->data)
		return error_set(err, -errno,
				 "cannot map %s: %s; lower --ring-size, or raise 'ulimit -v'", path,
				 strerror(errno));
	return 0;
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
			.setup = describe_cpu(caps, config),
		};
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
static void look(struct ring *ring)
{
	struct ring_view *view = &ring->view;

	view->data_to = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	view->record_to = __atomic_load_n(&ring->control->record_head, __ATOMIC_ACQUIRE);
	view_forget(view, &ring->spans);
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
	}
	return status;
}

static int take(struct ring *ring, const struct cutoff *cutoff, struct ptmod_error *err)
{
	int status = note_records(ring, err);

	return status ?: spans_consume(&ring->spans, &ring->view, cutoff, err);
}

/* Returns 1 if there is more to take at once. */
static int take_step(struct ring *ring, struct ptmod_error *err)
{
	struct ring_view *view = &ring->view;
	uint64_t head;
	int status;

	look(ring);
	head = view->data_to;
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
	if (more < 0)
		capture_fail(ring->capture, &err);
	if (consumers_call(ring->spans.consumers, done, ring->spans.stream, &err))
		capture_fail(ring->capture, &err);
	return NULL;
}

int rings_start_readers(struct ptmod_capture *capture, struct ptmod_error *err)
{
	vec_for_each(ring, &capture->rings) {
		int status = host_thread(&ring->reader, "ptmod-reader", read_ring, ring, err);

		if (status)
			return status;
		ring->reading = true;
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
		look(ring);
		if (spans_find_cutoff(&ring->spans, &ring->view, &cutoff))
			status = error_nomem(err);
	}
	vec_for_each(ring, &capture->rings)
		status = status ?: take(ring, &cutoff, err);
	map_free(&cutoff.by_thread);
	return status;
}
