xprof-top(1)

# NAME

xprof-top - show, live, where the time goes

# SYNOPSIS

*xprof top* [*--interval* _time_] [_options of record_] [*--* _command_ [_args_]]

# DESCRIPTION

Samples as *xprof-record*(1) does, and shows the latest interval: the time by
domain and layer above, and the hottest functions below. With nothing else to
sample it takes the whole host, and all guests in a dom0.

On Xen, the view begins with the six domains that waited longest for a CPU, and
what they waited for, and with the guests that started or ended.

When standard output is no terminal, it prints one report after another. On a
terminal, the command gets no input, and its last line of output is shown at the
bottom. Nothing is written to disk.

# OPTIONS

*--interval* _time_
	How long each view covers; default 2s.

*-h*, *--help*
	Show a summary.

All the options of *xprof-record*(1) apply, except those about its output.

# KEYS

*d*, tab
	Show only the next domain.

*a*
	Show all domains.

*p*, space
	Pause the view, or go on.

*q*
	Quit.

# EXAMPLES

```
xprof top
xprof top -p 1234 --interval 500ms
xprof top --passive-domains=web --duration 1m > log
```

# SEE ALSO

*xprof*(1), *xprof-record*(1), *xprof-report*(1)
