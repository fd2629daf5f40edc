#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What record --mem costs Debian's zlib and sqlite3, by the model's count, beside Valgrind's lackey.
# timeout: 3600
. "$(dirname "$0")/../bench/bench.sh"
. "$top/selftests/data/data.sh"
. "$top/selftests/data/relocate.sh"
need_model

check "a program for the installed zlib builds" gcc -O2 -s -o zlib "$top/selftests/data/zlib_jobs.c" -lz
cp "$top/LICENSES/LGPL-2.1" text

# Each line is a job, which answers with one line. It is warm the second time. Lackey gets far less.
printf '%s\n' 'pack 20000' 'pack 20000' 'unpack 20000' 'unpack 20000' >zlib.jobs
printf '%s\n' 'pack 200' 'pack 200' >zlib.few
job=$(queries 200 | tr '\n' ' ')
printf '%s\n' "$job" "$job" >sqlite3.jobs
printf '%s\n' 'select 6 * 7;' 'select 6 * 7;' >sqlite3.few

cat >feed <<'END'
# feed NAME JOBS COMMAND...: NAME.N has the machine's counters after job N, and NAME.0 before all.
name=$1 jobs=$2 n=0
shift 2
rm -f /tmp/in /tmp/out
mkfifo /tmp/in /tmp/out
ptlog counters >"$name.0"
"$@" </tmp/in >/tmp/out &
exec 3>/tmp/in 4</tmp/out
while read -r job; do
	echo "$job" >&3
	read -r answer <&4
	n=$((n + 1))
	ptlog counters >"$name.$n"
	echo "$answer"
done <"$jobs" >"$name.out"
exec 3>&-
wait $!
END

check "they run" in_machine <<'END'
feed() {
	ptlog count -o /dev/null -- sh feed "$@"
}

for command in './zlib text' sqlite3; do
	name=$(basename "${command% *}")
	cat "$name.jobs" "$name.few" >/tmp/jobs
	feed "$name-plain" /tmp/jobs ptdump record -q -o /tmp/trace.ptm -- $command
	feed "$name-mem" "$name.jobs" ptdump record -q --mem -o /tmp/trace.ptm -- $command
done
for command in './zlib text' sqlite3; do
	name=$(basename "${command% *}")
	feed "$name-lackey" "$name.few" valgrind --tool=lackey --basic-counts=no --trace-mem=yes \
		--log-file=/dev/null $command
done
END

# spent RUN JOB COUNTER
spent() {
	awk -v name="$3" '$1 == name { sum = $2 - sum } END { printf "%.0f\n", sum }' "$1.$(($2 - 1))" "$1.$2"
}

# warm WHAT PROGRAM JOB
warm() {
	plain=$(spent "$2-plain" "$3" traced_instructions)
	target "$1: instructions with --mem once warm, relative to the plain run's $plain" \
		"$(ratio "$(spent "$2-mem" "$3" traced_instructions)" "$plain")" at-most 2
	diag "$1: of that, PTWRITEs are $(ratio "$(spent "$2-mem" "$3" ptwrites)" "$plain")"
}

warm "zlib packs" zlib 2
warm "zlib unpacks" zlib 4
warm sqlite3 sqlite3 2
for name in zlib sqlite3; do
	nr_jobs=$(wc -l <"$name.jobs")
	head -n "$nr_jobs" "$name-plain.out" >wanted
	same "$name: the same answers" "$name-mem.out" wanted
	diag "$name: under lackey --trace-mem=yes, $(ratio "$(spent "$name-lackey" 2 user_instructions)" \
		"$(spent "$name-plain" $((nr_jobs + 2)) traced_instructions)")"
	for run in plain mem lackey; do
		diag "$name, $run: start-up and the first job take $(($(spent "$name-$run" 1 user_instructions) / 1000000)) million instructions in user mode, and $(($(spent "$name-$run" 1 kernel_instructions) / 1000000)) in the kernel"
	done
done

# The work of making the copies is the same without a trace, so this machine can time it.
for command in true 'sqlite3 :memory: select(1)' '/usr/bin/python3 -c pass'; do
	measure 3 plain "$command" copied "$data/relocate_tool $command"
	diag "start-up of $command on this machine: $(ms copied) ms, and $(ms plain) ms plainly"
done
done_testing
