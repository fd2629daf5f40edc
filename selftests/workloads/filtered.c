// SPDX-License-Identifier: GPL-2.0
/*
 * filtered RULES [COMMAND...]: under a classic seccomp filter with that many rules, makes 20 system
 * calls, or runs the command.
 */
/* cflags: -static */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	/* It looks at an argument, or the kernel would remember the verdict and not run it. */
	struct sock_filter rules[BPF_MAXINSNS] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
	};
	struct sock_fprog filter = { 1, rules };
	long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0;

	/* No branches, so that the trace of any such filter fits the code of any other. */
	while (filter.len <= count && filter.len < BPF_MAXINSNS - 1)
		rules[filter.len++] = (struct sock_filter)BPF_STMT(BPF_ALU | BPF_ADD | BPF_K, 1);
	rules[filter.len++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
		return 1;
	if (argc > 2)
		return execvp(argv[2], argv + 2);
	for (int i = 0; i < 20; i++)
		getppid();
	return 0;
}
