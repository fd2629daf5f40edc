# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# For tests of ptmod-vm itself. Source it after tap.sh.

cd "$tmp" || exit

vm() {
	"$top/selftests/machine/ptmod-vm" "$@"
}

# Shell commands that set TraceEn on CPU 0, with output to a page that the kernel does not use.
# shellcheck disable=SC2016,SC2034
start_tracing='modprobe msr allow_writes=on
	wrmsr() { printf "$2\0\0\0\0\0\0" | dd of=/dev/cpu/0/msr oflag=seek_bytes seek=$(($1)) status=none; }
	wrmsr 0x560 "\0\200"; wrmsr 0x570 "\1\0"'
