xprof-report(1)

# NAME

xprof-report - show where the time in a recording went

# SYNOPSIS

*xprof report* [*-i* _FILE_]... [_options_] [_profile specification_]

# DESCRIPTION

Reads recordings made by *xprof-record*(1) and sums their samples. A recording
holds the names of its functions, so it can be read on any machine, without
privileges, after the programs are gone.

Sources with the same event and unit share a table; unlike units are never
added. A sample's _weight_ is how much of the event it stands for, and rows and
percentages go by weight. Idle samples are counted apart, and are in no row,
percentage or stack.

Time that Xen or the kernel counted and that no sample stands for is the row
*[unsampled]*. It has a weight but no samples, its layer is *unknown*, and it is
in its domain's total and in every format. A *~* marks a figure that rests on
fewer than 10 samples.

The text report opens with *FINDINGS*, if there are any. It has, for each table, the time by domain and layer (xen, kernel,
module, user) and then the hottest functions. The table with guests comes first,
and those from Xen's trace last.
How each vCPU spent its time follows, with why domains waited, the latency of
wake-ups, scheduler settings, and the guests that started or ended. The report ends with what is missing and
why: damage, lost and throttled samples, and by image the cut stacks and the
samples without names or lines. Urgent warnings come first, then the others by the
share of their table that they affect, then those of unknown size. A warning has a
remedy where one can help with that recording, such as, on the recorded host,
the Debian or RPM package to install. A cut stack counts for the image of its
outermost frame.

No format has the profiled command's arguments or the command of *--on-rotate*,
which may hold secrets. *xprof-info*(1) shows them.

On a terminal the text goes through a pager, names lose their middles so that
tables fit, and long work shows its progress. A pipe or a file gets whole names.

# OPTIONS

*-i*, *--input* _FILE_
	The recording. The default is _xprof.data_. Several are merged by the names
	of their images and functions, also if they come from different hosts. A file
	counts once, however many of its names, or folders that hold it, are given.

	A folder of segments, from *xprof record --rotate* or the service, is one
	input, and can be read while recording goes on. Only the segments that
	overlap *--since* and *--until* are read, so the header and the share that a
	filter keeps are of those. A segment that is unreadable, or is deleted
	meanwhile, gives a warning. It is a failure if no segment can be read.
	Segments may have been compressed, to _.gz_, _.xz_, _.zst_ or _.lz4_.

*-o*, *--output* _FILE_
	Write to _FILE_, not to standard output. An input or a recording is never
	overwritten, and _FILE_ is left alone if the inputs cannot be read.

*--format* _FORMAT_
	*text* (the default), *json*, *html*, *flamegraph*, *folded*, *pprof*,
	*speedscope*, *callgrind* or *script*. See *FORMATS*.

*-s*, *--sort* _KEYS_
	What tells rows apart, in the order of their columns: any of *host*,
	*domain*, *layer*, *comm*, *pid*, *tid*, *cpu*, *vcpu*, *serves*, *image*,
	*symbol* and *srcline*, with commas between them. The default is
	*domain,layer,image,symbol*.

	A domain id that was used again is another domain. Where a recording has two
	programs or libraries with one name, the image is shown by its path, and with
	its build id if the paths are the same too. C++ and Rust names are demangled,
	without their parameters.

	Functions of one image that share a name have labels that tell them apart:
	_parse(int)_ for an overload, and _helper@0x1139_, with its address, for one
	of several static functions. Inlined ones have their declaration:
	_helper@x.c:1_. A label is as short as the functions with samples
	allow. Between builds, static functions are paired in order of address if each
	build has equally many, and are otherwise kept apart. Functions that the
	linker folded into one are shown as _a | b_.

	On Xen, *cpu* is the physical CPU for a guest's sample from the vcpu source,
	and a vCPU of dom0 for dom0's own. The two never share a row. *vcpu* is of
	the sample's domain.

	*serves* is the guest and device that a backend worked for: blkback, netback,
	QEMU, tapdisk or a stub domain. Other work has none.

	*srcline* is _FILE_:_LINE_ of the address, as *addr2line*(1) gives it. The
	file has its whole path only where two files have one name. Lines are not in
	a recording: see *Better names*.

*--sort wait*
	In the table *off-cpu*, what the task waited for: *disk*, *network*, *lock*,
	*timer*, *poll*, *pipe*, *child*, *runnable* or *other*. A recording with that
	table has this key in its default order. In the JSON it is null in other tables.

*--inline*
	Make each inlined function a frame of its own, in rows, stacks and filters.
	Without it, *symbol* is the physical function.

*--show-xprof*
	In text, the processes of the xprof that made the recording are one row,
	*[xprof]*, and in no format do they cause notes. This option treats them like
	any others, and so do *--comm*, *--pid*, *--tid*, *--image* and *--symbol*.
	Totals always include them. So do the JSON's rows; a table that has any gives
	their sum as *xprof_samples* and *xprof_weight*.

*--children*
	Also sum each row with all that it calls, and order the rows by that. This
	and the next two need a recording made with *-g*. They count a sample once
	for a row, however often a recursion repeats it.

*--callers* _SYMBOL_, *--callees* _SYMBOL_
	Show the direct callers or callees of a function, given by its name, mangled
	or not, by an alias, by its label, by a glob, or as *[unknown]*. A name that several
	functions share takes them all, with a warning. A row has the samples whose
	stack holds that call, so under recursion the rows may add up to more than the
	function's total. Percentages are of the whole table. In text, these rows
	replace the usual ones unless *--children* is given.

	The callers of a VM exit, such as *CPUID* or *IOIO*, are the guest's functions,
	and need no *-g*. Each row also has the port, MSR or MMIO address, if any.

*--interval* _TIME_
	Show each domain's work, waiting for a CPU and lost samples in steps of
	_TIME_, such as *1s* or *5m*, from the start of the recording or *--since*.
	Work is the weight in the first table, or in that of *--event*, after the
	filters. There may be up to 100,000 intervals.

	In text this replaces the tables. Each domain has a plot, in which *\_* is
	nothing and a gap is time that was not recorded. Then come the intervals that
	are furthest above their domain's own mean, and then all of them.

*--top* _N_
	In text, show only the first _N_ rows of each table, and the share of the rest.

*-g*, *--call-graph* [_LIST_]
	End the text with the tree of calls, callers first, down to 0.5% or to a number
	in the list. A *+* begins a branch, and the lines under it without one are its
	only callees. As with perf, *none* leaves it out, and *folded* is that format.

*--stdio*, *--no-children*, *--dsos*, *--comms*, *--symbols*
	perf's spellings, as are *-d*, *-c*, *-S*, *-C*, *-k* and the keys *dso* and *sym*.
	*-n*, *-f* and *--header* change nothing. An input may be a _perf.data_, which is
	imported each time; a compressed file; or *-* for standard input.

*--no-pager*
	On a terminal, write the text directly and not through *PAGER*.

*-h*, *--help*
	Show a summary of the options.

## Filters

A _LIST_ has commas between its items, and its option may be repeated. A sample
must match one item of every filter. A name is matched exactly or as a
*glob*(7). Percentages are of what passes, and the text report says how much of
the whole that is. A filter that matches nothing gives a warning.

*--domain* _LIST_
	Domain ids, names or UUIDs. The host is 0, with or without Xen. The report then
	leaves out the recorder's options, and its warnings about other guests. Those
	that took a CPU from these domains become "other guests", unless they are in
	the list too. A name may have commas; if its parts name other domains, write
	them as *\\,*.

*--comm* _LIST_
	Command names.

*--pid* _LIST_, *--tid* _LIST_, *--cpu* _LIST_
	Process ids, thread ids, or CPUs, as numbers and ranges: *0,2-5*. On Xen the
	CPUs are as for *--sort*, and a warning says how much is left out for having none.

*--image* _LIST_
	The image of the innermost frame, by name or, if the item has a slash, by
	path.

*--symbol* _LIST_
	The function of the innermost frame, mangled or not, an alias, or its label.
	*[unknown]* takes the samples that have no name. A comma inside <> or () is part of the
	name.

*--event* _LIST_
	The tables of these events.

*--since* _TIME_, *--until* _TIME_
	Samples from the first time on, and before the second. See *TIMES*.

Lost samples are narrowed only by domain, event and time, and vCPU times only by
domain and time. *[unsampled]* passes *--domain*, *--event* and the times, and
*--image* and *--symbol* only by that label; the other filters leave it out,
with a warning if it is the time of short tasks.

## Profile specifications

OProfile's specifications, which *xprof-oprofile*(1) lists, are filters too.
*image:* is *--image*, with links followed. Beside *lib-image:* it is instead the
command name, and *lib-image:* the image.

*archive:*, *session:* and *session-exclude:* choose inputs, as does:

*--session-dir* _DIR_
	Read the sessions of this folder; *current*, unless others are named.

## Better names

An image that has unnamed samples, or any sampled image if lines or inlines are
wanted, is looked for at its recorded path, in _/usr/lib/debug_ and the other
usual places, under *--image-path*, and then by debuginfod (see *ENVIRONMENT*).
Only a file with the recorded build id is used; for a guest's Linux, that is the
one seen in its memory. A plain report of a fully named recording opens no binary.

A program without a build id is read only on the machine that recorded it, at
its recorded path, if the file's change time is before the recording began and
it has every recorded symbol with the same name, start and size.

*--image-path* _LIST_
	Folders with unstripped programs, kernels and modules, or their debug files.

*--guest-root* _DOMAIN_:_DIR_
	The file system of a guest, by id or name, for its programs. Paths and
	symbolic links are resolved as if _DIR_ were the root.

The next three replace an image's recorded names. A file of another build is refused.

*--xen* _FILE_
	The hypervisor's _xen-syms_.

*--vmlinux* _FILE_
	The host's kernel.

*--passive-images* _LIST_
	Guests' kernels, paired with the guests by position, or as _DOMAIN:FILE_.

# FINDINGS

A report opens with at most five sentences on what is wrong, the costliest first.
Each has a command that shows more. A healthy host has none. They cover the
domains and the time that the filters pass. A percentage of waiting is of the
time of all the domain's vCPUs.

*crashed*
	A guest crashed, or was stopped by its watchdog.

*starved*
	Other domains held a domain's CPUs for at least 100 ms, 5% of the time of one
	vCPU, and 10% of the time that it wanted to run. One of its vCPUs waited for
	5% of its own time.

*capped*
	Its cap kept it waiting for as long.

*slow_wakeups*
	It is not starved, but 1 wake-up in 100 of a vCPU took 5 ms or more, mostly
	behind other domains. This needs *--xen-trace* and 200 wake-ups.

*vm_exits*
	Xen spent a quarter of a guest's CPU time, and a tenth of one vCPU, on its VM
	exits. This needs *--xen-trace*.

*lock_waits*, *disk_waits*, *network_waits*
	A domain's threads were held up for 0.5 s, a quarter of the time of one
	thread, and a quarter of the CPU time that the domain asked for. This needs
	*--off-cpu*. Waits that idle threads make too do not count: on a condition
	variable, a semaphore, a local socket or a listening one, or for data over
	TCP that seldom comes. A program's mutex is known by its function's name.

*run_queue*
	A guest's threads were runnable, and had none of its vCPUs, for 1.5 times the
	CPU time that it asked for. This needs *--off-cpu*.

*hypercall*
	One hypercall took a quarter of a domain's CPU time, and a fifth of a CPU.

*backends*
	A guest's backends took a fifth of a CPU. If that guest was not profiled, the
	finding is about the backend's domain.

# TIMES

*03:10*, *03:10:30*
	Local time: the most recent such time at or before the end of the recording.
	If that would put *--until* before the recording or before *--since*, and the
	next such time is nearer, it is the next.

*2026-01-05 03:10*, *2026-01-05T03:10:30.5*, *2026-01-05*
	Local time on that day.

*2026-01-05T03:10:30Z*, *2026-01-05T03:10+01:00*
	ISO 8601 with a zone.

*2026-01-05 03:10:30 CET*, *20260105T031030Z*
	As reports print it, and as in a segment's name. The zone's name must be
	UTC, or this machine's.

*1767582630.5*, *1767582630500000000*
	Seconds since 1970, as in *script*, or nanoseconds, as in JSON.

*-15m*, *-1h30m*
	That long before now.

# FORMATS

Names come from the programs that were profiled, and may hold any bytes. *json*
escapes control characters and replaces invalid UTF-8 with U+FFFD. Every other
format shows both as \\xNN.

## json

```
{"version": 1,
 "tables": [
  {"event": "cpu-clock", "unit": "ns", "sources": ["perf", "vcpu"],
   "samples": 9120, "lost": 0, "idle_samples": 0, "idle_weight": 0,
   "rows": [
    {"domain": 1, "domain_name": "web", "layer": "kernel",
     "image": "vmlinux", "symbol": "chacha_permute",
     "samples": 412, "weight": 2070000000, "percent": 21.7}]}],
 "domains": [
  {"domain": 1, "domain_name": "web", "host": "rack4", "uuid": "...",
   "vcpu_times": "sampled",
   "scheduling": [
    {"time_ns": 1767582600000000000, "scheduler": "credit2", "weight": 256,
     "cap": 0, "hard_affinity": ["0"], "soft_affinity": ["0-3"]}],
   "vcpus": [
    {"vcpu": 0, "running_ns": 4100000000, "waiting_ns": 900000000,
     "blocked_ns": 5000000000,
     "waited_for": [
      {"cause": "domain", "domain": 3, "domain_name": "batch", "ns": 873000000},
      {"cause": "unknown", "ns": 27000000}]}]}],
 "findings": [
  {"kind": "starved", "domain": 1, "domain_name": "web",
   "text": "web waited 900 ms (9%) for CPU 0; batch held it for 97% of that",
   "command": "xprof report --domain 3"}],
 "warnings": ["..."]}
```

A row has one field for each sort key, and *domain_name* beside *domain*.
*serves* is a domain id or null, and comes with *serves_name* and *device*.
*symbol*, *comm*, *pid*, *tid*, *cpu*, *vcpu*, *srcline* and *uuid* are null when
unknown.
*domains* has every domain that passes *--domain*. *vcpu_times* is *traced* if
all three states come from Xen's trace, *counted* if from Xen's counters, as for
dom0, *sampled* if only running does, and null if there are none. *warnings* are
the lines that end the text report.

Three fields are there only where they apply. A row of 1 to 9 samples has
*few_samples*, which is true. A table with *[unsampled]* rows has their sum as
*unsampled_weight*. A domain whose running time is too low, because Xen's clock
went backwards, has *clock_stepped_back*, which is true.

*waited_for* adds up to *waiting_ns*, the largest first. A *cause* is *domain*,
*cap* or *unknown*. The domain that held the CPU need not be in *domains*; its id
and name are null if *--domain* leaves it out.

These are there where they were recorded. Times of day count from 1970.

*scheduling*
	The domain's settings, and then each change, with the time at which it was
	seen. *cap* is in percent of one CPU, or 0. An affinity has a list for each vCPU.

*role*, *serves*
	For a *stub* or *driver* domain, with the ids of the guests that it works for.

*cost*
	For a guest that used hypercalls or backends: its CPU time as *own_ns*,
	*xen_ns* and *backends_ns*. The last includes backends that *--domain* leaves out.

*started_ns*, *ended_ns*, *ending*
	For a guest that started or ended in the reported time. *ending* is
	*powered_off*, *rebooted*, *suspended*, *crashed*, *watchdog*, *soft_reset*,
	*destroyed* or *unknown*.

*wakeups*
	In a vCPU, from the trace: *count*, *median_ns* and *p99_ns*, which are within
	3.2%, and up to five *worst* cases, each with its *time_ns* and *ns*.

*cpu_is_physical*
	True in a row whose *cpu* is not a vCPU of dom0.

*operand*
	In a row of a VM exit's callers, such as *port 0x64*, *MSR 0x6e0* or
	*MMIO 0xfee00380*.

*--children* adds *children_samples*, *children_weight* and *children_percent* to
each row, and adds rows for what was only ever a caller. *--callers* and
*--callees* add an object of that name to each table. It has the *symbol* as
given; the *samples*, *weight* and *percent* of the stacks that hold it; those
three again after *outermost\_* (for callers) or *self\_* (for callees), for the
stacks that end in it; and *rows*.

*--interval* adds *intervals*. Each has *start_ns* and *end_ns* since 1970,
*recorded_ns* for how much of that the recorder ran, and *domains*, with
*domain*, *domain_name*, *host*, *weight*, *waiting_ns* and *lost*. A domain with
none of the last three is left out, and so is an interval that was not recorded.

## folded

One line for each stack, root first, with semicolons between frames, then a
space and a count, as flame graph tools take it. It holds one table: that of
*--event*, or else the one with the guests' samples, or else the first with
samples. Warnings go to standard error.

The first frames are *domainN* if the recording has guests, the command if it
is known, and *[cut]* if the stack lacks its outer frames. Further in, *[cut]*
stands for frames that are missing there. A frame without a
name is its image's name in brackets. Where one caller has two callees of one
name in different images, the image follows in brackets. A semicolon in a name
becomes a colon.

If all samples weigh the same, counts are samples. Otherwise they follow the
weights: in units of the finest period, or as they are where the period varies,
as a counter's does under *-F*. *[unsampled]* time is in the same unit.
Fractions are carried from line to line: every frame's width is right to within
one count, and a stack that weighs less than one count may have no line.

## html

One page that works offline: the findings, the time by domain and layer, a
timeline with each domain's samples, waiting and losses, a flame graph, the
functions with their callers and callees, the processes, the vCPUs' times, and
what is missing. Every panel follows the chosen domain, process, range, zoom and
search, which are kept in the URL. */* searches, *i* inverts the flame graph, *t*
changes the theme, and *Esc* undoes the last step. The graphs and tables take the
arrow keys and *Enter*.

## flamegraph, pprof, speedscope, callgrind, script

Each holds one table, chosen as for *folded*, and warns of the others. perf's
tables for a hybrid CPU, such as *cpu_core/cycles/* and *cpu_atom/cycles/*, count as
one here and in *folded*; *--event* can still choose either.

*flamegraph*
	An SVG picture with tooltips, coloured by layer.

*pprof*
	For *go tool pprof* and profile stores. It has the main program first, build
	ids, addresses as offsets in each image, lines where debug information is
	found, and the labels *host*, *domain*, *domain_name*, *vcpu*,
	*comm* and *layer*. It is binary, and is not written to a terminal.

*speedscope*
	For speedscope, in order of time. Threads are mixed; choose one with *--tid*.

*callgrind*
	For KCachegrind and *callgrind_annotate*, by function and line. The count of a call is
	its samples, and a recursion counts once in inclusive costs.

*script*
	Every sample in order of time, as *perf script* prints it. An unknown process
	or thread is 0. Readers colour by the image's name, so kernels, modules and Xen
	are *[NAME.kallsyms]*, and JIT code is _/tmp/perf-PID.map_.

# ENVIRONMENT

*PAGER*
	The pager for text on a terminal. The default is *less*, with *LESS*=FRX
	unless that is set. If it is empty, there is none.

*NO_COLOR*
	If not empty, headings are not bold.

*DEBUGINFOD_URLS*
	Servers to ask in turn, by running *curl*(1), for the debug files that this
	machine lacks. They learn those images' build ids. Progress shows on a terminal.
	After one failure, other than a file being unknown, a server is asked no more,
	and a warning says why.

*DEBUGINFOD_TIMEOUT*, *DEBUGINFOD_MAXTIME*
	Seconds to wait for a silent server (default 15), and to spend on all
	downloads together (default 300). 0 is no limit.

*DEBUGINFOD_CACHE_PATH*, *DEBUGINFOD_HEADERS_FILE*, *DEBUGINFOD_MAXSIZE*
	As in *debuginfod-client-config*(7). The cache is the one that gdb uses, by
	default _~/.cache/debuginfod_client_. Files unused for a week are deleted.

# EXIT STATUS

0 on success, 1 on failure, and 2 for a wrong command line. A report salvaged
from a damaged or unfinished recording exits 0, with a warning on standard
error.

# EXAMPLES

Which domain and layer used the host:

	xprof report --sort domain,layer

What Xen did on behalf of one guest:

	xprof report --domain web --image 'xen\*'

Five minutes of a long recording, as a flame graph:

	xprof report -i log --since 03:10 --until 03:15 --format flamegraph -o out.svg

A page to explore, or to send to someone:

	xprof report --format html -o profile.html

The hottest lines, and who calls *malloc*:

	xprof report --inline --sort symbol,srcline --top 20++
xprof report --callers malloc

Name a stripped program from its unstripped twin:

	xprof report --image-path ~/build

Name a guest's functions afterwards:

	xprof report --passive-images web:/srv/kernels/vmlinux

# SEE ALSO

*xprof*(1), *xprof-info*(1), *xprof-record*(1)
