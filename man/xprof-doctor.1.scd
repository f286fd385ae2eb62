xprof-doctor(1)

# NAME

xprof-doctor - say what xprof can do on this host, and how to get the rest

# SYNOPSIS

*xprof doctor* [*--help*]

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

# EXAMPLES

```
$ xprof doctor
yes  own programs     can be sampled, with stacks
no   kernel           no permission to sample the kernel, as ...
```

# SEE ALSO

*xprof*(1), *xprof-list*(1), *xprof-record*(1)
