// The kind "c" of work.go: its time is spent in C.
package main

/*
static volatile long sum;
__attribute__((noinline)) static void c_leaf(void) { for (int i = 0; i < 1000000; i++) sum += i; }
__attribute__((noinline)) void c_outer(void) { c_leaf(); sum++; }
*/
import "C"

//go:noinline
func callsC() {
	C.c_outer()
}

func init() {
	kinds["c"] = callsC
}
