xprof-record(1)

# NAME

xprof-record - sample a command, the host, Xen and its guests

# SYNOPSIS

*xprof record* [_options_] [*--* _command_ [_args_]]

# DESCRIPTION

Samples the command, with its threads and children, into a recording. With *-a*,
*-C*, *-p*, *-t* or a Xen source, xprof samples what those name instead, and the
command, such as *sleep 10*, only says for how long. The command has exactly the
caller's credentials, environment and descriptors.

A task that runs for less than one period would get no sample. Once several such
tasks have ended, xprof samples whole CPUs, if it may, and keeps only the
samples of the command or of *-p*. Otherwise the missing amount is the row
*[unsampled]*.

Recording ends when the command does, when the tasks of *-p* and *-t* and their
children have, at *--duration*, or on SIGINT, SIGTERM, SIGQUIT or SIGHUP. Those
signals are passed on to the command, and xprof waits for it. Samples reach the
file within a second, so a killed recorder leaves a readable one.

# WHAT TO SAMPLE

*-a*, *--all-cpus*
	The whole host. In a pid namespace, tasks outside it are sampled without a
	pid or names.

*-C*, *--cpu* _cpus_
	Only these CPUs, such as 0,2-3. Without *-p* or *-t* it implies *-a*. On Xen
	these are dom0's vCPUs.

*-p*, *--pid* _pids_
	Running processes, with the threads and children that they start.

*-t*, *--tid* _tids_
	Running threads.

*--duration* _time_
	Stop after this long: 10s, 250ms, 1.5h. A bare number is seconds. A command
	that is still running gets SIGTERM, and dying of that is no failure.

# HOW TO SAMPLE

*-o*, *--output* _file_
	Default _xprof.data_, with mode 0600. An existing file becomes _file.old_
	once recording has begun. See *THE OUTPUT*. *-* is standard output, and the
	command's own output then goes to standard error.

*-q*, *--quiet*
	Say nothing but warnings and errors.

*-k*, *--clockid* mono
	Accepted for perf's sake: xprof always samples by that clock.

*-e*, *--event* _events_
	A comma-separated list; repeatable. Each event gets a table of its own.
	*xprof-list*(1) gives the names: perf's, the CPU's own, and OProfile's
	_NAME_:_count_:_unitmask_:_kernel_:_user_, whose count overrides *-F* and
	*-c*. *:u* or *:k* after a name samples only user or kernel code. The default is
	cycles, or cpu-clock beside a Xen source.

	Without a PMU, a cycles event is sampled by the timer at a similar rate, and
	its table is *cpu-clock*; other hardware events are refused. With more events
	than free counters they take turns: the weights are scaled, and a warning
	gives the share of the time that was measured.

*-F*, *--freq* _hz_
	Samples a second on each busy CPU; default 999. Beside guests that are polled,
	the default is *--guest-freq*, or else 99. *max* is the kernel's limit.

*-c*, *--count* _n_
	One sample every _n_ events instead. The clocks count nanoseconds, and take
	10000 or more; on Xen's timer, less than 200000 is raised to that.
	A tracepoint's default is every hit, weighed by what it counts: nanoseconds
	for *sched:sched_stat\_\**, and otherwise 1.

*-g*, *--call-graph*=auto|dwarf|fp
	Take stacks. *auto* and *dwarf* copy a program's registers and stack, and
	unwind them at once by *.eh_frame*, *.debug_frame* or Go's table. Frame pointers
	lead on where there is none, beyond the copy, and onto another stack.
	No stack bytes reach the recording. *fp* has the
	kernel follow frame pointers, which is cheaper but needs them everywhere. A
	stack that lacks frames is marked and counted. A guest is paused
	for its stacks only if they can be walked, and never if it has Viridian time,
	as Windows guests do.

*--stack-size* _size_
	How much of a stack to copy. The default is the kernel's limit, 64K: only
	what a thread uses is copied, and 32K cuts 3% of a compiler's stacks.

*--off-cpu*
	Also record where tasks wait, and for what, in the table *off-cpu*. It implies
	*-g*, and must be allowed to sample the kernel. A sample's weight is the time
	from when a task blocked until it ran again. Time for which it was preempted is
	left out. With *-a*, a task counts from its first switch; with *-p* and *-t*,
	from the start. Every wait is timed. Beyond 4,000 switches a second on a CPU,
	only some have their stack taken, and stand for the thread's other waits of
	that length.

	With *--passive-domains*, it also samples the sleeping and runnable threads
	of Linux guests that have BTF, without a pause. Threads that never wake are
	left out.

*--image-path* _folders_
	More folders to search, with those inside them, for binaries and debug files.
	Each file is verified before use. Lines are not recorded, so keep the debug
	files for *xprof-report*(1).

*--vmlinux*=_file_
	Name the kernel's functions from this file instead of _/proc/kallsyms_. It
	must have the running kernel's build id.

# THE OUTPUT

*-o* is refused if it is a symbolic link, a binary, a script, an archive, a
_perf.data_, an image that was given, or a file that another xprof is writing.

A recording of that name becomes _file.old_. The previous _file.old_ is deleted
once the run has succeeded. If this run or the one before it failed, it is kept
as _file.old.1_, or under the next free number, and xprof says so. The exception
is one that is itself from a failed run, and not much larger than the new one. A
file that is not a recording is never deleted.

An output that is removed or renamed during the run, even with its folder, is
restored at the end. If another file has taken its name, the recording becomes
_file.1_ and xprof fails. It also fails if the file was written over.

# LONG RUNS

With any of these, *-o* is a folder of segments, each a whole recording, and
SIGHUP starts a new one. See also *xprof-service*(1). Without *--on-rotate*,
xprof fails at the end if something else has removed a finished segment.

*--rotate* _time_
	How long a segment lasts; default 10m.

*--keep-size* _size_, *--keep-time* _time_
	Delete xprof's own oldest segments beyond this much, as in 500M or 2GiB, or
	older than this, as in 12h or 30d. A likely mistake is refused: a small number
	without a unit, 6M, 1.500G, or a time shorter than one segment.

*--on-rotate* _command_
	Run this shell command with each finished segment's path as its last
	argument. A command that itself uses $1, $@ or $\*, as in
	cp "$1" /srv, gets the path only there. Those in single quotes or in a
	function's body do not count. A command may not end in & or |, and one that
	does not use the path may not end in ; or in a comment other than a bare #.

	The recording does not wait for it. A segment for which it fails is tried
	again after its next success, and at the next start; after three such
	retries, only after every 32nd success. Until it has succeeded, it outlasts
	*--keep-time*, and is the last that *--keep-size* deletes.

# XEN

These need root, in dom0.

*--passive-domains*=_list_
	Guests by id, name or UUID; *all*; or *all,-*_name_ to leave some out. Implies
	*-a*. dom0 is always profiled and is not listed. Names and *all* follow
	guests that are created or reboot; a name that does not exist yet is waited
	for, so that a boot can be profiled. A guest that is left out may be named in
	any case. A comma in a name may be written *\\,*. Patterns are refused.

*--passive-images*=_list_
	The guests' kernels, as an ELF file, a vmlinuz, a System.map or a copy of
	kallsyms: one for each guest, in order, or any number as _domain_:_file_.
	Linux is named from its own memory and needs none; for another kernel, xprof
	tries the file that it was booted from. Each is checked against the guest,
	and can also be given to *xprof-report*(1), later.

*--xen*=_file_
	Name Xen's functions from this xen-syms instead of Xen's own table. It must
	have the running Xen's build id.

*--xen-source*=auto|xenoprof|vcpu|xenoprof,vcpu
	*xenoprof* has Xen sample dom0, the guests and itself on PMU interrupts. It
	takes the events of *xprof list xenoprof*, one to a counter. A count must be
	at least 100000, or 5000 for cache-references, cache-misses and
	branch-misses.

	*vcpu* polls the registers of each guest's busy vCPUs, on any Xen. Time
	in Xen counts for the guest instruction that caused it.

	*auto* takes vcpu. It takes xenoprof only when asked for what only that
	gives, by a hardware event or *--xen*, and if the listed guests all exist,
	no stacks or segments are wanted and, on AMD, all guests are PV. If it
	cannot, it says why and takes vcpu.

	xenoprof is refused while Xen's NMI watchdog is on, a physical CPU is
	offline, or another program has a xenoprof session.

*--xen-trace*
	From Xen's trace buffers, add Xen's time by VM-exit reason and guest function,
	counts of hypercalls, exact waiting times with their causes, and the latency
	of wake-ups. The tables are *vm-exits* and
	*hypercalls*. A running xentrace is left alone.

*--guest-root*=_domain_:_dir_
	A guest's files, such as a mounted snapshot. Without it, programs are named
	and unwound from those of their pages that are in the guest's memory. No path
	leads outside _dir_. Repeatable.

*--guest-freq* _hz_
	The rate for guests, whatever it costs them. Without it, vcpu samples at up
	to 199 Hz. It slows down for idle guests, to keep each guest paused for under
	2% of its time, and to keep all polling under 5% of one dom0 CPU. The rate and
	the cost are printed at the end, and the report says if a given rate was not
	reached.

*--guest-memory*=on|off
	With *off*, only registers are read: there are no tasks or stacks, and images
	cannot be checked.

*-h*, *--help*
	Show a summary.

# EXIT STATUS

The command's, or 128 plus the signal that ended it; 0 without a command. 127 if
the command was not found, 126 if it could not be run, and 125 for a wrong
command line or a failure of xprof's own.

# FILES

_/run/xprof_
	What each running recorder has changed in Xen: paused guests, a xenoprof
	session, and trace settings. If the recorder is killed, a second process, its
	guardian, undoes them at once. If both are killed, the next *xprof record* does.

# EXAMPLES

```
xprof record -g -- make
xprof record -p 1234 --duration 30s
xprof record -e page-faults -c 100 -- ./server
xprof record -a -e CPU_CLK_UNHALTED:500000,LLC_MISSES:6000:0x41
xprof record --passive-domains=web,db --passive-images=db:vmlinux -- sleep 10
```

# SEE ALSO

*xprof*(1), *xprof-list*(1), *xprof-report*(1), *xprof-stat*(1)
