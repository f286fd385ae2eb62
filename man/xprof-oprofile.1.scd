xprof-oprofile(1)

# NAME

xprof-oprofile - opcontrol, opreport, opannotate, oparchive, operf and ocount

# SYNOPSIS

*opcontrol* [_actions_] [_settings_]++
*operf* [_options_] [*--system-wide* | *--pid* _PID_ | _command_ [_args_]]++
*opreport* [_options_] [_specification_]++
*opannotate* *-s*|*-a* [_options_] [_specification_]++
*oparchive* *-o* _DIR_ [_options_] [_specification_]++
*ocount* [_options_] [_command_ [_args_]]

# DESCRIPTION

OProfile's commands, on xprof's recorder and reports. Each is a subcommand, as in
*xprof opreport -l*, and a link in _libexec/xprof/compat_ under the prefix. Put
that folder on *PATH* to run scripts unchanged. _docs/oprofile.md_ lists the
differences from OProfile. OProfile's own sample files cannot be read.

A session is a folder of recordings, _SESSION-DIR/samples/NAME_. New samples go
into the session *current*, which can be read while it grows.

All take *--help* and *-v*, *--version*. *-V*, *--verbose* shows the *xprof
record* that is run, or the recordings that are read.

# OPCONTROL

Profiles the whole host in the background. Actions are carried out in this
order, however they are typed.

*--init*
	Check that the host can be sampled.

*--setup*
	Check the settings and keep them. Any setting implies it.

*--start-daemon*
	Try the settings, guests and images briefly, and remember the guests for
	*--start*. No process stays.

*-s*, *--start*
	Start the recorder, and return once it samples.

*-d*, *--dump*
	Return once every sample so far is on disk. Without it they arrive within
	about a second.

*-t*, *--stop*
	End the recorder. A later *--start* adds to the session.

*-h*, *--shutdown*, *--deinit*
	The same, and forget the guests.

*--save*=_NAME_, *--reset*
	Move the current session's recordings to a new session, or delete them. A
	recorder goes on, and drops no sample. Other files are left alone.

*--status*
	Show the state and the settings.

*-l*, *--list-events*
	As *xprof-list*(1).

## Settings

They are kept only if they pass their checks, and apply from the next start. A
path that starts with ~ is refused, as are paths with only a space between them
in *--image*.

*-e*, *--event*=_EVENT_
	_NAME_:_count_[:_unitmask_[:_kernel_[:_user_]]], any event of
	*xprof-record*(1), or *default*. It may be repeated, and replaces the earlier
	list.

*-p*, *--separate*=_LIST_
	*lib* charges libraries to the application, and *kernel* the kernel, modules and
	Xen as well. *thread* and *cpu* give each a column. Or *none*, or *all*.

*-c*, *--callgraph*=_DEPTH_
	Take stacks, and count this many callers. 0 takes none.

*-i*, *--image*=_LIST_
	Record only these images, chosen as by *image:*; or *all*. Of other samples
	nothing is written, and domains have no vCPU times.

*--vmlinux*=_FILE_, *--no-vmlinux*
	Name the kernel from this file, which must be the running build, or from
	kallsyms. Modules are named either way.

*--xen*=_FILE_
	Name Xen from this xen-syms, which must be the running build; or *none*. With
	no guests, Xen is then sampled by xenoprof if that works.

*--session-dir*=_DIR_
	The default is _/var/lib/oprofile_.

*--kernel-range*, *--xen-range*, *--buffer-size*, *--buffer-watershed*, *--cpu-buffer-size*, *--note-table-size*
	Have no effect, and say so.

## Guests

These go with *--start-daemon* or *--start*, and last until *--shutdown*, a reboot
or the recorder's death.

*--passive-domains*=_LIST_, *--domains*=_LIST_
	Ids or names, as for *xprof-record*(1).

*--passive-images*=_LIST_, *--domains-images*=_LIST_
	Their kernels, in that order or as _DOMAIN_:_FILE_. A Linux guest needs none.

*--active-domains*=_LIST_
	More guests, which are profiled passively too.

# OPERF

Records a command in the foreground, with libraries and the kernel charged to
their application. The session before becomes *previous*, unless the recording
cannot begin. What was *previous* is deleted, or after a failed run kept as
*previous.1*, by the rule that *xprof-record*(1) has for _.old_.

*-p*, *--pid* _PID_; *-s*, *--system-wide*
	A running process, or the whole host, until Ctrl-C.

*-e*, *--events* _LIST_; *-g*, *--callgraph*; *-k*, *--vmlinux* _FILE_
	As for opcontrol. Stacks are whole.

*-t*, *--separate-thread*; *-c*, *--separate-cpu*
	Give each a column in reports.

*-d*, *--session-dir* _DIR_
	The default is _./oprofile_data_.

*-a*, *--append*
	Add to the current session.

*-l*, *--lazy-conversion*
	Has no effect, and says so.

# SPECIFICATIONS

A sample must match each one that is given. A _LIST_ has commas between its
items. Sessions, images and events may be globs.

*archive:*_PATH_
	A folder from oparchive, or any one recording or archive of xprof's.

*session:*_LIST_, *session-exclude:*_LIST_
	The default is *current*.

*image:*_LIST_, *image-exclude:*_LIST_
	The application or the image, by name or by path. Links are followed. A word
	with no tag is an *image:*.

*lib-image:*_LIST_, *lib-image-exclude:*_LIST_
	The image alone.

*event:*_LIST_, *count:*_LIST_, *unit-mask:*_LIST_
	Events, as they were recorded.

*cpu:*_LIST_, *tgid:*_LIST_, *tid:*_LIST_
	They work whatever was separated.

*{* _specification_ *} {* _specification_ *}*
	For opreport, the second compared with the first. What stands outside the
	braces holds for both.

# OPTIONS OF ALL THREE READERS

*--session-dir* _DIR_
	The default is _./oprofile_data_ if it exists, and else _/var/lib/oprofile_.

*-p*, *--image-path* _LIST_; *-R*, *--root* _DIR_
	Folders with binaries and debug files. Only the build that ran is used.

*--vmlinux*, *--xen*, *--passive-images*, *--guest-root*
	As for *xprof-report*(1).

*-x*, *--exclude-dependent*
	Leave out what is charged to an application from other images.

opreport and opannotate also take:

*-i*, *--include-symbols* _LIST_; *-e*, *--exclude-symbols* _LIST_
	Shares are then of what is left, except in a call graph.

*-t*, *--threshold* _PERCENT_
	Leave out what has a smaller share, or change, in every column.

*-m*, *--merge* _LIST_
	Undo a separation: *lib*, *cpu*, *tid*, *tgid*, *unitmask* or *all*.

*-D*, *--demangle* *none*|*normal*|*smart*
	The last two are the same.

# OPREPORT

Without options it has a row for each application, over the images charged to
it. A guest's applications are *domain*_N_*-xen*, *-kernel*, *-modules* and
*-apps*.

*-l*, *--symbols*
	A row for each function. Any option that needs it implies it.

*-d*, *--details*
	Under each, a row for each address.

*-c*, *--callgraph*
	Its callers above each function, and its callees below.

*-g*, *--debug-info*; *-w*, *--show-address*; *-a*, *--accumulated*
	Add lines, addresses, or running totals.

*-%*, *--global-percent*
	Make the shares of indented rows shares of all samples.

*-s*, *--sort* _LIST_; *-r*, *--reverse-sort*
	By *sample* (the default), *image*, *app-name*, *symbol*, *debug* or *vma*.

*-f*, *--long-filenames*; *-n*, *--no-header*
	Show whole paths; show only the rows.

*-X*, *--xml*
	Write XML, in version 3 of OProfile's schema.

*-o*, *--output-file* _FILE_
	A recording or a binary is never overwritten.

# OPANNOTATE

*-s*, *--source*; *-a*, *--assembly*
	Whole source files, each function's instructions, or with both the
	instructions with their lines.

*-o*, *--output-dir* _DIR_
	Write each source file under _DIR_, at its own path. Only an earlier annotation
	is overwritten.

*-d*, *--search-dirs* _LIST_; *-b*, *--base-dirs* _LIST_
	Look first in these folders, for the file's path less any of those prefixes.
	Such a file is checked against the build like any other.

*--include-file* _LIST_, *--exclude-file* _LIST_
	Source files by path, name or folder.

# OPARCHIVE

*-o*, *--output-directory* _DIR_
	Write _DIR/SESSION.archive_ for each session, as *xprof-archive*(1) does. An
	earlier one is kept with _.old_ added. What the specification or *-x*
	leaves out is not in it: samples, names or files.

*-l*, *--list-files*
	Only list the recordings and the images.

# OCOUNT

Counts as *xprof-stat*(1) does, in OProfile's layout.

*-s*, *--system-wide*; *-p*, *--process-list* _PIDS_; *-r*, *--thread-list* _TIDS_; *-C*, *--cpu-list* _CPUS_
	What to count, in place of a command.

*-e*, *--events* _LIST_
	_NAME_[:_unitmask_[:_kernel_[:_user_]]], or any event of *xprof-list*(1).

*-t*, *--separate-thread*; *-c*, *--separate-cpu*
	A count for each.

*-i*, *--time-interval* _MS_[:_N_]
	The counts of each interval, _N_ times.

*-b*, *--brief-format*; *-f*, *--output-file* _FILE_
	Comma-separated values; into a file.

*-u*, *--usage*
	As *--help*.

# FILES

_~/.oprofile/xprofrc_
	opcontrol's settings, as lines of _name_=_value_. An unknown or repeated name
	is an error. If *HOME* is not the user's own, as under sudo, the
	account's home is used.

_SESSION-DIR/xprof.state_
	The guests. The recorder holds a lock on it, by which opcontrol finds it.

_SESSION-DIR/samples/oprofiled.log_
	What the recorder has said.

# EXIT STATUS

operf's is that of *xprof-record*(1), and ocount's that of *xprof-stat*(1). The
others give 0, 1 for failure or if no sample matches, and 2 for a wrong command
line.

# EXAMPLES

```
opcontrol --start-daemon --passive-domains=1
opcontrol --start; sleep 10; opcontrol --shutdown
opreport -l | grep domain1
```

# SEE ALSO

*xprof*(1), *xprof-record*(1), *xprof-report*(1), *xprof-stat*(1)
