// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause

// Goroutines with equal stacks sleep, grow their stacks, are preempted by signals and recover from
// panics. With "times", each call of serve prints how many microseconds it took. With "stacks",
// each probe prints the runtime's own backtrace.
package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var (
	probing bool
	stop    int32
	order   sync.Mutex
)

//go:noinline
func probe() {
	returns := make([]uintptr, 512)
	frames := runtime.CallersFrames(returns[:runtime.Callers(2, returns)])
	line := "probe"
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.HasPrefix(frame.Function, "main.t") {
			line = frame.Function + " " + line
		}
	}
	fmt.Println(line)
}

func point() {
	if probing {
		order.Lock()
		probe()
		order.Unlock()
	}
}

//go:noinline
func tGrow(depth int, wait time.Duration) byte {
	var pad [512]byte
	pad[depth] = 1
	if depth > 0 {
		pad[0] = tGrow(depth-1, wait)
	} else {
		time.Sleep(wait)
		point()
	}
	return pad[depth/2]
}

//go:noinline
func serve(job int) {
	wait := 20 * time.Millisecond
	if job == 1 {
		wait = 900 * time.Millisecond
	}
	tGrow(5*job, wait)
}

//go:noinline
func tWorker(jobs <-chan int, done *sync.WaitGroup) {
	for job := range jobs {
		begin := time.Now()
		serve(job)
		if took := time.Since(begin); !probing {
			fmt.Println(took.Microseconds())
		}
		point()
	}
	done.Done()
}

// Only a signal can take the thread from this loop.
//
//go:noinline
func tSpin(done *sync.WaitGroup) {
	atomic.StoreInt32(&stop, 1)
	for atomic.LoadInt32(&stop) == 1 {
	}
	point()
	done.Done()
}

//go:noinline
func tPanic(pointer *int) {
	*pointer = 1
}

//go:noinline
func tRecover() {
	defer func() { _ = recover() }()
	tPanic(nil)
}

//go:noinline
func tSurvive() {
	tRecover()
	point()
}

func main() {
	var done sync.WaitGroup
	probing = os.Args[1] == "stacks"
	jobs := make(chan int, 12)
	for job := 0; job < cap(jobs); job++ {
		jobs <- job
	}
	close(jobs)
	for i := 0; i < 4; i++ {
		done.Add(1)
		go tWorker(jobs, &done)
	}
	done.Wait()
	if !probing {
		return
	}
	done.Add(1)
	go tSpin(&done)
	for atomic.LoadInt32(&stop) == 0 {
		runtime.Gosched()
	}
	runtime.GC()
	atomic.StoreInt32(&stop, 2)
	done.Wait()
	tSurvive()
}
