// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* How any thread asks the monitor to act, so that none of them has to call into it. */
#include <sys/eventfd.h>

#include "capture/state.h"

void capture_request(struct ptmod_capture *capture, uint32_t request)
{
	/* Pairs with the load in run_monitor(), and comes first, lest it wake to find nothing. */
	__atomic_fetch_or(&capture->requests, request, __ATOMIC_RELEASE);
	eventfd_write(capture->wake_fd, 1);
}

void capture_fail(struct ptmod_capture *capture, const struct ptmod_error *err)
{
	pthread_mutex_lock(&capture->lock);
	if (!capture->failure.code)
		capture->failure = *err;
	pthread_mutex_unlock(&capture->lock);
	capture_request(capture, REQUEST_HALT);
}

bool capture_has_failed(struct ptmod_capture *capture)
{
	bool failed;

	pthread_mutex_lock(&capture->lock);
	failed = capture->failure.code;
	pthread_mutex_unlock(&capture->lock);
	return failed;
}
