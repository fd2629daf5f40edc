#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# How "ptdump record" treats its file, whatever happens.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/record.sh"

cd "$tmp" || exit 1
small=$workloads/subject32

echo first >trace.ptm
run ptdump record --no-compress -- sh -c 'cat; exit 7' <<END
through
END
is "the command's input, output and status are its own" "$status $(cat out)" "7 through"
is "an existing recording is kept" "$(cat trace.ptm.old)" first

SUDO_UID=1234 SUDO_GID=567 ptdump record -q -o theirs -- "$small"
is "under sudo, the file is the user's alone" "$(stat -c '%u %g %a' theirs)" "1234 567 600"

printf '#!/no/such/interpreter\n' >broken
chmod +x broken
cp trace.ptm second
fails "a command that cannot start" 1 'cannot run ./broken.*interpreter' ptdump record ./broken
check "costs no recording" cmp second trace.ptm
is "and leaves no file" "$(cat trace.ptm.old; echo trace.ptm*)" "first
trace.ptm trace.ptm.old"

for name in - /dev/stdout; do
	ptdump record -q --no-compress -o $name -- "$workloads/interpreter" 2>err | cat >"$trace"
	is "-o $name goes through a pipe, and the command's output to stderr" \
		"$(calls_of _start) $(wc -l <err)" "1 1"
done

start_recorder -- sleep 600
check "a second command can be recorded meanwhile" ptdump record -q -o other -- "$small"
fails "but not whole CPUs" 1 'CPU [0-9]+ is busy with another ptmod trace' \
	ptdump record -a -o other -- "$small"
end_recorder TERM
is "a signal ends the recording and the command" "$status $(total gaps)" "143 0"

start_server "$subject" serve 20000
start_recorder -p "$server"
ask_server
await was_called marked
end_recorder KILL
end_server
is "after kill -9, the file holds what came before" "$(calls_of marked | cut -d ' ' -f 1)" 1
fails "and says that it is cut off" 0 'cut off' ptdump stat "$trace"
head -c 11 "$trace" >stub
fails "a file cut inside its header is refused" 1 'cut' ptdump stat stub

mkdir disk
mount -t tmpfs -o size=5m tmpfs disk
at_exit "umount $tmp/disk"
trace=disk/trace.ptm
mkfifo passes
{
	echo
	await was_called random_operation
	head -c 11 /dev/zero
} >passes &
fails "a full disk" 1 'No space left' ptdump record --no-compress --lossless -o disk/trace.ptm \
	-- "$workloads/interpreter" <passes
is "does not hurt the command" "$(wc -l <out)" 13
check "and leaves a file that decodes" test "$(total instructions)" -gt 0
done_testing
