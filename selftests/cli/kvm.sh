# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# What the tests of "ptdump kvm stat" share. Source it after tap.sh.

# build_kvm_file MACHINE FILE [FORM...]: from the events on standard input.
build_kvm_file() {
	"$build/selftests/cli/kvm_file_tool" "$@" || bail_out "cannot build $2"
}

# random_exits COUNT: two VMs with two vCPUs each, which move between four CPUs. As in perf's
# files, a round has one CPU's events after another's. Seeded.
random_exits() {
	awk -v count="$1" '
	function random(limit) { seed = seed * 16807 % 2147483647; return seed % limit }
	function event(name, fields) {
		time[t] += 300 + random(random(50) ? 4000 : 90000)
		ring[cpu[t], used[cpu[t]]++] = sprintf("%s %.0f %d %d %d %s", name, time[t], cpu[t],
			100 * (1 + int(t / 2)), 100 * (1 + int(t / 2)) + 1 + t % 2, fields)
	}
	function end_round(    c, i) {
		for (c = 0; c < 4; c++) {
			for (i = 0; i < used[c]; i++)
				print ring[c, i]
			used[c] = 0
		}
		print "round"
	}
	BEGIN {
		seed = 1
		split("1 10 12 30 30 32 48 49 49", reasons)
		for (t = 0; t < 4; t++) { time[t] = 1e9; cpu[t] = t; event("kvm_entry", t % 2) }
		for (n = 1; n <= count; n++) {
			t = 0
			for (i = 1; i < 4; i++) if (time[i] < time[t]) t = i
			reason = reasons[1 + random(9)]
			event("kvm_exit", "1 " reason " " 4096 + 16 * reason)
			if (reason == 30) event("kvm_pio", 1016 + random(3) " " random(2))
			if (reason == 32) event("kvm_msr", 1760 + random(3) " " random(2))
			if (reason == 49) event("kvm_mmio", 65536 + 8 * random(3) " " 1 + random(2))
			if (!random(20)) cpu[t] = random(4)
			event("kvm_entry", t % 2)
			if (n % 2000 == 0) end_round()
		}
		end_round()
	}'
}

# perf_columns: the rows and the total of a report, without the columns that perf lacks.
perf_columns() {
	sed -n 's/ ).*/ )/p; /^Total/p' | tr -s ' '
}

# counts: NAME=SAMPLES for each row of a report, on one line.
counts() {
	sed -n 's/^ *\(.*[^ ]\)  *\([0-9][0-9]*\)  *[0-9.]*%  *[0-9.]*% .*/\1=\2/p' | paste -s -d ' '
}
