// work KIND: spins for half a second at the end of one kind of stack.
package main

import (
	"os"
	"runtime"
	"syscall"
	"time"
)

var sink uint64
var text [8192]byte
var kinds = map[string]func(){"plain": plain, "system": asker, "deep": func() { descend(60) }}

func mix(value uint64) uint64 {
	for i := 0; i < 1000000; i++ { value = value*31 + value>>7 } // the hot line
	return value
}

//go:noinline
func grind() {
	sink = mix(sink + 1) // the inlined call
}

//go:noinline
func plain() {
	grind()
}

//go:noinline
func descend(levels int) byte {
	var frame [2048]byte
	frame[levels] = byte(sink)
	if levels > 1 {
		descend(levels - 1)
	} else {
		grind()
	}
	return frame[sink%2048]
}

//go:noinline
func asker() {
	for i := 0; i < 100; i++ {
		runtime.Stack(text[:], false)
	}
}

func used() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano())
}

func main() {
	for used() < time.Second/2 {
		kinds[os.Args[1]]()
	}
}
