xprof-doctor(1)

# NAME

xprof-doctor - say what xprof can do on this host, and how to get the rest

# SYNOPSIS

*xprof doctor* [*--self-test*] [*--help*]

# DESCRIPTION

Makes a few short recordings in memory, and prints *yes* or *no* for each of:
your own programs, the kernel and its symbols, the whole host, the PMU, the
names of the CPU's own events and of tracepoints, Xen and its two sources, and
each guest. A *no* comes with its cause and remedy. *PMU* is the kernel's: in
dom0, xenoprof may have the counters though the kernel has not.

It changes nothing in Xen. In dom0 it samples every guest for two seconds, and
pauses none. It asks whether Xen offers xenoprof and whether that is safe now,
but starts no session, so it cannot say whether the counters deliver samples.

The exit status is 0 whatever it finds, and 1 if it could not make its checks.

# THE SELF-TEST

*--self-test* instead checks xprof's answers on this host against known truth, in
under 30 s. It prints the versions of xprof, Linux and Xen, and *pass*, *fail* or
*skip* for each check. The exit status is 1 if any fails.

*cpu-clock split*, *cycles split*
	A built-in program spends 60%, 30% and 10% of its time in three functions. Each
	must be found within 5 points; the line says if a busy host gave so few samples
	that more was allowed. *cycles* needs a PMU that the kernel has.

*cpu-clock stacks*, *cycles stacks*
	At least 95% of that program's stacks are whole and have the right callers.

*guests' totals*
	In dom0 it polls every guest for 4 s, with stacks, and so pauses each as *xprof
	record -g* would. Each guest's recorded time must be within 3% and 20 ms of what
	Xen counted for the domain.

*cost of a poll*
	The mean time that a poll of a busy guest takes in dom0, and pauses the guest.
	No guest may have been paused for more than 2% of its time.

It writes no file, and starts neither xenoprof nor the trace. The output is meant
for a bug report: it has sums over all guests, and no name of a guest, a process
or the host.

# EXAMPLES

```
$ xprof doctor
yes  own programs     can be sampled, with stacks
no   kernel           no permission to sample the kernel, as ...
```

# SEE ALSO

*xprof*(1), *xprof-list*(1), *xprof-record*(1)
