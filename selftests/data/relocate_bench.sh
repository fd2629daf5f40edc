#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What record --mem costs Debian's zlib and sqlite3, by the model's count, beside Valgrind's lackey.
# timeout: 3600
. "$(dirname "$0")/../bench/bench.sh"
. "$top/selftests/data/data.sh"
. "$top/selftests/data/relocate.sh"
. "$top/selftests/data/zlib.sh"
need_model

check "a program for the installed zlib builds" gcc -O2 -w -s -o minigzip "$zlib/test/minigzip.c" -lz

# The cost once warm is that of what the longer input adds. Lackey gets far less.
head -c 20000 "$zlib/deflate.c" >pack-short
head -c 60000 "$zlib/deflate.c" >pack-long
head -c 512 pack-long >pack-tiny
head -c 1024 pack-long >pack-small
gzip <pack-short >unpack-short
gzip <"$zlib/deflate.c" >unpack-long
queries 200 >sqlite3-short
queries 600 >sqlite3-long
queries 10 >sqlite3-tiny
queries 20 >sqlite3-small

check "they run" in_machine <<'END'
run() {
	name=$1 input=$2
	shift 2
	case $input in
	pack-*) set -- "$@" ./minigzip ;;
	unpack-*) set -- "$@" ./minigzip -d ;;
	*) set -- "$@" sqlite3 ;;
	esac
	ptlog count -o "$name-$input" -- "$@" <"$input" >"$name-$input.out"
}

for input in pack-short pack-long unpack-short unpack-long sqlite3-short sqlite3-long; do
	run plain $input ptdump record -q -o /tmp/trace.ptm --
	run mem $input ptdump record -q --mem -o /tmp/trace.ptm --
done
for input in pack-tiny pack-small sqlite3-tiny sqlite3-small; do
	run bare $input
	run lackey $input valgrind --tool=lackey --basic-counts=no --trace-mem=yes --log-file=/dev/null
done
END

# counted FILE COUNTER...: their sum.
counted() {
	file=$1
	shift
	awk -v names=" $* " 'index(names, " " $1 " ") { sum += $2 } END { printf "%.0f\n", sum }' "$file"
}

# added FROM TO COUNTER...
added() {
	from=$1 to=$2
	shift 2
	echo $(($(counted "$to" "$@") - $(counted "$from" "$@")))
}

for job in pack unpack sqlite3; do
	same "$job: the same output" "mem-$job-long.out" "plain-$job-long.out"
	plain=$(added "plain-$job-short" "plain-$job-long" traced_instructions)
	target "$job: instructions with --mem once warm, relative to the plain run" \
		"$(ratio "$(added "mem-$job-short" "mem-$job-long" traced_instructions)" "$plain")" at-most 2
	diag "$job: $(ratio "$(added "mem-$job-short" "mem-$job-long" ptwrites)" "$plain") of that are PTWRITEs"
	diag "$job: the recorder's start-up, beyond a plain recording's: $(($(
		added "plain-$job-short" "mem-$job-short" user_instructions) / 1000000)) million instructions in user mode"
done
for job in pack sqlite3; do
	diag "$job: under lackey --trace-mem=yes, $(ratio \
		"$(added "lackey-$job-tiny" "lackey-$job-small" user_instructions)" \
		"$(added "bare-$job-tiny" "bare-$job-small" user_instructions)")"
done

# The work of making the copies is the same without a trace, so this machine can time it.
for command in true 'sqlite3 :memory: select(1)' '/usr/bin/python3 -c pass'; do
	measure 3 plain "$command" copied "$data/relocate_tool $command"
	diag "start-up of $command on this machine: $(ms copied) ms, and $(ms plain) ms plainly"
done
done_testing
