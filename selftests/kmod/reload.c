// SPDX-License-Identifier: GPL-2.0
/* reload CYCLES: unloads and loads the driver, and makes a trace after some of the loads. */
#include <err.h>

#include "support/support.h"

#define COUNT 50
#define TRACE_EVERY 10

int main(int argc, char **argv)
{
	struct ptmod_config config = config_for(0);

	if (argc != 2 || !driver_file())
		errx(2, "usage: PTMOD_KO=FILE reload CYCLES");
	config.ring_size = PTMOD_MIN_RING_SIZE;
	for (long cycle = strtol(argv[1], NULL, 10); cycle > 0; cycle--) {
		struct session *session;

		await(!driver_unload());
		must(access(PTMOD_CONTROL_PATH, F_OK));
		driver_load();
		if (cycle % TRACE_EVERY != 1)
			continue;
		config.mode = cycle % (PTMOD_MODE_FLIGHT + 1);
		session = session_start(config);
		count_up(0, COUNT);
		session_stop(session);
		must(traced_whole(session, getpid(), COUNT));
		session_close(session);
	}
	return !all_is_free();
}
