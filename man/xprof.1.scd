xprof(1)

# NAME

xprof - a sampling profiler for Linux, Xen and its guests

# SYNOPSIS

*xprof* _subcommand_ [_options_]

# DESCRIPTION

xprof samples the host through perf_events and, in a Xen dom0, the hypervisor
and its guests, with nothing installed in them. A recording holds the names of
the functions that it sampled, so it can be read on any machine.

An address that cannot be named for certain stays unknown, and the report says
why. Samples that were lost are counted.

# TERMS

*recording*
	The file that *record* writes, by default _xprof.data_. A long one is a folder
	of such files, called *segments*.

*source*
	A way to take samples: *perf* for the host, and *vcpu* or *xenoprof* for Xen's
	guests.

*image*
	A body of code: Xen, a kernel, a module, a program or a library.

*layer*
	The kind of image: *xen*, *kernel*, *module* or *user*.

*weight*
	The time, or the number of events, that a sample stands for.

*cut stack*
	A stack that lacks its outer frames.

# SUBCOMMANDS

*record*
	Sample a command, the host, Xen and its guests. See *xprof-record*(1).

*report*
	Show where the time in a recording went. See *xprof-report*(1).

*script*
	Print every sample, as perf script does. See *xprof-script*(1).

*annotate*
	Show a function's samples by line and instruction. See *xprof-annotate*(1).

*diff*
	Compare two recordings. See *xprof-diff*(1).

*archive*
	Pack a recording with its binaries. See *xprof-archive*(1).

*push*
	Send a recording to Pyroscope or Parca. See *xprof-push*(1).

*top*
	Show, live, where the time goes. See *xprof-top*(1).

*stat*
	Count events, and the CPU time of guests. See *xprof-stat*(1).

*list*
	List the events that this machine supports. See *xprof-list*(1).

*doctor*
	Say what works on this host, and how to get the rest. See *xprof-doctor*(1).

*import*
	Make a recording of a perf.data. See *xprof-import*(1).

*info*
	Describe a recording, or check it for damage. See *xprof-info*(1).

*service*
	Record the host and its guests for weeks. See *xprof-service*(1).

*opcontrol*, *opreport*, *opannotate*, *oparchive*, *operf*, *ocount*
	OProfile's commands. See *xprof-oprofile*(1).

# OPTIONS

*-h*, *--help*
	List the subcommands. Each has its own *--help*.

*-V*, *--version*
	Show the version, and on a second line the releases of Xen that it knows.

# EXIT STATUS

0 on success, 1 on failure and 2 for a wrong command line, except for *record*.
Results go to standard output; progress, warnings and errors to standard error.

# PRIVILEGES

Any user can profile their own programs where *kernel.perf_event_paranoid* is 2
or less. The whole host needs root, or CAP_PERFMON and CAP_SYSLOG as ambient or
file capabilities, which give the user access to no further file. Xen
needs root.

# EXAMPLES

In dom0, profile the host, Xen and guest 1 while a command runs:

```
xprof record --passive-domains=1 -- sleep 10
xprof report
```

# SEE ALSO

*xprof-record*(1), *xprof-report*(1), *perf*(1), *xl*(1)
