xprof-diff(1)

# NAME

xprof-diff - show what changed between two recordings

# SYNOPSIS

*xprof diff* [_options_] _BEFORE_ _AFTER_

# DESCRIPTION

Compares each function's share of two recordings, archives or folders of
segments, and lists the largest change first, in percentage points. The column
*Real?* says *yes* if the change is beyond sampling noise, and otherwise *noise*.

Rows are matched by the guest's name, the layer, the image's name and the
function's name, so they survive new domain ids, rebuilds and KASLR. The host
matches the host, and a guest without a name goes by its id. A compiler's copies
of a function, such as _f.isra.0_ and _f.cold_, count as the function.

Functions that share a name have the labels that *xprof-report*(1) describes.
Static functions of one name are paired in order of address if both sides have
samples in equally many, so do not change the order of linking between the
builds. Otherwise they are not paired. Where a side has two images of one name,
those go by path. *[unsampled]* is a row like any other.

One event is compared: the first of _BEFORE_, in the report's order, that
_AFTER_ also has, with the same unit. If there is none, that is an error.

When one function grows, the shares of all the others shrink. If both recordings
are of the same amount of work, *--absolute* shows what each function took.

On Xen, each domain's running and waiting time come first, as a share of one CPU,
or with *--absolute* as time. Running is Xen's own count, and is *exact*. So is
waiting, except that a guest's is *sampled* without *--xen-trace*. Its causes are
those of the side that waited more.

# NOISE

If nothing changed, the chance that any row at all is marked is at most the
error rate. Each row has a likelihood-ratio test with a Chernoff bound, and its
p-value is multiplied by the number of rows (Bonferroni). Samples of uneven
weight count as fewer even ones (Kish), which is an approximation. The test errs
towards *noise*: record for longer to see smaller changes.

Where Xen's count for a domain has moved by more than a tenth, only the split of
that count among the domain's rows is taken to be sampled.

It takes samples to be independent, and knows nothing of other differences
between runs. A busier machine, a cold cache or another clock speed changes a
profile, and that is marked like any other change.

# OPTIONS

*-o*, *--output* _FILE_
	Write here. A recording or an ELF file is never overwritten.

*--format* _FORMAT_
	*text* (the default), *json* or *flamegraph*. The last is an SVG of both
	recordings' stacks. A box's width is the mean of the two; it is red if it
	grew with its callees, blue if it shrank, and grey within noise.

*--absolute*
	Compare time or events, not shares.

*--error-rate* _RATE_
	Such as 0.05 or 5%. The default is 0.01.

*--top* _N_
	In text, show only the first _N_ rows.

*-h*, *--help*
	Show a summary of the options.

These filters are as in *xprof-report*(1): *--domain*, *--comm*, *--pid*, *--tid*,
*--cpu*, *--image*, *--symbol*, *--event*, *--since* and *--until*. So are the
options that say where images are: *--image-path*, *--guest-root*, *--xen*,
*--vmlinux* and *--passive-images*.
Each applies to both recordings, so a kernel's image must fit both. Shares are
of the samples that pass the filters.

# JSON

```
{"version": 1, "event": "cpu-clock", "unit": "ns", "measure": "share",
 "error_rate": 0.01,
 "before": {"input": "a", "samples": 1000, "weight": 1000000000, "warnings": []},
 "after": {"input": "b", "samples": 1000, "weight": 1000000000, "warnings": []},
 "domains": [
  {"domain_name": "web", "waiting_is_sampled": true,
   "before": {"running_ns": 1000000000, "waiting_ns": 0, "blocked_ns": 0,
              "waited_for": []},
   "after": null}],
 "rows": [
  {"domain_name": "web", "layer": "user", "image": "server", "symbol": "parse",
   "before": {"samples": 100, "weight": 100000000, "percent": 10.0},
   "after": {"samples": 300, "weight": 300000000, "percent": 30.0},
   "change": 20.0, "p_value": 1e-26, "significant": true}]}
```

*domain_name* is null for the host, and *symbol* if it is unknown. Under
*--absolute*, *measure* is *weight* and *change* is in the unit. *p_value* is a
bound that already allows for the number of rows. In *domains*, a side is null if
it lacks that domain, and *waited_for* is as in *xprof-report*(1). The outer
*before* and *after* also have *elapsed_ns*, the time that was recorded.

# EXIT STATUS

0 on success, whether or not anything changed; 1 on failure; 2 for a wrong
command line.

# EXAMPLES

A new recording keeps the one before as _xprof.data.old_:

```
xprof record -g -- old/server --selftest
xprof record -g -- new/server --selftest
xprof diff xprof.data.old xprof.data
xprof diff --format=flamegraph -o change.svg xprof.data.old xprof.data
```

# SEE ALSO

*xprof*(1), *xprof-report*(1), *xprof-annotate*(1)
