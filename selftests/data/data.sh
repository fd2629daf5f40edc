# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# For tests that record in the machine and decode out here, where that is far quicker.

data=$build/selftests/data
cd "$tmp" || exit

# in_machine [OPTION...]: runs the script on standard input in $tmp, on a CPU with PTWRITE unless
# an option says otherwise. There, "record NAME ARGUMENT..." leaves NAME.ptm and NAME.out.
in_machine() {
	{
		cat <<-'END'
			set -e
			record() {
				name=$1
				shift
				ptdump record -o /tmp/trace.ptm "$@" >/tmp/output
				cp /tmp/trace.ptm "$name.ptm"
				cp /tmp/output "$name.out"
			}
		END
		cat
	} >script
	"$top/selftests/machine/ptmod-vm" --profile recent --env "data=$data" "$@" -- sh script
}

# threads_of TRACE NAME: the threads that were last called NAME.
threads_of() {
	ptdump info --json "$1" | jq --arg name "$2" '.threads[] | select(.name == $name) | .tid'
}

# equals_log TRACE LOG NAME [OBJECT]: in those threads, every known reference is the one in the
# machine's log, and none is missing. Prints how many were compared.
equals_log() {
	total=0
	for tid in $(threads_of "$1" "$3"); do
		"$build/ptlog" mem --file "$2" --tid "$tid" >logged
		ptdump mem --strict --unknown --tid "$tid" --object "${4-*}" "$1" >listed 2>/dev/null || return
		count=$("$data/mem_compare_tool" listed logged) || return
		total=$((total + count))
	done
	echo "$total"
	[ "$total" -gt 0 ]
}

# unknown_in TRACE OBJECT: the functions there that have a reference with no address. The linker's
# stubs and the start-up code were not compiled by ptmod-cc, and are left out.
unknown_in() {
	ptdump mem --unknown --lines --range 0x1-0x1 --object "$2" --json "$1" 2>/dev/null |
		jq -r 'select(.type != "gap") | .function // .ip' | sort -u |
		grep -Evx '.*@plt|\.plt.*|_start|_init|_fini|frame_dummy|(de)?register_tm_clones|__do_global_dtors_aux'
}
