// SPDX-License-Identifier: GPL-2.0
/* shutdown reboot|poweroff|kexec|panic: ends the virtual PT machine while it is tracing. */
#include <err.h>
#include <linux/kexec.h>
#include <sched.h>
#include <sys/klog.h>
#include <sys/reboot.h>
#include <sys/syscall.h>

#include "support/support.h"

#define SYSLOG_SET_CONSOLE_LEVEL 8
#define NEXT_KERNEL_ADDRESS (128 * MIB)

/* The next kernel resets the machine at once, and the model then looks at TraceEn. */
static void load_next_kernel(void)
{
	/* mov $0xfe, %al; out %al, $0x64; jmp . */
	static const uint8_t code[] = { 0xb0, 0xfe, 0xe6, 0x64, 0xeb, 0xfe };
	struct kexec_segment segment = { code, sizeof(code), (void *)NEXT_KERNEL_ADDRESS, PAGE };

	must(!syscall(SYS_kexec_load, NEXT_KERNEL_ADDRESS, 1, &segment, KEXEC_ARCH_DEFAULT));
}

static void trace_cpus(unsigned int count)
{
	struct ptmod_config config = config_for(0);
	struct session *session;
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	for (unsigned int i = 0; i < count; i++)
		CPU_SET(nth_cpu(i), &cpus);
	config.scope = PTMOD_SCOPE_CPU;
	config.mode = PTMOD_MODE_FLIGHT;
	config.flags |= PTMOD_F_KERNEL;
	config.cpus = (uintptr_t)&cpus;
	config.cpus_size = sizeof(cpus);
	session = session_start(config);
	session_do(session, PTMOD_IOC_FLUSH);
	for (unsigned int i = 0; i < count; i++)
		must(session->rings[i].control->data_head);
}

int main(int argc, char **argv)
{
	if (argc != 2 || !on_model())
		errx(2, "usage, in the virtual PT machine: shutdown reboot|poweroff|kexec|panic");
	pin_to(nth_cpu(0));
	must(!klogctl(SYSLOG_SET_CONSOLE_LEVEL, NULL, 7));
	if (!strcmp(argv[1], "panic")) {
		/* A module can stop only the CPU that panics. */
		trace_cpus(1);
		errno = write_text("/proc/sysrq-trigger", "c");
	} else if (!strcmp(argv[1], "kexec")) {
		load_next_kernel();
		trace_cpus(nr_online_cpus());
		reboot(RB_KEXEC);
	} else {
		trace_cpus(nr_online_cpus());
		reboot(strcmp(argv[1], "reboot") ? RB_POWER_OFF : RB_AUTOBOOT);
	}
	err(1, "%s", argv[1]);
}
