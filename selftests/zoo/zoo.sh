# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2034,SC2154
# The zoo: others' programs, recorded in the machine with default flags, and held against its log on
# the host. Source this after tap.sh.
#
# A member is a file members/NAME.sh. It runs on the host in an empty folder, which the machine will
# share, with $programs and $scale (1 in the quick part). It makes what it needs there, and sets:
#
#   command  what follows "ptdump record --", as text for the machine's shell
#   prints   a regular expression that a line of the command's output matches
#   least    the percentage that must be decoded; the default, 100, allows no gap
#   comm     a name of tasks that are logged even while they are not traced
#   side     "guest" to look at guests alone
#   machine  options of ptmod-vm;  before  commands to run first;  flags  options of record
#
# ZOO='NAME...' chooses the members, ZOO_SCALE their size, and ZOO_KEEP=FOLDER keeps their files.

zoo=$top/selftests/zoo
programs=$zoo/programs

all_members() {
	for member in "$zoo"/members/*.sh; do
		basename "$member" .sh
	done
}

# use_servers: puts Debian's redis, nginx and ab on the machine's PATH.
use_servers() {
	servers=$("$zoo/servers")
	before="export PATH='$servers/usr/bin:$servers/usr/sbin':\$PATH"
	before="$before LD_LIBRARY_PATH='$servers/usr/lib/x86_64-linux-gnu'"
}

# record_member NAME: in its folder, leaves trace.ptm, log, output and "wanted".
record_member() (
	set -e
	least=100 comm=$1 machine='' before=: flags='' side=''
	# shellcheck disable=SC1090
	. "$zoo/members/$1.sh"
	printf '%s\n' "$least" "$prints" "$side" >wanted
	# shellcheck disable=SC2086
	"$top/selftests/machine/ptmod-vm" $machine --log log -c "$before
		ptlog start --comm $comm
		ptdump record $flags -o /tmp/trace.ptm -- $command >output || exit
		ptlog stop
		cp /tmp/trace.ptm ."
)

# try_member NAME: makes the checks, and sets $ran, $decoded, $gaps and $share.
try_member() {
	folder=${ZOO_KEEP:-$tmp}/$1 scale=${ZOO_SCALE:-$scale}
	mkdir -p "$folder" && cd "$folder" && folder=$PWD || return
	record_member "$1" >messages 2>&1
	is "$1 is recorded" $? 0 || { diag_file messages; return 1; }
	{ read -r least && read -r prints && read -r side; } <wanted
	like "$1 does its work" "$(cat output)" "$prints"
	run "$build/selftests/zoo/against_log_tool" trace.ptm log ${side:+"$side"}
	is "$1 has no invented instruction, and none missing outside a gap" "$status" 0 ||
		{ diag "$(cat "$tmp/out" "$tmp/err")"; return 1; }
	read -r ran decoded gaps _ <"$tmp/out"
	share=$(awk -v a="$decoded" -v b="$ran" 'BEGIN { printf "%.3f", int(1e5 * a / b) / 1e3 }')
	diag "$1: $share% of $ran instructions decoded, $gaps gaps"
	if [ "$least" = 100 ]; then
		is "$1 is decoded whole" "$decoded $gaps" "$ran 0"
	else
		check "at least $least% of $1 is decoded" test $((decoded * 100)) -ge $((ran * least))
	fi
}

# try_members SCALE NAME...
try_members() {
	scale=$1
	shift
	for name in ${ZOO:-$*}; do
		try_member "$name"
		cd "$top" || return
		[ -n "${ZOO_KEEP-}" ] || rm -rf "$folder"
	done
}
