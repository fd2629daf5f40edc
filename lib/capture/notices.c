// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * One thread serves the notices, so that a long copy holds up neither sideband nor trace. It owns
 * the descriptor: once that is closed, after a failure too, every task runs on.
 */
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

#include "capture/collect/code_event.h"
#include "capture/host.h"
#include "capture/notices.h"

struct server {
	struct ptmod_capture *capture;
	struct ptmod_notice notice;
	VEC(struct ptmod_vma) vmas;
	struct ptmod_error err;
};

/* Returns 1 with a notice in hand, and 0 if there is none. */
static int fetch(struct server *server)
{
	struct ptmod_notice *notice = &server->notice;

	do {
		if (vec_reserve(&server->vmas, notice->nr_vmas))
			return error_nomem(&server->err);
		*notice = (struct ptmod_notice){
			.size = sizeof(*notice),
			.nr_vmas = server->vmas.cap,
			.vmas = (uintptr_t)server->vmas.at,
		};
		if (ioctl(server->capture->notices.fd, PTMOD_IOC_GET_NOTICE, notice))
			return errno == EAGAIN ? 0 :
						 error_set(&server->err, -errno,
							   "cannot ask the driver for new code: %s",
							   strerror(errno));
	} while (notice->nr_vmas > server->vmas.cap);
	return 1;
}

static int serve(struct server *server)
{
	struct ptmod_capture *capture = server->capture;
	const struct ptmod_notice *notice = &server->notice;
	bool moved = notice->kind == PTMOD_NOTICE_MOVED;
	struct code_event event = {
		.kind = moved ? CODE_MAPPED : (enum code_event_kind)notice->kind,
		.pid = (int32_t)notice->pid,
		.tid = (int32_t)notice->tid,
		.parent_pid = (int32_t)notice->parent_pid,
		.tsc = notice->tsc,
		.mappings = server->vmas.at,
		.nr_mappings = notice->nr_vmas,
	};
	int status = process_filter_drain(&capture->processes, &server->err);

	/* perf has no record for mremap(). */
	for (size_t i = 0; !status && moved && i < event.nr_mappings; i++)
		status = process_filter_reread(&capture->processes, event.pid,
					       event.mappings[i].start, event.mappings[i].end,
					       &server->err);
	if (!status && event.pid > 0)
		status = consumers_call(&capture->consumers, code_event, &event, &server->err);
	ioctl(capture->notices.fd, PTMOD_IOC_ANSWER_NOTICE, 0);
	return status;
}

static void *run_server(void *arg)
{
	struct server server = { .capture = arg, .notice.nr_vmas = 16 };
	struct notices *notices = &server.capture->notices;
	struct pollfd fds[] = { { notices->quit_fd, POLLIN, 0 }, { notices->fd, POLLIN, 0 } };
	int status = 0;

	host_raise_priority();
	while (status >= 0 && !fds[0].revents) {
		poll(fds, ARRAY_SIZE(fds), -1);
		status = fetch(&server);
		if (status > 0)
			status = serve(&server);
	}
	close_fd(&notices->fd);
	if (status < 0)
		capture_fail(server.capture, &server.err);
	vec_free(&server.vmas);
	return NULL;
}

int notices_start(struct ptmod_capture *capture, struct ptmod_error *err)
{
	struct notices *notices = &capture->notices;
	int status;

	if (!(capture->driver.config.flags & PTMOD_F_NOTICES))
		return 0;
	notices->quit_fd = eventfd(0, EFD_CLOEXEC);
	notices->fd = notices->quit_fd < 0 ?
			      -errno :
			      device_call(&capture->device, PTMOD_IOC_OPEN_NOTICES, NULL);
	if (notices->fd < 0)
		status = error_set(
			err, notices->fd,
			"cannot have tasks wait for their code to be copied: %s; --lossy does without",
			strerror(-notices->fd));
	else
		status = host_thread(&notices->thread, "ptmod-notices", run_server, capture, err);
	notices->serving = !status;
	if (status) {
		close_fd(&notices->fd);
		close_fd(&notices->quit_fd);
	}
	return status;
}

void notices_stop(struct ptmod_capture *capture)
{
	struct notices *notices = &capture->notices;

	if (!notices->serving)
		return;
	eventfd_write(notices->quit_fd, 1);
	pthread_join(notices->thread, NULL);
	close_fd(&notices->quit_fd);
	notices->serving = false;
}
