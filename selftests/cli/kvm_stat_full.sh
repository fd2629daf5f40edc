#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# ptdump kvm stat record and live, on guests whose exits are known. They need no PT.
# vm: --profile svm
# vm: --profile svm --no-module
# shellcheck source=selftests/tap.sh
. "$(dirname "$0")/../tap.sh"
# shellcheck source=selftests/cli/record.sh
. "$top/selftests/cli/record.sh"
# shellcheck source=selftests/cli/kvm.sh
. "$top/selftests/cli/kvm.sh"
cd "$tmp" || exit 1
vmm=$workloads/vmm
guest=$workloads/guest_one

if on_model && [ ! -e /dev/kvm ]; then
	fails "without KVM" 1 'modprobe kvm' ptdump kvm stat record -- true
	modprobe kvm-amd
fi
[ -e /dev/kvm ] || skip_all "needs /dev/kvm"

# Each of a guest's two vCPUs makes 10 CPUID exits and writes 10 times to one port.
cpuids() {
	ptdump kvm stat --reason cpuid "$@" | counts | sed 's/.*=//'
}

SUDO_UID=1234 SUDO_GID=567 ptdump kvm stat record -o theirs -- true 2>/dev/null
is "under sudo, the file is the user's alone" "$(stat -c '%u %g %a' theirs)" "1234 567 600"

run ptdump kvm stat record -- sh -c "$vmm $guest; exit 7"
is "record passes on the command's status" "$status" 7
is "and has its guests' exits" "$(cpuids) $(cpuids --vcpu 0) $(cpuids --vcpu 1)" "20 10 10"
is "their ports" "$(ptdump kvm stat --event ioport | counts)" "0x10:POUT=20"
is "their MSRs" "$(ptdump kvm stat --event msr -k ev_name | counts)" "0xc0000080:R=2 0xc0000080:W=2"
like "each vCPU's last exit never ends" "$(ptdump kvm stat --json)" '"unfinished": ?2, ?"lost": ?0'
address=$(objdump -d "$guest" | sed -n 's/^ *\([0-9a-f]*\):.*cpuid.*/0x\1/p')
is "and their addresses" "$(ptdump kvm stat --by guest-ip --reason cpuid | counts)" "$address=20"
fails "another command says what the file is for" 1 'kvm stat' ptdump top
check "but info reads it" ptdump info

if [ "${PTMOD_SUITE-}" = full ]; then
	perf kvm -o perf.data stat record --no-bpf-event --no-buildid -m 64 -- \
		ptdump kvm stat record -o both.ptm -- "$vmm" "$guest" >/dev/null 2>&1
	ptdump kvm stat -k ev_name perf.data | counts >wanted
	ptdump kvm stat -k ev_name both.ptm | counts >got
	same "perf records the same exits" got wanted
fi

# The command only says how long to record: while the waiting VMM and another one run.
start_server "$vmm" --wait "$guest"
ptdump kvm stat record -p "$server" -- sh -c "echo >&3; head -n 1 <&4; $vmm $guest" >/dev/null 2>&1
is "-p leaves out other VMs" "$(cpuids)" 20
check "the old recording is kept" test -s trace.ptm.old
end_server

start_server "$vmm" --wait "$guest"
ptdump kvm stat record -a -- sh -c "echo >&3; head -n 1 <&4; $vmm $guest" >/dev/null 2>&1
is "-a has all, and --pid picks one" "$(cpuids) $(cpuids --pid "$server")" "40 20"
end_server

rm trace.ptm
ptdump kvm stat record 2>messages &
recorder=$!
await grep -q 'Ctrl-C ends it' messages
"$vmm" "$guest" >/dev/null
end_recorder TERM
is "without a command it ends at a signal, and all is there" "$status $(cpuids)" "0 20"

head -c "$(($(wc -c <trace.ptm) - 9))" trace.ptm >cut.ptm
fails "a cut recording is read, with a warning" 0 'cut off' ptdump kvm stat cut.ptm

# The VMM runs while the recorder cannot, and makes more events than its rings hold.
run ptdump kvm stat record -m 4K -- sh -c \
	"kill -STOP \$PPID; $vmm $guest; kill -CONT \$PPID"
like "a full ring is told" "$(cat "$tmp/err")" 'events were lost'
fails "by the report too" 3 'were lost' ptdump kvm stat --strict

ptdump kvm stat live --json --reason cpuid -d 50ms -- \
	sh -c "$vmm $guest; sleep 0.2; $vmm $guest" | grep '^{' >reports
is "live shows each exit once" \
	"$(sed 's/"rows".*//; s/.*"samples": *//' reports | awk '{ n += $1 } END { print n }')" 40
check "in several reports" test "$(wc -l <reports)" -gt 1
is "live --duration lists the slow ones" \
	"$(ptdump kvm stat live --event ioport --duration 0 -- "$vmm" "$guest" | grep -c 'POUT at')" 20
is "live ends after --count" "$(ptdump kvm stat live -n 2 -d 10ms | grep -c '^Total Samples:0')" 2
fails "live has no functions" 1 'record --vm' ptdump kvm stat live --by guest-function
fails "a user without rights" 1 'run as root' \
	setpriv --reuid 65534 --clear-groups sh -c 'exec /proc/self/fd/7 kvm stat live' 7<"$build/ptdump"

# An interrupt just before a CPUID would leave no calls since the last entry.
shows_guest_calls() {
	for number in 3 4 5 6 7 8 9 10; do
		ptdump kvm stat --reason cpuid --exit "$number" "$@" | sed "/^The host's/q" |
			grep -E ' vm[0-9]+/[01] .* exit_twice\(\) \{' && return
	done
	return 1
}

if [ -e /dev/ptrace ]; then
	ptdump record -q --kernel --lossless --no-compress --ring-size 2M -- "$vmm" "$guest" >/dev/null
	set -- --guest-elf "$guest"
	is "with a trace, exits go to the guest's functions" \
		"$(for reason in cpuid msr; do
			ptdump kvm stat --by guest-function --reason $reason "$@" | counts
		done)" "$(printf 'exit_twice=20\nprotected_mode=4')"
	ptdump kvm stat --reason cpuid --exit 3 "$@" >opened
	is "an exit opens to the guest's stack" \
		"$(sed -n 's/^  #[0-9]* *//p' opened | head -n 3 | paste -s -d ' ')" \
		"exit_twice leave_guest long_mode"
	is "the host's calls, through this exit alone" \
		"$(sed "1,/^The host's/d" opened | grep -c ' kvm_emulate_cpuid() {')" 1
	check "and the guest's calls" shows_guest_calls "$@"
	like "in JSON too" "$(ptdump kvm stat --event ioport --exit slowest --json "$@")" \
		'"type": ?"stack", ?"frames": ?\[\{"function": ?"exit_twice"'
else
	skip "exits by the guest's functions" "needs ptmod.ko"
fi

done_testing
