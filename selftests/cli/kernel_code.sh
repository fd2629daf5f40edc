# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# Holds the scenes of kernel-scenes against the machine's log. Source it after tap.sh.
. "$top/selftests/cli/record.sh"

# use_kernel KERNEL PROFILE
use_kernel() {
	need_model
	kernel=$1 profile=$2 modules=$build/selftests/cli/modules/$1
	for version in 1 2; do
		"$top/userspace/ptmod-vm/setup" module "$kernel" "$top/selftests/cli/modules" \
			"$modules/$version" SWAPPED=$version >"$tmp/out" 2>&1 ||
			{ diag_file "$tmp/out"; bail_out "cannot build the modules"; }
	done
	cd "${KERNEL_CODE_KEEP:-$tmp}" || exit
}

# scene NAME: records it into $trace, and sets $ran, $decoded and $gaps.
scene() {
	trace=$1.ptm title="$kernel on $profile, $1"
	"$top/selftests/machine/ptmod-vm" --kernel "$kernel" --profile "$profile" --log "$1.log" -- \
		"$top/selftests/cli/kernel-scenes" "$1" "$modules" "$workloads" >"$tmp/out" 2>&1 ||
		{ diag_file "$tmp/out"; bail_out "cannot record $title"; }
	run "$build/selftests/zoo/against_log_tool" "$trace" "$1.log" by-cpu
	is "$title: nothing is invented, or missing outside a gap" "$status" 0 || diag_file "$tmp/out"
	read -r ran decoded gaps _ <"$tmp/out"
	ptdump top --self --csv "$trace" >"$tmp/top" 2>/dev/null
}

ran_in() {
	check "$title: $1" grep -Eq "$2" "$tmp/top"
}

check_announced() {
	scene announced
	is "$title: all is decoded, though the recorder was stopped" "$decoded $gaps" "$ran 0"
	is "$title: each module has its own calls" "$(calls_of 'version_one version_two')" "2000 4000"
	ran_in "a module's __init has its name" 'swapped_init'
	ran_in "so has a BPF program that was gone at once" 'bpf_prog_.*ptmod_test'
	ran_in "classic filters ran" 'bpf_filter'
	ran_in "and one that is older than the recording" 'kernel_generated_code'
	[ "$profile" != cascadelake ] ||
		check "$title: and ITS thunks" sh -c "ptdump top --by ip -n 0 '$trace' | grep -q __x86_indirect_its_thunk"
}

check_unannounced() {
	scene unannounced
	check "$title: code that changed between two copies is a gap" test "$gaps" -gt 0
}

check_probed() {
	scene probed
	is "$title: all is decoded" "$decoded $gaps" "$ran 0"
	ran_in "the probes ran" 'kprobe_(insn|optinsn)_page'
}

check_lost_pokes() {
	scene lost_pokes
	check "$title: the kernel is unknown for a while" test "$gaps" -gt 0
	ran_in "and then known again" 'sys_newuname'
}
