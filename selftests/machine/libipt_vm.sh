#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# libipt vouches for the model: with no driver in between, it must decode exactly the log.
# vm-full: --profile recent
# vm: --profile svm
# vm-full: --profile hybrid --unkind 1
# vm-full: --kargs mitigations=off
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"
need_model

# Nothing else may run in user mode on the CPU that is traced.
taskset -p 1 $$ >/dev/null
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
	"$build/selftests/machine/libipt_tool" "$work" "$tmp/facts" "$@" >"$tmp/libipt" ||
		bail_out "libipt_tool failed on $work $*"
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

# more FACT THAN
more() {
	check "the trace has more $1" test "$(fact "$1")" -gt "$2"
}

plain_flow() {
	vouch kind mixed mtc
	some tnt tip mtc
	compressed=$(fact tip) tnts=$(fact tnt)
	is "a kind CPU has no padding, long TNT or long IP" \
		"$(fact pad) $(fact long_tnt) $(fact long_ips)" "0 0 0"
	is "without OS there is no PIP, and without guests no VMCS" "$(fact pip) $(fact vmcs)" "0 0"
	vouch kind mixed no-retc
	check "returns were compressed" test "$(fact tip)" -gt $((compressed + 500))
	vouch kind 32-bit
	vouch kind 32-bit kernel
	is "the host's PIPs are not marked as a guest's" "$(fact vm_entries)" 0
	some psb_fups_while_off
	vouch unkind=1,extra-psb=500,smi=500 mixed mtc cyc
	some pad cyc long_ips
	vouch unkind=2 mixed kernel mtc
	some pip long_tnt
	vouch bdm70=0 sleep kernel no-user cr3
	is "without erratum BDM70 the first PSB+ has no FUP" "$(fact psb_fups_while_off)" 0
}

# The switches that the unkind runs above cannot tell apart.
single_switches() {
	vouch smi=50 mixed
	more enables 100
	vouch drop-mtc=1,extra-psb=50 mixed mtc
	more psb 100
	check "dropped MTCs leave only those that keep the time" test "$(fact mtc)" -lt "$(fact psb)"
	vouch defer-tip=1 mixed
	check "deferred TIPs leave fewer and fuller TNTs" test "$(fact tnt)" -lt $((tnts - 500))
	vouch short-tnt=1,plain-ret=1,cbr=2 mixed mtc
	more tnt $((tnts * 3 / 2))
	more tip $((compressed + 500))
	more cbr 100
}

filters() {
	vouch kind mixed filter
	filtered=$(wc -l <"$tmp/log")
	check "a filter leaves few instructions" test "$filtered" -gt 1000 -a "$filtered" -lt 20000
	disables=$(fact disables_without_ip)
	vouch unkind=3,skl014 mixed filter
	more disables_without_ip $((disables + 500))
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
	is "each is followed by a FUP" "$(fact overflows_without_fup)" 0
	trace overflow=300,skd010=1 mixed
	some overflows_without_fup
	export TRACE_FILE="$tmp/packets"
	trace overflow=300,skd007=1 mixed mtc cyc
	unset TRACE_FILE
	like "under SKD007 an OVF cuts a CYC" "$(od -An -v -w65536 -tx1 "$tmp/packets")" 'ff 02 f3'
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
	trace kind carry
	more lone_taken_branches 30
	vouch kind sleep kernel power mtc
	some wakes
}

guests() {
	modprobe kvm-amd
	vouch extra-psb=300,cbr=1 guest mtc
	some vm_entries guest_tscs
	is "each entry has its exit" "$(fact vm_exits)" "$(fact vm_entries)"
	is "a VMCS packet comes once, not with each entry" "$(fact vmcs_outside_psb)" 1
	some vmcs_in_psb
	is "only the guest's time has its offset" "$(fact misplaced_tscs)" 0
	is "the log has the guest's five loops" "$(ptlog vcpus | awk '{ print int($4 / 1000) }')" 25
	vouch unkind=6 guest mtc cyc
	is "it comes for a new vCPU, even at the last one's address" "$(fact vmcs_outside_psb)" 1
	trace kind travelling-guest no-branches
	is "and again when one comes back from another CPU" "$(fact vmcs_outside_psb)" 2
	# With a lost MODE.Exec, libipt would follow code that never ran, perhaps for ever.
	export PACKETS_ONLY=1
	trace overflow=20,seed=1 guest
	some ovf
	check "an overflow brings no PSB+" test "$(fact psb)" -lt $(($(fact ovf) / 4))
	trace overflow=20,overflow-psb=1,seed=1 guest
	more psb $(($(fact ovf) / 4))
	unset PACKETS_ONLY
	trace kind guest kernel
	is "without OS there is neither that nor a PIP" "$(fact vmcs_outside_psb) $(fact pip)" "0 0"
	is "loading and running KVM breaks no rule" "$(ptlog violations)" ""
}

case $PTMOD_VM in
svm) guests ;;
recent) plain_flow; single_switches; filters; overflows; ptwrites ;;
*) plain_flow; filters ;;
esac
done_testing
