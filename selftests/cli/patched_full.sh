#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# More ways to change code in memory, in every mode of recording, and under gdb.
# vm:
# shellcheck disable=SC2016 # The inner shells expand these.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"
. "$top/selftests/cli/patched.sh"

for way in unseal remap move; do
	whole $way
done
settles store-slowly
settles alias-slowly
sound discard
sound store-text
sound alias
for way in flip remap fork store store-text alias; do
	sound $way --lossy
done
whole ptrace --lossy
whole proc --lossy
sound text -a
sound store -a
sound proc --no-mtc
sound flip --no-mtc --lossy
sound store-briefly --no-mtc
sound store-briefly --no-mtc --no-tsc
whole flip --flight=1M
sound store-slowly --flight=1M

for way in flip ptrace store-slowly; do
	record -q --live stat --json --report "$tmp/live" -- "$patcher" $way
	is "a live decode of '$way' counts the same" \
		"$(json_totals 'instructions gaps' <"$tmp/live")" "$(total 'instructions gaps')"
done

# The recorder is stopped while more changes come than the driver can keep.
start_server sh -c 'echo; read -r _; exec "$0" storm >"$1"' "$patcher" "$tmp/out"
start_recorder --lossy -p "$server"
kill -STOP "$recorder"
end_server
kill -CONT "$recorder"
end_recorder
is "changes that were lost are a gap" "$(judge)" sound

# Code that was made before the recording began.
start_server luajit -e 'repeat local n = 0 for i = 1, 2e4 do n = n + i % 7 end print(n) io.flush()
	until not io.read()'
start_recorder -p "$server"
ask_server
end_server
end_recorder
is "a JIT that is running already is decoded whole" "$(total gaps)" 0
like "with its loop" "$(ptdump top --self "$trace")" '\[anon\]'

mkfifo "$tmp/go"
sh -c 'read -r _ <"$1"; exec gdb -q -nx -batch -ex "break in_text" -ex "ignore 1 5" -ex run \
	-ex delete -ex continue --args "$0" none' "$patcher" "$tmp/go" >"$tmp/gdb" 2>&1 &
debugger=$!
start_recorder -p $debugger --filter "$patcher"
echo >"$tmp/go"
wait $debugger
end_recorder
like "gdb stopped at its breakpoint" "$(cat "$tmp/gdb")" 'Breakpoint 1, '
ptdump insn --strict "$trace" >"$tmp/listing"
status=$?
# Five times, gdb runs the first NOP out of line, where it has written it over the entry point.
is "the code under it is decoded whole" \
	"$status $(grep -c 'in_text.* nop$' "$tmp/listing") $(grep -c ' _start.* nop$' "$tmp/listing")" \
	"0 155 5"
done_testing
