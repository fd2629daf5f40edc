#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# "ptdump check", its self-test, and the obstacles of a real machine.
# vm:
# vm: --profile broadwell
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

small=$workloads/subject32

run ptdump check --selftest
is "the self-test passes" "$status" 0 || diag_file "$tmp/out"
like "the machine can trace" "$(cat "$tmp/out")" 'can trace, in user and kernel'
like "and calls are verified" "$(cat "$tmp/out")" 'kernel mode +ok +5000 calls in order'
[ "${PTMOD_VM-}" != skylake ] || is "in every mode" "$(grep -c ' ok ' "$tmp/out")" 12

fails "no permission" 1 'no permission to open /dev/ptrace; run as root' \
	setpriv --bounding-set -all --inh-caps -all ptdump record -o "$trace" -- "$small"

paranoia=/proc/sys/kernel/perf_event_paranoid
at_exit "echo $(cat $paranoia) >$paranoia"
echo 2 >$paranoia
setpriv --bounding-set -all,+perfmon,+ipc_lock,+dac_read_search --inh-caps -all \
	ptdump record -q -o "$trace" -- "$small"
is "CAP_PERFMON does for user mode" "$(calls_of ask_pid)" 20

if [ "${PTMOD_SUITE-}" != full ]; then
	diag "perf takes long to start, so it is left to test-full"
elif command -v perf >/dev/null && [ -e /sys/bus/event_source/devices/intel_pt ]; then
	fails "perf holds the hardware" 1 'is busy: perf holds' \
		perf stat -o /dev/null -a -e intel_pt//u -- ptdump check
else
	skip "perf holds the hardware" "no perf, or no intel_pt event"
fi

# with_file PATH TEXT COMMAND...: the command alone sees a /sys that has only this file.
with_file() {
	# shellcheck disable=SC2016
	unshare --mount sh -c 'mount -t tmpfs none /sys && mkdir -p "${1%/*}" &&
		printf "$2" >"$1" && shift 2 && exec "$@"' sh "$@"
}

lockdown=/sys/kernel/security/lockdown
secure_boot=/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c
like "lockdown keeps the kernel out" \
	"$(with_file $lockdown 'none integrity [confidentiality]' ptdump check)" \
	'can trace user mode.*lockdown.*boot with lockdown=integrity'

on_model || done_testing
rmmod ptmod
at_exit "insmod $PTMOD_KO"
fails "module not loaded" 1 'module is not loaded; load it with' \
	ptdump record -o "$trace" -- "$small"
fails "and Secure Boot" 1 'Secure Boot is on, it must be signed.*mokutil' \
	with_file $secure_boot '\6\0\0\0\1' ptdump check
like "which the report lists" "$(cat "$tmp/out")" 'Secure Boot +on'
fails "and lockdown" 1 'in lockdown, it must be signed' \
	with_file $lockdown 'none [integrity] confidentiality' ptdump check
done_testing
