#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# "record --live" counts exactly what a recording of the same run holds.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

# like_recording NAME ARG...
like_recording() {
	name=$1
	shift
	record --live top --by ip --csv --report "$tmp/live" --stats --lossless "$@"
	ptdump top --by ip --csv "$trace" >"$tmp/later"
	same "$name" "$tmp/live" "$tmp/later"
}

like_recording "threads and a library, through two small buffers" --buffer-size 8K --buffers 2 \
	--psb-period 0 --workers 3 -- \
	sh -c "$subject threads 2000; $subject plugin 3 $workloads/libsubject.so; $subject signals 3"
like "--stats tells of the buffers" "$(cat "$tmp/err")" '^buffers: +[1-9][0-9]+ filled; readers waited'
like "and of each worker's share" "$(cat "$tmp/err")" '^workers: +3, with shares of( [0-9]+%){3}$'

like_recording "one buffer that is smaller than the PSB period" --buffer-size 4K --buffers 1 \
	--psb-period 4 -- "$subject" churn 30000

cd "$tmp" || exit 1
record --live cover --report live.info -- "$subject" calls 3
ptdump cover "$trace" >later.info
same "cover" live.info later.info
line=$(grep -n 'marked();' "$top/selftests/workloads/subject.c" | head -n 1 | cut -d: -f1)
like "which has the lines" "$(sed -n '/^SF:.*subject.c/,/end_of_record/p' live.info)" "^DA:$line,3\$"

rm "$trace"
logged subject32 run ptdump record --ring-size 1M --live stat --json -- "$workloads/subject32"
! on_model || like "stat counts what the model ran" "$(cat out)" \
	"\"instructions\": *$(ptlog ips | wc -l),"
check "and without -o, no trace is kept" test ! -e trace.ptm

echo old >report
printf '#!/no/such/interpreter\n' >broken
chmod +x broken
run ptdump record --ring-size 1M --live stat --report report ./broken
is "a failed run keeps the old report" "$status $(cat report) $(echo report*)" "1 old report"

# The command outlasts the pipe's reader, and makes its calls only then.
mkfifo go
ptdump record -q --ring-size 1M --no-compress -o "$trace" --live stat --interval 1ms -- \
	sh -c "read -r _ <go; sleep 0.3; $subject calls 3 >/dev/null" | {
	head -n 1 >/dev/null
	exec <&-
	echo >go
}
is "a closed pipe does not cut the recording off" "$(calls_of marked)" 3

# No path leads to its code: it runs in a container, and is deleted as after an upgrade.
mkdir root
cp "$workloads/interpreter" root/inside
start_server unshare --root root /inside
rm root/inside
start_recorder --lossless --live stat --json --interval 200ms -p "$server" >"$tmp/reports"
ask_server
check "counts appear while the program runs" await grep -q '"instructions": *[1-9]' "$tmp/reports"
ask_server
end_recorder INT
end_server
is "Ctrl-C drains everything" \
	"$(sed -n 's/.*"instructions": *\([0-9]*\).*/\1/p' "$tmp/reports" | tail -n 1)" \
	"$(total instructions)"
done_testing
