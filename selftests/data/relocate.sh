# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# For the tests of record --mem that hold it against a plain run. Source data.sh first.

# queries ROWS: work for sqlite3 that prints one line, and uses no clock or random numbers.
queries() {
	cat <<-END
		create table t(id integer primary key, name text, size integer);
		create index by_name on t(name);
		with recursive n(i) as (values(1) union all select i + 1 from n where i < $1)
			insert into t select i, printf('name%d', i * 7919 % 1009), i * 31 % 97 from n;
		update t set size = size + 1 where id % 3 = 0;
		select count(*), sum(a.size), (select max(name) from t group by size order by count(*), size)
			from t a join t b on b.id = a.size where a.name like '%1%';
		drop table t;
	END
}

# For the script in the machine: "twice NAME COMMAND..." records it plainly and with --mem, at the
# same addresses, and keeps the machine's log of the plain run in NAME.log.
# shellcheck disable=SC2016,SC2034
twice='twice() {
	name=$1
	shift
	ptlog start --memory
	setarch -R ptdump record -q -o /tmp/plain.ptm -- "$@" </dev/null >/tmp/plain.out || echo $? >>/tmp/plain.out
	ptlog mem >/tmp/log
	setarch -R ptdump record -q --mem -o /tmp/mem.ptm -- "$@" </dev/null >/tmp/mem.out || echo $? >>/tmp/mem.out
	for file in plain.ptm plain.out mem.ptm mem.out log; do
		cp /tmp/$file $name.$file
	done
}
setarch -R grep vdso /proc/self/maps >vdso'

# The vDSO reads the clock again if the kernel has just set it, so no two runs agree there.
without_vdso() {
	awk -v column="$1" -v range="$(cut -d' ' -f1 vdso)" '
		BEGIN { split(range, ends, "-") }
		{ ip = "x" $column }
		ip < "x0000" ends[1] || ip >= "x0000" ends[2]'
}

# equals_plain_run NAME: after twice, for a program of one thread.
equals_plain_run() {
	same "$1: the same output and status" "$1.mem.out" "$1.plain.out"
	ptdump mem --strict --unknown "$1.mem.ptm" 2>summary | without_vdso 2 >listed
	without_vdso 1 <"$1.log" >logged
	check "$1: the references equal the machine's log of the plain run" \
		"$data/mem_compare_tool" listed logged
	diag "$1: $(head -n 1 summary)"
	like "$1: under 1% are unknown" "$(cat summary)" 'unknown \(0\.[0-9]+%\)'
	for run in plain mem; do
		ptdump insn --strict --ips "$1.$run.ptm" | without_vdso 1 | cksum >"$run.ips"
	done
	same "$1: and so do the instructions" mem.ips plain.ips
}
