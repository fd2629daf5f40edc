# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# For the tests of record --mem that hold it against a plain run. Source data.sh first.

# queries ROWS: work for sqlite3 that grows with ROWS, and uses no clock or random numbers.
queries() {
	cat <<-END
		create table t(id integer primary key, name text, size integer);
		create index by_name on t(name);
		with recursive n(i) as (values(1) union all select i + 1 from n where i < $1)
			insert into t select i, printf('name%d', i * 7919 % 1009), i * 31 % 97 from n;
		select count(*), sum(a.size) from t a join t b on b.id = a.size where a.name like '%1%';
		select size, count(*), max(name) from t group by size order by 2, 1 limit 3;
		update t set size = size + 1 where id % 3 = 0;
	END
}
