xprof-archive(1)

# NAME

xprof-archive - pack a recording with its binaries, for another machine

# SYNOPSIS

*xprof archive* [*-i* _FILE_]... [_options_]

# DESCRIPTION

A recording already has its functions' names. For lines, inlined frames and
disassembly it needs files, and this puts them with it in one compressed file:
the binary and debug files of every image in a sampled stack, and the source of
every sampled function. They are found as for *xprof-annotate*(1). A warning
names each image whose code is left out.

An archive is itself a recording. Give it to *report*, *info*, *annotate* or
*diff* as it is. Its files are unpacked into memory when they are wanted, and
are matched by build id. Nothing is written at the paths in it, and source that
its debug files name comes only from the archive.

The profiled command's arguments, and the addresses at which kernels were
loaded, are left out. Losses and damage are carried over, and still reported.

It may hold private code, so it has mode 0600. It appears only once it is whole.

# OPTIONS

*-i*, *--input* _FILE_
	A recording, an archive or a folder of segments. The default is
	_xprof.data_. Several are joined.

*-o*, *--output* _FILE_
	The archive; the default is _xprof.archive_. An existing file is never
	replaced.

*--no-source*
	Leave source files out.

*-h*, *--help*
	Show a summary of the options.

These filters are as in *xprof-report*(1): *--domain*, *--comm*, *--pid*, *--tid*,
*--cpu*, *--image*, *--symbol*, *--event*, *--since* and *--until*. So are the
options that say where images are: *--image-path*, *--guest-root*, *--xen*,
*--vmlinux* and *--passive-images*.

# FILTERS

What a filter rejects is not in the archive: its samples, the tasks, functions,
images, files and domains that only those had, and the recorder's warnings that
are about one of them. A sample that passes keeps its whole stack, and a file
goes in whole. A warning in the archive says which kinds of filter were used.

Any filter but *--event*, *--since* and *--until* also removes the recorder's
options and the program's name. One that divides a domain's work, such as
*--comm* or *--image*, removes vCPU times and the row *[unsampled]*, which belong
to the whole domain. Counts of lost samples stay.

# LIMITS

Left out are images without a build id, files over 4 GiB, and split DWARF's
_.dwo_ and _.dwp_ files. A guest's kernel is found again only if the recording has its
build id, as it does not after *--guest-memory=off*.

# EXIT STATUS

0 on success, even if files were left out; 1 on failure; 2 for a wrong command
line.

# EXAMPLES

```
xprof archive --image-path=build -o slow-start.archive
```

Then, on any machine:

```
xprof report -i slow-start.archive --inline --sort=symbol,srcline
xprof annotate -i slow-start.archive parse_request
```

# SEE ALSO

*xprof*(1), *xprof-annotate*(1), *xprof-report*(1)
