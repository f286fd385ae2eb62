xprof-annotate(1)

# NAME

xprof-annotate - show a function's samples by source line and by instruction

# SYNOPSIS

*xprof annotate* [*-i* _FILE_]... [_options_] _SYMBOL_

# DESCRIPTION

Shows the sampled lines of a function, heaviest first, then its instructions in
order. _SYMBOL_ is the whole name, mangled or as *xprof report* shows it. If no
sampled function has that name, or several do, the error lists the candidates.
A function goes by any of its aliases. Functions that were folded into one go by
any of their names, and have no lines.
Shares are of the function's own samples. Inlined code counts for its own line.

The function may be in a program, a library, a kernel, a module or Xen, of the
host or of a guest. Its code comes only from a file with the recorded build id,
which is searched for as *xprof-report*(1) describes, and first of all in the
recording if that is an archive. A program without a build id is used only on
the host that ran it, and only if it has not changed since. A guest's kernel
that you give is checked as for a report. Without a file, the sampled offsets
are shown alone.

Disassembly is in AT&T syntax and needs Capstone; without it, lines and
addresses are still shown. Bytes that Capstone does not know are shown as
*(not decoded)*, up to the next line or sample. Kernels, modules and Xen patch
some instructions as they load, and the listing is of the file. A sample usually
falls on the instruction after the one that took the time.

# SOURCE FILES

Source is read from the path in the debug information; a relative one starts at
the current folder. A guest's programs have theirs under *--guest-root*, if that
is given. A file that is not readable by all is shown only if it has the same
owner as the debug file.

Where the compiler left an MD5 of the file, as clang does in DWARF 5, a file
that does not match is not shown. Otherwise the file is compared with the debug
information, and is not shown if a line with code is missing or blank or, in C
and C++, if a function is not on its line or no token starts at a column that
has code. A file that fits is shown. If it was written or copied after the
debug file, whatever date it bears, a warning says so: a change within a line
cannot be seen. *opannotate* checks source in the same way.

# OPTIONS

*-i*, *--input* _FILE_
	A recording, an archive or a folder of segments. The default is
	_xprof.data_. Several are merged.

*-o*, *--output* _FILE_
	Write here. A recording or an ELF file is never overwritten.

*--format* _FORMAT_
	*text* (the default) or *json*.

*--pick* _N_
	Which of several functions of that name, as the error numbers them.

*--stdio*
	Accepted for perf's sake.

*-h*, *--help*
	Show a summary of the options.

These filters are as in *xprof-report*(1): *--domain*, *--comm*, *--pid*, *--tid*,
*--cpu*, *--image*, *--symbol*, *--event*, *--since* and *--until*. So are the
options that say where images are: *--image-path*, *--guest-root*, *--xen*,
*--vmlinux* and *--passive-images*.

One event is shown: the first, in the report's order, with samples in the
function.

# JSON

```
{"version": 1, "symbol": "spin", "image": "split", "build_id": "5dc7...",
 "event": "cpu-clock", "unit": "ns", "samples": 600, "weight": 600000000,
 "lines": [
  {"source": "sum += i;", "file": "/src/split.c", "line": 12,
   "samples": 600, "weight": 600000000, "percent": 100.0}],
 "instructions": [
  {"address": "0x1180", "text": "imull   %eax, %eax", "file": "/src/split.c",
   "line": 12, "samples": 600, "weight": 600000000, "percent": 100.0}],
 "warnings": ["..."]}
```

What is unknown is null. An address is the file's, and without a file the
offset in the image.

# EXIT STATUS

0 on success, even without code or lines; 1 on failure; 2 for a wrong command
line.

# EXAMPLES

```
xprof record -- ./server --selftest
xprof annotate parse_request
xprof annotate --xen=/usr/lib/debug/boot/xen-syms do_mmu_update
xprof annotate --domain=web --passive-images=web:vmlinux chacha_permute
```

# SEE ALSO

*xprof*(1), *xprof-report*(1), *xprof-archive*(1)
