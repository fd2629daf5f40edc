#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# ptmod-afl under afl-showmap, with and without its fork server.
# vm:
# vm-full: --unkind 1
# vm-full: --profile broadwell --unkind 1
. "$(dirname "$0")/../tap.sh"
need_program afl-showmap

planted=$workloads/planted
cd "$tmp" || exit
export AFL_MAP_SIZE=65536

# map OUT ARGUMENT...: the raw counts of one run.
map() {
	out=$1
	shift
	afl-showmap -q -r -t 60000 -o "$out" -- ptmod-afl "$@"
}

mkdir in
for input in 1:x 2:B 3:BU 4:BUG 5:'leave a child' 6:x 7:'run for long' 8:BU; do
	printf %s "${input#*:}" >"in/${input%%:*}"
done
check "the fork server takes files" afl-showmap -q -r -t 60000 -i in -o named -- ptmod-afl -- "$planted" @@
check "and standard input" afl-showmap -q -r -t 60000 -i in -o piped -- ptmod-afl -- "$planted"
for kind in named piped; do
	is "$kind: each comparison that holds gives a new map" \
		"$(cksum $kind/[1-4] | cut -d ' ' -f 1 | sort -u | wc -l)" 4
	same "$kind: a child that was left behind is not in the next map" $kind/6 $kind/1
	like "$kind: a run may be longer than the ring" "$(cat $kind/7)" ':255$'
	same "$kind: one input gives one map" $kind/8 $kind/3
done
map once -- "$planted" <in/3
same "and the same without the fork server" once piped/3

printf 'BUG!' >crash
printf 'run for ever' >hang
like "a crash is passed on" \
	"$(afl-showmap -t 60000 -o crashed -- ptmod-afl -- "$planted" crash 2>&1)" 'killed by signal 6'
check "with its map" test "$(wc -l <crashed)" -gt 10
mkdir rough
cp hang rough/1
cp crash rough/2
cp in/3 rough/3
afl-showmap -r -t 1500 -i rough -o after -- ptmod-afl -- "$planted" @@ >shown 2>&1
like "the fork server passes on a time-out" "$(cat shown)" 'timed off'
like "and a crash" "$(cat shown)" 'killed by signal 6'
same "and goes on" after/3 named/3

printf 'exit with 7' >seven
printf 'signal a thread' >thread
fails "by itself it counts edges, and passes on the status" 7 '^ptmod-afl: [1-9][0-9]+ edges' \
	ptmod-afl -- "$planted" seven
fails "the C library knows the thread's new id" 138 ' edges' ptmod-afl -- "$planted" thread
fails "a static program" 0 ' [1-9][0-9]{2,} edges' ptmod-afl -- /sbin/ldconfig --version
fails "no such program" 127 'cannot run nothing' ptmod-afl -- nothing
fails "no such library" 125 'libnothing' ptmod-afl -l libnothing -- true
fails "a library twice" 125 'traced already' ptmod-afl -l libc -l libc.so.6 -- true
fails "a 32-bit program" 125 '32-bit' ptmod-afl -- "$workloads/subject32"
fails "a bad size" 2 'power of two' ptmod-afl --map-size 1000 -- true

on_model || done_testing

# logged COMMAND...: what it runs with no tracing at all, from its entry point on.
logged() {
	entry=$(readelf -h "$(command -v "$1")" | awk '$1 == "Entry" { print $4 }')
	ptlog start --comm "$1"
	LD_BIND_NOW=1 setarch -R "$@" >/dev/null
	ptlog ips | sed -n "/^$(printf %016x $((entry + 0x555555554000)))/,\$p" >ran
}

seq 400 >numbers
logged gzip -c numbers
"$build/selftests/cli/logged_map_tool" "$(command -v gzip)" 555555554000 <ran >wanted
map got -- gzip -c numbers
same "gzip's map is that of the model's log" got wanted

# Three objects for the CPU's two ranges.
xz <numbers >numbers.xz
set -- "$(command -v xz)" 555555554000
for library in liblzma ld-linux; do
	# shellcheck disable=SC2046
	set -- "$@" $(setarch -R env LD_TRACE_LOADED_OBJECTS=1 xz | tr -d '()' |
			awk -v name=$library 'index($1, name) { print $(NF - 1), $NF }')
done
logged xz -dc numbers.xz
"$build/selftests/cli/logged_map_tool" "$1" "$2" "$3" "$4" <ran >wanted
map got -l liblzma -- xz -dc numbers.xz
same "so is xz's, with a library" got wanted
"$build/selftests/cli/logged_map_tool" "$@" <ran >wanted
map got -l liblzma -l "$5" -- xz -dc numbers.xz
same "and with more objects than the CPU has ranges" got wanted

mkdir many
for name in 1 2 3 4 5 6; do cp in/3 many/$name; done
at_exit 'ptlog set overflow=0'
ptlog set overflow=2
afl-showmap -q -r -t 60000 -i many -o lost -- ptmod-afl -- "$planted" @@ >/dev/null
is "a run that always overflows gets the map that says so" "$(cat lost/* | sort -u)" 000001:1
fails "and a message" 125 'no map.*overflow' ptmod-afl -- "$planted" in/3
done_testing
