// SPDX-License-Identifier: GPL-2.0
/*
 * forbid_perf cpu|kernel: while a security module, in BPF, denies perf that right, asks the driver
 * for a trace of user mode and for one of the kernel, and prints the two answers.
 */
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "uapi/ptmod.h"

#define PERF_SECURITY_CPU 1
#define PERF_SECURITY_KERNEL 2

/* The right is the hook's last argument. Some kernels pass the attributes before it. */
static int load(const struct btf *btf, int hook, int right)
{
	const struct btf_type *prototype = btf__type_by_id(btf, btf__type_by_id(btf, hook)->type);
	const struct bpf_insn program[] = {
		{ BPF_LDX | BPF_MEM | BPF_DW, 2, 1, 8 * (btf_vlen(prototype) - 1), 0 },
		{ BPF_ALU64 | BPF_MOV, 0, 0, 0, 0 },
		{ BPF_JMP32 | BPF_JNE, 2, 0, 1, right },
		{ BPF_ALU64 | BPF_MOV, 0, 0, 0, -EACCES },
		{ BPF_JMP | BPF_EXIT, 0, 0, 0, 0 },
	};
	struct bpf_prog_load_opts opts = { .sz = sizeof(opts),
					   .expected_attach_type = BPF_LSM_MAC,
					   .attach_btf_id = hook };

	return bpf_prog_load(BPF_PROG_TYPE_LSM, NULL, "GPL", program,
			     sizeof(program) / sizeof(program[0]), &opts);
}

static const char *ask_driver(uint32_t flags)
{
	struct ptmod_config config = { .size = sizeof(config), .flags = flags };
	int fd = open(PTMOD_CONTROL_PATH, O_RDWR);
	int failed = ioctl(fd, PTMOD_IOC_CONFIGURE, &config);

	if (failed && config.refusal.reason != PTMOD_REASON_SECURITY)
		err(2, PTMOD_CONTROL_PATH);
	close(fd);
	return failed ? "forbidden" : "allowed";
}

int main(int argc, char **argv)
{
	const struct btf *btf;
	int hook, fd;

	if (argc != 2)
		errx(2, "usage: forbid_perf cpu|kernel");
	btf = btf__load_vmlinux_btf();
	hook = btf ? btf__find_by_name_kind(btf, "bpf_lsm_perf_event_open", BTF_KIND_FUNC) : -1;
	if (hook < 0)
		errx(2, "this kernel has no security modules in BPF");
	fd = load(btf, hook, strcmp(argv[1], "cpu") ? PERF_SECURITY_KERNEL : PERF_SECURITY_CPU);
	fd = fd < 0 ? fd : bpf_raw_tracepoint_open(NULL, fd);
	if (fd < 0)
		err(2, "cannot attach the program");
	printf("%s", ask_driver(PTMOD_F_USER));
	printf(" %s\n", ask_driver(PTMOD_F_KERNEL));
	return 0;
}
