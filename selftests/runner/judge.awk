# SPDX-License-Identifier: GPL-2.0
# Reads one test's TAP and prints "PASSED FAILED SKIPPED [NOTE]".
# Set status to its exit status, or to nothing if it never ended.

function broken(why)
{
	failed++
	note = why
}

/^1\.\.[0-9]+/ {
	plans++
	planned += substr($1, 4)
	if ($1 == "1..0" && sub(/.*# *SKIP */, "")) {
		skipped++
		note = $0
	}
}

# cmocka 1.1.5 prints a skip as "not ok N # SKIP".
/^(not )?ok( |$)/ {
	ran++
	if (/^ok.*# *SKIP/ || /^not ok [0-9]+ # SKIP/)
		skipped++
	else if (/^ok/)
		passed++
	else
		failed++
}

/^Bail out!/ {
	bailed = $0
}

END {
	if (bailed)
		broken(bailed)
	else if (status == "")
		broken("it did not run to its end")
	else if (status == 124)
		broken("out of time")
	else if (status > 128)
		broken("killed by signal " (status - 128))
	else if (!plans)
		broken("no plan; exit status " status)
	else if (planned != ran)
		broken("planned " planned " checks but made " (ran + 0))
	else if (!ran && !skipped)
		broken("no checks")
	else if (status && !failed && !(status == 4 && skipped))
		broken("exit status " status)
	print passed + 0, failed + 0, skipped + 0, note
}
