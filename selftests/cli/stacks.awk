# SPDX-License-Identifier: GPL-2.0
# Reads "ptdump calls --json", and prints the stack at each call of probe() as workloads/truth.h
# does. It fails if calls do not nest or time runs backwards. With -v symbols=FILE, lines of
# "PROGRAM+0xADDRESS NAME", it names the functions of stripped programs. With -v by_program=1, each
# line starts with the name of the program.

# The number after a key.
function number(text) {
	return substr(text, 3) + 0
}

function wrong(what) {
	print "line " NR ": " what ": " $0
	exit 1
}

BEGIN {
	while (symbols && (getline < symbols) > 0)
		named[$1] = $2
	FS = "\""
}

{
	type = $4
	tid = number(substr($0, index($0, "\"tid\"") + 5))
	if (match($0, /"guest".*"vmcs": "[^"]*|"guest"/))
		tid = tid substr($0, RSTART, RLENGTH)
	name = $12 in named ? named[$12] : $12
	# A wait has the time of its start, and is listed at its end.
	waited = type == "on-cpu" || type == "ptmod"
	if (!waited && number($7) < now)
		wrong("time runs backwards")
	if (!waited)
		now = number($7)
}

type == "return" && stack[tid, --depth[tid]] != name {
	wrong("not the innermost")
}

number($9) != depth[tid] + 0 {
	wrong("wrong depth")
}

type == "call" {
	stack[tid, depth[tid] + 0] = name
	jumped[tid, depth[tid]++] = $20 == "tail call"
}

# An unwinder cannot see a function that has made a tail call.
type == "call" && name == "probe" && !/"(inferred|resumed)"/ {
	program = $16
	sub(/.*\//, "", program)
	if (by_program)
		printf "%s: ", program
	for (i = 0; i < depth[tid] - 1; i++)
		if (stack[tid, i] ~ /^t_/ && !jumped[tid, i + 1])
			printf "%s ", stack[tid, i]
	print "probe"
}
