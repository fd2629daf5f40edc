#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# In the machine: redis.sh REQUESTS loads a server with as many of each kind, and prints its count.
set -e
redis-server --bind 127.0.0.1 --dir /tmp --loglevel warning >&2 &
until redis-cli ping >/dev/null 2>&1; do
	kill -0 $!
	sleep 0.2
done
redis-benchmark -q -c 4 -n "$1" -t set,get,incr,lpush >&2
redis-cli bgsave >&2
redis-cli get counter:__rand_int__
redis-cli shutdown nosave
wait $!
