xprof-import(1)

# NAME

xprof-import - make a recording of what perf recorded

# SYNOPSIS

*xprof import* [_perf.data_] [_options_]

# DESCRIPTION

Reads a file of *perf-record*(1), by default _perf.data_, or with *-* its pipe
format from standard input. Samples are named and unwound as in a live
recording, from frame pointer chains or from *--call-graph=dwarf* copies.
Compressed records, 32-bit machines and old and new releases of perf are read.

A binary on this machine is used only if it has the build id that perf recorded.
Where it recorded none, as in a pipe, the file must come from this boot of this
machine, and the binary must be the same inode, unchanged since.
JIT code is named by its perf map or jitdump, also only in that boot.

A damaged or unfinished file is read as far as it goes, with a warning. Branch
stacks and hardware traces are left out. A big-endian file, or a folder made
with *--threads*, is refused.

In a group that only its leader samples, as with *-e '{A,B}:S'*, each event has
a table. A sample weighs what that event counted since the one before.

Times of day are exact if perf ran with *-k*, or if it ran in this boot and the
file still bears the time at which it was made or finished. Otherwise they are
estimated from the file's date, and every report says so.

# OPTIONS

*-i*, *--input* _file_
	Another way to name the input.

*-o*, *--output* _file_
	Default _xprof.data_. An existing file becomes _file.old_.

*--vmlinux* _file_
	The recorded kernel's image. It must have the recorded build id.

*--image-path* _folders_
	More folders to search for binaries and debug files.

*-h*, *--help*
	Show a summary.

# DIFFERENCES FROM PERF REPORT

- Idle time is shown apart, where the kernel's functions can be named.
  Record a PV domain with *perf record -g*, or its idle hypercalls count as work.
- An address that no function's extent covers stays unknown, where perf gives it
  to the symbol before it.
- JIT code whose address had several names gets none, unless perf ran with
  *-k mono* and a jitdump's times decide.
- A function with aliases may go by another of them, and functions that were
  folded into one have all their names.
- With *-z* or *--buildid-mmap*, perf records no build id for the vDSO, so its
  functions get no names.

# EXAMPLES

```
perf record --call-graph=dwarf -- make
xprof import perf.data -o make.data
xprof report -i make.data --format=folded
```

# SEE ALSO

*xprof*(1), *xprof-report*(1), *perf-record*(1)
