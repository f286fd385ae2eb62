xprof-service(1)

# NAME

xprof-service - record the host and its guests for weeks

# SYNOPSIS

*systemctl enable --now xprof*

*xprof service* [*--config* _file_] [*--check* | *--put-back* | *--store-kcore*]

# DESCRIPTION

_xprof.service_ runs this command: *xprof-record*(1) of the whole host, and of
all guests if this is a Xen dom0, with stacks, 19 times a second, into segments
of 10 minutes in _/var/lib/xprof_, of which 1 GiB is kept.

Without systemd, run *xprof service* as root.

*systemctl reload xprof*, or SIGHUP, starts a new segment. A change of settings
needs a restart.

# OPTIONS

*--config* _file_
	The settings. The default is _/etc/xprof.conf_, which need not exist. A
	package installs one; otherwise copy it from _share/xprof_ under the prefix.

*--check*
	Check the settings, and show the *xprof record* command that they mean here.

*--put-back*
	Record nothing. Only clean up after recorders that were killed: unpause
	their guests, end their xenoprof session, and restore Xen's trace settings.
	The unit runs this whenever it stops.

*--store-kcore*
	Record nothing. In dom0, open _/proc/kcore_ and leave it with systemd, which
	passes it to the service, to name dom0's hypercalls. The unit runs this
	before it starts.

*-h*, *--help*
	Show a summary.

# SETTINGS

Each line is _name_ = _value_. A comment starts with a # that follows a blank or
begins the line. A value may be in quotes. Times and sizes have units, as in
10min, 30d and 500M. A time without a unit is seconds, and must be at least 60,
or 3600 for *keep-time*. Whatever could be read in two ways, such as an unquoted
range of ids, is refused, by *--check*
and at the start, before anything is deleted.

*output*, *freq*, *call-graph*, *stack-size*, *rotate*, *keep-size*,
*keep-time*, *on-rotate*, *guest-freq*, *guest-memory*
	As the options of *xprof-record*(1). *off* leaves one out. Here *guest-freq*
	is only the highest rate: no guest is paused for 2% of its time, and polling
	takes under 5% of one dom0 CPU.

*pyroscope*, *parca*, *push-credentials*
	A server's URL, and a file of credentials, for *xprof-push*(1) to send each
	finished segment with. *on-rotate* runs once that has succeeded. The unit needs
	a network for this, as below, and does not start without.

*guests*
	*all*, a list of names, or *off*. Ignored outside a dom0.

*exclude-guests*
	Names, ids or UUIDs to leave out of *all*.

Commas or semicolons divide a list, which may be in square brackets. Put quotes
around a name with spaces or punctuation in it. In *exclude-guests*, *db web*
leaves out db, web, and a guest named "db web".

# THE SANDBOX

The unit, and so the *on-rotate* command, has no network and can write only in
_/var/lib/xprof_. To ship segments over the network, add this with *systemctl
edit xprof*:

```
[Service]
PrivateNetwork=no
IPAddressAllow=any
RestrictAddressFamilies=AF_INET AF_INET6
```

For another *output*, add *ReadWritePaths=* likewise.

# EXIT STATUS

0 after SIGTERM or SIGINT, 1 on failure, 2 for bad settings.

# EXAMPLES

What was the host doing at 03:10?

```
xprof report -i /var/lib/xprof --since 03:10 --until 03:11
```

# SEE ALSO

*xprof*(1), *xprof-push*(1), *xprof-record*(1), *xprof-report*(1), *systemd.exec*(5)
