xprof-list(1)

# NAME

xprof-list - list the events that this machine supports, and how to name them

# SYNOPSIS

*xprof list* [*--all*] [_word_]...

*xprof list --encode* _events_

# DESCRIPTION

Lists events by source: *perf*, and in a Xen dom0 also *xenoprof* and *vcpu*. An
event is listed for perf only if the kernel has just opened it for this user,
and for xenoprof only if Xen has xenoprof and one of its counters can take the
event. Where a kind has none, the list says why. It changes nothing in Xen.

A _word_ narrows the list. It is a source; a kind, which is *software*,
*hardware*, *oprofile*, *vendor*, *pmu* or *tracepoint*; or else part of a
name, or a pattern with wildcards, in either case.

# OPTIONS

*-a*, *--all*
	Also list the events that have a name here but cannot be counted.

*-e*, *--encode* _events_
	Print what these events mean to *perf_event_open*(2), one a line. Nothing
	is opened.

*-h*, *--help*
	Show the options.

# EVENTS

*record*, *top* and *stat* take a comma-separated list of these with *-e*.

*cycles*, *cache-misses*, *LLC-loads*, *cpu-clock*, *page-faults*...
	perf's generic events.

*rNNN*
	A raw code in hexadecimal, such as *r01c2*.

_pmu_*/*_term_[*=*_value_]*,*...*/*
	An event of a PMU in _/sys/bus/event_source/devices_, such as
	*cpu/event=0x3c,umask=1/* or *msr/tsc/*. A term is one of the PMU's fields
	or events, or *config*, *config1*, *config2*, *period*, *freq* or *name*.
	A generic event takes the last three, as in *cycles/period=200000/*.

_system_*:*_name_
	A tracepoint, such as *sched:sched_switch*. Both parts take wildcards.
	Each hit is a sample, unless a rate is given.

_NAME_[*:*_MASK_]...[*:*_field_*=*_value_]...
	One of this CPU's own events, as libpfm4 names it, such as
	*INST_RETIRED:ANY_P* or *UOPS_ISSUED.ANY:c=1:i=1*.

_NAME_*:*_count_[*:*_unitmask_[*:*_kernel_[*:*_user_]]]
	As in OProfile, such as *LLC_MISSES:6000:0x41:1:1*. _count_ is the period,
	and overrides *-F* and *-c*. _unitmask_ is a number or a name; a number
	that the event has no use for is refused, but 0 then means its default.
	_kernel_ and _user_ are 0 or 1. _NAME_ may also be a generic or raw event.

*default*
	*CPU_CLK_UNHALTED:100000*. *-F* and *-c* change its rate, and without a
	PMU it is the timer at the usual frequency.

All but the last two take modifiers, after a colon or the closing slash.

[[ *u*, *k*
:[ Only user code; only the kernel, and with xenoprof also Xen
|  *h*
:  Xen itself, with xenoprof
|  *p*, *pp*, *ppp*, *P*
:  Less skid; *P* takes the least that the PMU has
|  *G*, *H*
:  Only in KVM's guests; only outside them
|  *I*
:  Not while the CPU is idle
|  *D*
:  Pinned: keep a counter, and do not share it with other events

Groups in braces and breakpoints are not supported.

# ENVIRONMENT

*LIBPFM_FORCE_PMU*
	Use the names of another CPU, such as *skl* or *amd64_fam10h_barcelona*.

*SYSFS_PATH*
	Where sysfs is mounted, if not on _/sys_.

# EXIT STATUS

0; 1 if no event matches; 2 for a mistake in the options.

# SEE ALSO

*xprof*(1), *xprof-record*(1), *xprof-stat*(1), *xprof-doctor*(1)
