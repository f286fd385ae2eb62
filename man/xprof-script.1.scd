xprof-script(1)

# NAME

xprof-script - print every sample, as perf script does

# SYNOPSIS

*xprof script* [*-i* _FILE_]... [_options_]

# DESCRIPTION

The same as *xprof report --format=script*, with the same options and filters.
Firefox Profiler and *stackcollapse-perf.pl* read it. The input may be a
_perf.data_.

# OPTIONS

*-i*, *--input* _FILE_
	The recording; default _xprof.data_.

*-o*, *--output* _FILE_
	Write here, not to standard output.

*-F*, *--fields* _LIST_
	Accepted for perf's sake, as is *--header*. The fields are always comm, pid,
	tid, cpu, time, period, event, ip, sym and dso. Any other is refused.

*-h*, *--help*
	Show the usage.

# SEE ALSO

*xprof*(1), *xprof-report*(1)
