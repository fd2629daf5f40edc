#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# libipt vouches for the model: with no driver in between, it must decode exactly the log.
# vm: --profile recent
# vm: --profile svm
# vm-full: --profile hybrid
# vm-full: --kargs mitigations=auto
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"
need_model

# Nothing else may run in user mode on the CPU that is traced.
taskset -p 1 $$ >/dev/null
modprobe msr allow_writes=on
at_exit "ptlog set $(ptlog set | paste -s -d ,)"

fact() {
	sed -n "s/^$1 //p" "$tmp/facts"
}

# trace SWITCHES WORK [OPTION...]
trace() {
	ptlog set kind "$1"
	work=$2
	shift 2
	ptlog start
	"$build/selftests/machine/libipt_tool" "$work" "$tmp/facts" "$@" >"$tmp/libipt"
	ptlog ips --cpu 1 >"$tmp/log"
}

# vouch SWITCHES WORK [OPTION...]
vouch() {
	trace "$@"
	same "libipt decodes the log: $*" "$tmp/libipt" "$tmp/log"
	is "with no error, and in time" "$(fact errors) $(fact wrong_times)" "0 0"
}

# some FACT...: the last trace had at least one of each.
some() {
	for name; do
		check "the trace has $name" test "$(fact "$name")" -gt 0
	done
}

plain_flow() {
	vouch kind mixed mtc
	some tnt tip mtc
	compressed=$(fact tip)
	is "a kind CPU neither pads nor sends long TNTs" "$(fact pad) $(fact long_tnt)" "0 0"
	vouch kind mixed no-retc
	check "returns were compressed" test "$(fact tip)" -gt $((compressed + 500))
	vouch kind 32-bit
	vouch kind 32-bit kernel
	vouch unkind=1,extra-psb=500,smi=500 mixed mtc cyc
	some pad cyc
	vouch unkind=2 mixed kernel mtc
	some pip long_tnt
	vouch kind sleep kernel no-user cr3
}

filters() {
	vouch kind mixed filter
	filtered=$(wc -l <"$tmp/log")
	check "a filter leaves few instructions" test "$filtered" -gt 1000 -a "$filtered" -lt 20000
	vouch unkind=3,skl014 mixed filter
	vouch kind mixed stop
	is "TraceStop ends the trace" "$(fact stops)" 1
}

# Instructions just before an overflow had their packets lost, so libipt has fewer, and no others.
overflows() {
	trace overflow=300,seed=4 mixed mtc
	some overflows
	is "libipt recovers from each overflow" "$(fact errors)" 0
	logged=$(wc -l <"$tmp/log") decoded=$(wc -l <"$tmp/libipt")
	check "and decodes nearly what was traced" test $((decoded * 100 / logged)) -ge 90
}

ptwrites() {
	for options in '' 'fup kernel mtc' 'no-branches'; do
		# shellcheck disable=SC2086
		case $options in
		no-branches) trace kind ptwrite $options ;;
		*) vouch unkind=5 ptwrite $options ;;
		esac
		is "each PTWRITE has its value" "$(fact ptwrites) $(fact ptwrites_right)" "604 1"
	done
	vouch kind sleep kernel power mtc
	some wakes
}

guests() {
	modprobe kvm-amd
	vouch extra-psb=300 guest mtc
	some vm_entries guest_tscs
	is "each entry has its exit" "$(fact vm_exits)" "$(fact vm_entries)"
	check "a VMCS packet does not come with each entry" test "$(fact vmcs_outside_psb)" -le 1
	is "only the guest's time has its offset" "$(fact misplaced_tscs)" 0
	is "the log has the guest's five loops" "$(ptlog vcpus | awk '{ print int($4 / 1000) }')" 25
	vouch unkind=6 guest mtc cyc
}

case $PTMOD_VM in
svm) guests ;;
recent) plain_flow; filters; overflows; ptwrites ;;
*) plain_flow; filters ;;
esac
done_testing
