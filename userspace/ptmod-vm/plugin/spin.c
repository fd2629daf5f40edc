// SPDX-License-Identifier: GPL-2.0
/*
 * Lets a CPU that spins sleep on the host, as pause-loop exiting does under KVM. The CPU that it
 * waits for may need the host's core, and would otherwise get it only after a whole time slice.
 */
#include "model.h"

#define MAX_TURN_US 20 /* PAUSEs that are further apart are not of one loop */
#define PATIENCE_US 50
#define MAX_SLEEP_US 500

void spin_pause(struct cpu *cpu)
{
	struct spin *spin = &cpu->spin;
	int64_t now = g_get_monotonic_time();

	if (now - spin->last_us > MAX_TURN_US)
		spin->since_us = now;
	if (now - spin->since_us > PATIENCE_US) {
		g_usleep(MIN((now - spin->since_us) / 4, MAX_SLEEP_US));
		now = g_get_monotonic_time();
	}
	spin->last_us = now;
}
