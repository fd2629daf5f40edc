// SPDX-License-Identifier: BSD-2-Clause
/* Traces itself on CPU 0, and writes the packets to standard output. */
#define _GNU_SOURCE 1
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include "uapi/ptmod.h"

int main(void)
{
	struct ptmod_config config = { .size = sizeof(config), .flags = PTMOD_F_USER };
	int trace = open(PTMOD_CONTROL_PATH, O_RDWR), ring;
	const struct ptmod_ring_control *control;
	const cpu_set_t cpu0 = { { 1 } };
	const char *data;

	sched_setaffinity(0, sizeof(cpu0), &cpu0);
	if (trace < 0 || ioctl(trace, PTMOD_IOC_CONFIGURE, &config))
		err(1, PTMOD_CONTROL_PATH);
	ring = open("/dev/ptrace0", O_RDONLY);
	control = mmap(NULL, 4096, PROT_READ, MAP_SHARED, ring, PTMOD_MMAP_CONTROL);
	data = mmap(NULL, config.ring_size, PROT_READ, MAP_SHARED, ring, PTMOD_MMAP_DATA);
	if (control == MAP_FAILED || data == MAP_FAILED)
		err(1, "/dev/ptrace0");

	if (ioctl(trace, PTMOD_IOC_START, 0))
		err(1, "start");
	for (volatile int i = 0; i < 1000; i++)
		;
	ioctl(trace, PTMOD_IOC_STOP, 0);

	/* The tail has not moved, so the ring has not wrapped. */
	fwrite(data, 1, control->data_head, stdout);
	fprintf(stderr, "%llu bytes, %llu gaps\n", control->data_head, control->gaps);
	return 0;
}
