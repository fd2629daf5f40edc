#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The stacks of others' programs at chosen points are those that gdb finds in a run of its own.
# Frames are compared by the place of their calls within a page, which needs no symbols.
# Those of node and Java are the runtime's own, by name.
# timeout: 1800
. "$(dirname "$0")/../tap.sh"

cd "${BACKTRACES_KEEP:-$tmp}" || exit
points=$top/selftests/zoo/backtraces
cat >programs <<END
c start $workloads/odd_calls
c++ probe $workloads/exceptions
python getppid /usr/bin/python3 -S $points/points.py
ruby getppid ruby --disable-gems $points/points.rb
luajit getppid luajit $points/points.lua
perl getppid perl $points/points.pl
bash umask bash $points/points.sh
sqlite sqlite3_step sqlite3 :memory: create\ table\ t\(a\) insert\ into\ t\ values\(1\) select\ a\ from\ t
END
while read -r name _ command; do
	echo "ptdump record -q --no-compress -o /tmp/$name.ptm -- $command >/dev/null"
done <programs >record
javac -d . "$points/Points.java" || bail_out "Java is missing"
cat >>record <<END
ptdump record -q --no-compress -o /tmp/node.ptm -- node --perf-basic-prof \\
	--interpreted-frames-native-stack $points/points.js >node.own
ptdump record -q --no-compress -o /tmp/java.ptm -- java -Xcomp -XX:TieredStopAtLevel=1 -XX:-Inline \\
	-XX:CompileCommand=quiet '-XX:CompileCommand=compileonly,Points::*' \\
	-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -cp . Points >java.own
END
# The machine's standard output is several times as fast as a shared folder.
[ -s java.ptm ] || {
	"$top/selftests/machine/ptmod-vm" -c 'sh -e record >&2 && cd /tmp && tar c ./*.ptm' >all.tar 2>log &&
		tar xf all.tar
} || { diag_file log; bail_out "no recordings"; }

# by_gdb FUNCTION COMMAND: a line for each call, with the last digits of its return addresses.
by_gdb() {
	cat >commands <<-END
		set debuginfod enabled off
		set debug-file-directory /nonexistent
		set backtrace past-main on
		set breakpoint pending on
		set print frame-info location-and-address
		handle all nostop noprint pass
		break $1
		commands
		echo point\n
		frame apply all -q printf "pc %lx %lx\n", \$pc, \$sp
		continue
		end
		run
	END
	eval "gdb -nx -batch -x commands --args $2" 2>&1 </dev/null | awk '
		$1 == "point" { printf "%s", points++ ? "\n" : ""; frames = 0 }
		$1 == "pc" && $3 != sp && frames++ && $2 != "0" { printf " %s", substr($2, length($2) - 2) }
		$1 == "pc" { sp = frames == 1 ? "" : $3 }
		END { print "" }'
}

# by_trace FUNCTION FILE: the same, of the calls themselves.
by_trace() {
	ptdump calls --json "$2" | awk -F '"' -v wanted="$1" '$4 == "call" {
		depth = $9; gsub(/[^0-9]/, "", depth); depth += 0
		tid = substr($0, index($0, "\"tid\"") + 6) + 0
		site[tid, depth] = $20 != "tail call" && match($0, /"site": "[^"]*/) ? " " substr($0, RSTART + RLENGTH - 3, 3) : ""
		if ($12 == "[ambiguous]")
			site[tid, depth] = " ?"
		if ($12 != wanted || /"resumed"/)
			next
		for (; depth >= 0; depth--)
			printf "%s", site[tid, depth]
		print ""
	}'
}

# Prints the points at which a call does not end where gdb says that it returns.
compare() {
	paste -d '|' "$1" "$2" | awk -F '|' '
		function value(hex, i, sum) {
			for (i = 1; i <= 3; i++)
				sum = 16 * sum + index("0123456789abcdef", substr(hex, i, 1)) - 1
			return sum
		}
		{
			wanted = split($1, returns, " "); got = split($2, calls, " ")
			# A fiber has a caller that made no call, which only one of the two may know.
			wrong = wanted < 3 || got < wanted - 1 || (got > wanted + 1 && $2 !~ /\?/)
			# The call that an ambiguous frame made is as doubtful as it is.
			for (i = 1; i <= wanted && i <= got && calls[i] != "?" && calls[i + 1] != "?"; i++)
				wrong += (value(returns[i]) - value(calls[i]) + 4095) % 4096 > 15
			if (wrong)
				print "point " NR ": " $0
		}'
}

while read -r name function command; do
	by_gdb "$function" "$command" >"$name.gdb"
	by_trace "$function" "$name.ptm" >"$name.trace"
	is "$name: $(wc -l <"$name.gdb") stacks, $(wc -w <"$name.gdb") frames" "$(compare "$name.gdb" "$name.trace")" ""
done <programs
is "only those that unwind nested interpreters have ambiguous frames" \
	"$(grep -l '?' ./*.trace | xargs)" "./luajit.trace ./ruby.trace"

# by_name FUNCTION FILE: a line for each call, with the functions t_* that it lies in.
by_name() {
	ptdump calls --json "$2" 2>/dev/null | awk -F '"' -v wanted="$1" '$4 == "call" {
		depth = $9; gsub(/[^0-9]/, "", depth); depth += 0
		tid = substr($0, index($0, "\"tid\"") + 6) + 0
		own = match($12, /[~.]t_[a-z]*/) ? " " substr($12, RSTART + 1, RLENGTH - 1) : ""
		name[tid, depth] = $12 == "[ambiguous]" ? " ?" : own
		if ($12 != wanted || /"resumed"/)
			next
		for (line = ""; depth >= 0; depth--)
			line = name[tid, depth] line
		print substr(line, 2)
	}'
}

# Only the last round counts: before it, new code makes gaps, and some methods are interpreted.
by_name getppid node.ptm >node.names
is "node: the stacks of a round" "$(sed -n 8,14p node.names)" "$(sed -n 8,14p node.own)"
by_name JVM_TotalMemory java.ptm >java.names
is "Java: the same" "$(sed -n 16,20p java.names)" "$(sed -n 16,20p java.own)"
is "both have all their points" "$(cat node.names java.names | wc -l)" 35
done_testing
