xprof-push(1)

# NAME

xprof-push - send a recording to Pyroscope or Parca

# SYNOPSIS

*xprof push* *--pyroscope* _URL_ [_options_] [_FILE_]

*xprof push* *--parca* _URL_ [_options_] [_FILE_]

# DESCRIPTION

Sends a recording, an archive or a folder of segments; by default _xprof.data_.
Each minute of each table, domain and layer is one pprof profile, with stacks.
It suits *--on-rotate* of *xprof-record*(1), and *xprof-service*(1) has settings
for it. No real server has been tried: it follows their source.

It runs *curl*(1), which checks certificates, follows no redirection, reads no
_.curlrc_, and takes the usual variables for a proxy, except for http to
loopback. It needs no privilege, and as root gives up all capabilities before it
connects.

# LABELS

*host*, *domain*, *domain\_name*, *domain\_uuid*
	Where known. *domain* is the id, and 0 on a host without Xen.

*layer*
	That of the innermost frame: *xen*, *kernel*, *module* or *user*; or *unknown*
	for unsampled time.

*event*
	As recorded. A clock's profile is named *process\_cpu*, and any other's after
	its event, with \_ for punctuation.

*service\_name*
	Always *xprof*.

A task's command is its stack's outermost frame, and no label, so that there are
few series. Idle time and the counts of lost samples are not sent.

# OPTIONS

*--pyroscope* _URL_
	The server, as in http://server:4040. Its push.v1 API is used.

*--parca* _URL_
	The server, as in http://server:7070, with its path prefix if it has one. Its
	WriteRaw API is used.

*--credentials* _FILE_
	Lines of _name_ = _value_: *user* and *password*, or a bearer *token*; the
	*tenant*; and a *ca-file* with the certificates to trust. Other users must have
	no access to the file. A password or token is sent only by https, or to
	loopback, and a URL that holds one is refused.

*--retries* _N_
	How often a request is tried again (default 5) if the server is out of reach,
	is silent for 20 s, or answers 408, 429 or 5xx. The wait doubles from half a
	second up to a minute, or is what Retry-After asks.

*-i*, *--input* _FILE_
	The same as _FILE_. Several are merged.

*--domain*, *--comm*, *--pid*, *--tid*, *--cpu*, *--image*, *--symbol*, *--event*, *--since*, *--until*
	Filters, as in *xprof-report*(1). Nothing that they reject is sent.

*--image-path*, *--guest-root*, *--xen*, *--vmlinux*, *--passive-images*
	Where images are, as in *xprof-report*(1).

*-h*, *--help*
	Show a summary.

# LIMITS

Requests keep within Pyroscope's default limits. A profile of over 16,000 stacks
or 1 MiB goes in pieces, a millisecond apart. A stack of over 1,000 frames loses
its outer ones, and is marked [cut].

By default Pyroscope refuses what is over an hour old. So that segments get
through after a longer outage, raise its *validation.reject-older-than*.

Under *--on-rotate*, what the server has taken is noted beside the segment, and
a later try with the same URL, tenant, user or token, and filters sends only the
rest. Otherwise a second push sends all again, as does a retry whose first
answer was lost. Pyroscope drops such repeats in time; Parca counts them twice.

# EXIT STATUS

0 if all was sent, 1 if not, and 2 for a wrong command line or credentials file.

# EXAMPLES

```
xprof push --pyroscope http://store:4040 xprof.data
xprof record -a -g --rotate 1m -o log --on-rotate 'xprof push --parca http://store:7070'
```

# SEE ALSO

*xprof*(1), *xprof-record*(1), *xprof-report*(1), *xprof-service*(1)
