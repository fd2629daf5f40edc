# SPDX-License-Identifier: GPL-2.0
# Reads "ptdump calls --json", and prints the stack at each call of probe() as workloads/truth.h
# does. It fails if calls do not nest or time runs backwards. With -v symbols=FILE, lines of
# "PROGRAM+0xADDRESS NAME", it names the functions of stripped programs. With -v by_program=1, each
# line starts with the name of the program.

function field(key,    value) {
	if (!match($0, "\"" key "\": ?(\"[^\"]*\"|[0-9]+)"))
		return ""
	value = substr($0, RSTART, RLENGTH)
	sub(/^"[a-z_]*": ?"?/, "", value)
	sub(/"$/, "", value)
	return value
}

function wrong(what) {
	print "line " NR ": " what ": " $0
	exit 1
}

BEGIN {
	while (symbols && (getline < symbols) > 0)
		named[$1] = $2
}

{
	type = field("type")
	tid = field("tid")
	name = field("function")
	if (name in named)
		name = named[name]
	if (field("time_ns") + 0 < now)
		wrong("time runs backwards")
	now = field("time_ns") + 0
}

type == "return" && stack[tid, --depth[tid]] != name {
	wrong("not the innermost")
}

field("depth") + 0 != depth[tid] + 0 {
	wrong("wrong depth")
}

type == "call" {
	stack[tid, depth[tid] + 0] = name
	jumped[tid, depth[tid]++] = field("kind") == "tail call"
}

# An unwinder cannot see a function that has made a tail call.
type == "call" && name == "probe" && !/"(inferred|resumed)"/ {
	program = field("object")
	sub(/.*\//, "", program)
	if (by_program)
		printf "%s: ", program
	for (i = 0; i < depth[tid] - 1; i++)
		if (stack[tid, i] ~ /^t_/ && !jumped[tid, i + 1])
			printf "%s ", stack[tid, i]
	print "probe"
}
