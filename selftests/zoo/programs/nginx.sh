#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# In the machine: nginx.sh REQUESTS serves a page as often, compressed, and prints the report of ab.
set -e
mkdir /tmp/site
cd /tmp/site
seq 200 >index.html
cat >nginx.conf <<END
daemon off;
user root;
worker_processes 2;
pid nginx.pid;
events {}
http {
	$(printf '%s_temp_path .;\n' client_body fastcgi proxy scgi uwsgi)
	access_log access.log;
	gzip on;
	gzip_http_version 1.0;
	server {
		listen 127.0.0.1:8080;
		root /tmp/site;
	}
}
END
nginx -p /tmp/site -c nginx.conf -e stderr &
until [ -s nginx.pid ]; do
	kill -0 $!
	sleep 0.2
done
ab -q -c 4 -n "$1" -H 'Accept-Encoding: gzip' http://127.0.0.1:8080/
kill -s QUIT $!
wait $!
[ "$(grep -c '" 200 ' access.log)" = "$1" ]
