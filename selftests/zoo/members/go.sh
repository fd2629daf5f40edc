# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2034,SC2154
# A static Go program: goroutines that move between threads, and signals that preempt them.
GOCACHE=$build/go-cache go build -o words "$programs/words.go"
comm=words
command="./words $((scale * 5))"
prints='^97 words, checksum [0-9]+$'
