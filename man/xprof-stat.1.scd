xprof-stat(1)

# NAME

xprof-stat - count events, and the CPU time of guests

# SYNOPSIS

*xprof stat* [_options_] [*--* _command_ [_args_]]

# DESCRIPTION

Counts events for the command, with its threads and children. With *-a*, *-C*,
*-p* or *-t*, those are counted instead, for as long as the command runs.
Counting ends when the command or the given tasks do, at *--duration*, or on
SIGINT, SIGTERM, SIGQUIT or SIGHUP, which are passed on to the command.

As root in a Xen dom0, it also gives the CPU time that each domain used
meanwhile, how long it waited for a CPU, and for which domain or cap. A guest's
waiting and all causes are estimated from ten readings a second. No guest is paused or read. Of a guest that ends, up to its last
100 ms are missing, and it is marked. The events are those of dom0's own kernel.

A count is one of these:

[[ *counted*
:[ Exact.
|  *scaled*
:  It shared a counter (multiplexing), and is estimated from the share measured.
|  *partial*
:  Only one kind of core counts it, and the tasks also ran on the other.
|  *not counted*
:  It never had a counter, or the tasks never ran. It has no value.
|  *not supported*
:  This machine or this user cannot count it. A warning says why.

If none of the events can be counted, the command is not run. Without a PMU,
*cpu-clock* is counted for a cycles event. For a user who may not see the
kernel, an event is counted in user space, and its name gains *:u*.

# OPTIONS

*-a*, *--all-cpus*
	The whole host.

*-C*, *--cpu* _cpus_
	Only these CPUs, such as 0,2-3. With either option, a CPU that comes online
	or returns is counted from then on.

*-p*, *--pid* _pids_
	Running processes, with the threads and children that they start.

*-t*, *--tid* _tids_
	Running threads.

*--duration* _time_
	Stop after this long: 10s, 250ms, 1.5h. A command that is still running gets
	SIGTERM, and dying of that is no failure.

*-e*, *--event* _events_
	A comma-separated list; repeatable. See *xprof-list*(1). The default is
	task-clock (cpu-clock for whole CPUs), context-switches, cpu-migrations,
	page-faults, cycles, instructions, branches and branch-misses.

*-I*, *--interval* _time_
	Write the counts of each such stretch, instead of the total. A bare number is
	milliseconds, as with perf.

*--per-cpu*
	A count for each CPU, with *-a* or *-C*.

*--per-thread*
	A count for each thread, with *-p* or *-t*. A thread or child that starts
	later is counted with the thread that started it.

*--format*=text|json
	The default is text.

*-o*, *--output* _file_
	Write here, and not among the command's own output. A recording or a binary
	is never overwritten.

*-h*, *--help*
	Show a summary.

# JSON

One object, on one line, for the run or for each interval.

```
{"version": 1, "command": "make", "end_time_ns": 1767582600000000000,
 "elapsed_ns": 2000000000, "user_ns": 1500000000, "system_ns": 400000000,
 "warnings": ["..."],
 "events": [{"event": "cycles", "unit": "cycles", "status": "scaled",
             "count": 5000000000, "raw_count": 2500000000,
             "enabled_ns": 1900000000, "running_ns": 950000000,
             "percent_measured": 50.00}],
 "domains": [{"domain": 1, "domain_name": "web",
              "running_ns": 1200000000, "waiting_ns": 700000000,
              "waited_for": [{"cause": "cap", "ns": 700000000}],
              "ended": false}]}
```

*waited_for* is as in *xprof-report*(1).
*count* and *raw_count* are null for an event without a value. *user_ns* and
*system_ns* are there if the command was counted to its end. With *--per-cpu* or
*--per-thread* an event has *cpu* or *tid*. Where the PMU gives a unit, such as
Joules, *count* times *scale* is in *scaled_unit*.

# EXIT STATUS

0 on success, 2 for a wrong command line, and 1 if xprof or the command failed.
A failed command's counts are still written, and its status is printed on standard
error.

# EXAMPLES

```
xprof stat -- make
xprof stat -e cycles:u,instructions:u -p 1234 --duration 10s
xprof stat -a -I 1s --format=json
```

# SEE ALSO

*xprof*(1), *xprof-list*(1), *xprof-record*(1), *perf-stat*(1)
