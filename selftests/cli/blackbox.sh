# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# Real crashes of the machine, and their dumps. Source it after tap.sh.
. "$top/selftests/cli/kernel_code.sh"

# play SCENE...: leaves what they write here. The panic at the end must find no CPU tracing.
play() {
	case " $* " in
	*' kdump '*) options='--memory 640 --kargs crashkernel=192M --log vmcore.log' ;;
	*) options=--expect-reset ;;
	esac
	# shellcheck disable=SC2086
	"$top/selftests/machine/ptmod-vm" --kernel "$kernel" --profile "$profile" $options \
		--console console ${unkind:+--unkind "$unkind"} -- \
		"$top/selftests/cli/blackbox-scenes" "$modules" "$workloads" "$@" >"$tmp/out" 2>&1 ||
		{ diag_file "$tmp/out"; bail_out "$kernel: cannot play $*"; }
	unlike "$kernel: the driver has not upset the kernel" "$(grep -v RETBleed: console)" \
		'WARNING:|unchecked MSR|unknown reason'
}

# exact TRACE LOG: sets $decoded and $gaps.
exact() {
	title="$kernel on $profile, $1"
	run "$build/selftests/zoo/against_log_tool" "$1" "$2" by-cpu-end
	is "$title: nothing is invented, and each CPU's trace ends where it stopped" "$status" 0 ||
		diag "$(cat "$tmp/out" "$tmp/err")"
	read -r ran decoded gaps _ <"$tmp/out"
	diag "$title: $decoded of $ran instructions, $gaps gaps"
	ptdump top --self --csv "$1" >"$tmp/top" 2>/dev/null
}

# blames_oops TITLE REPORT
blames_oops() {
	like "$1: the oops is at the store" "$2" 'oops.* on 0x[0-9a-f]+ in count_visit'
	like "$1: with its stack" "$(printf '%s' "$2" | tr -s ' \n' ' ')" \
		'Stack: #0 count_visit #1 handle_requests #2 faulty_write #3 vfs_write'
	like "$1: and the call that gave NULL" "$2" 'find_member\(\);'
}

# After scene_panic.
check_panic() {
	exact "$1" vmcore.log
	check "$title: nearly all is decoded" test $((decoded * 100)) -gt $((ran * 98))
	like "$title: the loan of a CPU is a gap" "$(ptdump stat "$1" 2>&1)" 'black box paused'
	ran_in "the module that is there has its names" 'version_two'
	unlike "$title: the one that was at its address is a gap" "$(cat "$tmp/top")" 'version_one'
	is "$title: a static key is followed" "$(grep -c '^patched,' "$tmp/top")" 1
	report=$(ptdump crash "$1" 2>/dev/null)
	like "$title: the task that panicked is named" "$report" '^culprit [0-9]+ .*panic.* in give_up'
	like "$title: with its stack" "$report" '#[0-9]+ +vfs_write'
	like "$title: a CPU that hung with interrupts off is shown" "$report" \
		'^CPU 1.*kworker/1.* in wait_for_ever'
	unlike "$title: the driver's own code is not" "$report" 'ptmod_|kprobe'
}

check_oops() {
	exact oops.ptm oops.log
	check "$title: the ring has wrapped" test "$decoded" -lt "$ran"
	report=$(ptdump crash oops.ptm 2>/dev/null)
	blames_oops "$title" "$report"
	like "$title: the task has its name" "$report" '^culprit [0-9]+ caused an oops on CPU 0'
	# It runs whatever it likes, which so small a ring may lack. check_panic() decides what it runs.
	like "$title: the other CPU is shown" "$report" '^CPU 1: .* was stopped at '
}

check_record() {
	like "$kernel: an oops fires the crash trigger" "$(cat flight.txt)" 'snapshot 1: oops'
	blames_oops "$kernel, a flight recording" "$(ptdump crash --snapshot 1 flight.ptm 2>&1)"
	blames_oops "$kernel, a whole recording" "$(ptdump crash stream.ptm 2>&1)"
}

check_killed() {
	report=$(ptdump crash -k killed.ptm 2>&1)
	like "$kernel: crash -k ends where the signal is taken" "$report" '#0 +get_signal'
	like "$kernel: and --end in the driver" "$(ptdump crash -k --end killed.ptm 2>&1)" '#[0-9]+ +ptmod_'
}

check_trigger() {
	like "$kernel: an oops fires the crash trigger of user mode" "$(cat user.txt)" 'snapshot 1: oops'
	like "$kernel: which lacks the fault" "$(ptdump crash user.ptm 2>&1)" \
		'caused an oops on CPU [01] at 0xffff.*lacks that moment'
}

check_sizes() {
	is "sizes are taken as they are typed, and rounded up" "$(xargs <sizes.txt)" \
		'131072 524288 0 refused refused refused refused refused 0'
	like "without a black box, ptdump says how to get one" "$(cat off.txt)" \
		'has no black box.*blackbox=4M'
}

check_reload() {
	is "$kernel: unloading stops every CPU, and a size in doubt is refused" \
		"$(grep -o 'tracing=.\|^[r0-9].*' unloaded.txt | xargs)" 'tracing=0 tracing=0 refused 1048576'
	is "$kernel: loading sets every CPU up" "$(grep -c " ctl=0x" loaded.txt)" 2
}

check_neighbours() {
	title="$kernel, beside other traces"
	check "$title: a command is recorded whole" ptdump stat --strict beside.ptm
	run ptdump top --self --csv neighbours.ptm
	like "$title: the black box has a gap" "$(cat "$tmp/err")" 'black box paused'
	unlike "$title: and nothing wrong" "$(cat "$tmp/err")" 'mismatch|bad packet'
	like "$title: it goes on, also on a CPU that was offline" "$(cat "$tmp/out")" 'sys_newuname'
}

check_probes() {
	exact probes.ptm probes.log
	check "$title: nearly all is decoded" test $((decoded * 100)) -gt $((ran * 98))
}

check_disarmed() {
	unlike "$kernel: code is unknown from before kprobes were last switched on" \
		"$(ptdump top --self --csv disarmed.ptm 2>/dev/null)" 'patched'
	blames_oops "$kernel, after that" "$(ptdump crash disarmed.ptm 2>/dev/null)"
}

check_suspend() {
	exact suspend.ptm suspend.log
	check "$title: what came before it is left out" test "$decoded" -lt "$ran"
	blames_oops "$title" "$(ptdump crash suspend.ptm 2>/dev/null)"
}

# The same dump in its other forms, cut off, and damaged.
check_forms() {
	ptdump insn --ips vmcore 2>/dev/null | cksum >wanted
	makedumpfile -R compressed <vmcore >/dev/null
	makedumpfile -l -d 31 compressed lzo >/dev/null
	for form in compressed lzo -; do
		is "$form: the same instructions" "$(ptdump insn --ips $form <vmcore 2>/dev/null | cksum)" \
			"$(cat wanted)"
	done
	for command in info stat top calls 'latency vfs_write' packets index 'export -o a.pftrace'; do
		# shellcheck disable=SC2086
		check "$command reads a vmcore" ptdump $command compressed
	done
	fails "no output replaces a dump" 2 'would replace a core dump' ptdump top -o lzo vmcore
	for percent in 1 30 60 90 99; do
		head -c $(($(wc -c <vmcore) * percent / 100)) vmcore >short
		run "$build/selftests/zoo/against_log_tool" short vmcore.log by-cpu-end
		like "cut off at $percent%: exact, or refused with the cause" \
			"$status $(cat "$tmp/out" "$tmp/err")" '^0 |^2 .*(cut off|damaged)'
	done
	run "$build/selftests/cli/vmcore_damage_tool" compressed 48
	is "48 ways to damage its memory do no harm" "$status" 0 || diag_file "$tmp/err"
	check "and some are refused" test "$(cat "$tmp/out")" -gt 0
}
