// SPDX-License-Identifier: GPL-2.0

// Counts made-up words that four goroutines send, with a garbage collection now and then.
package main

import (
	"fmt"
	"hash/crc32"
	"os"
	"runtime"
	"strconv"
)

const senders = 4

func main() {
	scale, _ := strconv.Atoi(os.Args[1])
	words := make(chan string, 64)
	for s := 0; s < senders; s++ {
		go func() {
			for i := 0; i < 500*scale; i++ {
				words <- "w" + strconv.Itoa(i%97)
			}
		}()
	}
	counts := map[string]int{}
	var checksum uint32
	for i := 0; i < senders*500*scale; i++ {
		word := <-words
		counts[word]++
		checksum += crc32.ChecksumIEEE([]byte(word))
		if i%10000 == 0 {
			runtime.GC()
		}
	}
	fmt.Printf("%d words, checksum %d\n", len(counts), checksum)
}
