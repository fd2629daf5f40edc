# SPDX-License-Identifier: GPL-2.0
# Cuts a Markdown page into steps, as files in the folder "out", and prints a line for each:
# "LINE STATUS PLACE...", or "LINE skip REASON", or "LINE wrong WHY". A step is named by its line.

function begin_step()
{
	step = NR
	printf "" >(out "/" step ".sh")
}

function end_step()
{
	close(out "/" step ".sh")
	if (skipping != "")
		print step, "skip", skipping
	else
		print step, status + 0, place
	skipping = status = ""
}

function directive(verb, text)
{
	if (verb == "on" && text ~ /^(host$|vm( |$))/) {
		place = text
	} else if (verb == "skip" && text != "") {
		skipping = text
	} else if (verb == "slow") {
		skipping = ENVIRON["PTMOD_SUITE"] == "full" ? "" : "it runs in make test-full"
	} else if (verb == "status" && text ~ /^[0-9]+$/) {
		status = text
	} else if (verb == "save" && text ~ /^[A-Za-z0-9_.-]+$/) {
		saving = text
	} else if (verb == "expect" && step) {
		print text >>(out "/" step ".expect")
		close(out "/" step ".expect")
	} else if (verb == "run" && text != "") {
		begin_step()
		print text >(out "/" step ".sh")
		end_step()
	} else {
		print NR, "wrong", "cannot understand 'test: " verb " " text "'"
	}
}

function open_fence()
{
	indent = index($0, "`")
	fence = $1
	kind = fence
	sub(/^`+/, "", kind)
	fence = substr(fence, 1, length(fence) - length(kind))
	if (saving != "") {
		kind = "save"
		begin_step()
		print "cat >" saving " <<'END_OF_THE_BLOCK'" >(out "/" step ".sh")
	} else if (kind == "sh" || kind == "console") {
		begin_step()
	}
	saving = continued = ""
}

function close_fence()
{
	if (kind == "save")
		print "END_OF_THE_BLOCK" >(out "/" step ".sh")
	if (kind == "save" || kind == "sh" || kind == "console")
		end_step()
	fence = ""
}

function refuse_command(line)
{
	if (line ~ /^ *(\$ |(sudo|ptdump|ptmod-vm|ptmod-cc|ptmod-afl|build\/ptdump|make) )/)
		print NR, "wrong", "no test runs this command: put it in a sh or console block"
}

BEGIN {
	place = "vm"
}

fence != "" {
	line = substr($0, indent)
	if ($1 == fence && NF == 1) {
		close_fence()
	} else if (kind == "save" || kind == "sh") {
		print line >(out "/" step ".sh")
	} else if (kind == "console" && (continued || sub(/^\$ /, "", line))) {
		print line >(out "/" step ".sh")
		continued = line ~ /\\$/
	} else if (kind == "") {
		refuse_command(line)
	}
	next
}

/^ *```/ {
	open_fence()
	next
}

/^ *<!-- test: .* -->$/ {
	verb = $3
	sub(/^ *<!-- test: [^ ]* */, "")
	sub(/ *-->$/, "")
	directive(verb, $0)
	next
}

/^    / {
	refuse_command($0)
}

END {
	if (fence != "")
		print NR, "wrong", "a block is not closed"
}
