xprof-info(1)

# NAME

xprof-info - describe a recording, or check it for damage

# SYNOPSIS

*xprof info* [_options_] [_FILE_]

# DESCRIPTION

Reads a whole recording, and shows the machine and the command that made it,
its events, its domains, and its images with their build ids. It opens no other
file. An image's samples are those whose innermost frame is in it, of all
events; one that only ever called others has none.

The command is shown whole, with the profiled program's arguments, which reports
leave out. Look at it before passing this output on.

The state is *complete*, *unfinished* if the recorder was killed or is still
running, or *damaged* if bytes are bad or missing before the end.

# OPTIONS

*-i*, *--input* _FILE_
	The recording, which may also be a plain argument. The default is
	_xprof.data_. Several are described together. A folder of segments is one
	recording, and is damaged if any segment is damaged or unreadable. A file may be
	compressed, and *-* is standard input.

*--format* _FORMAT_
	*text* (the default) or *json*.

*--verify*
	Exit with 1 if the recording is damaged. One that is only unfinished gives
	a warning, and 0.

*-h*, *--help*
	Show a summary of the options.

# JSON

```
{"version": 1, "state": "complete",
 "recordings": [
  {"host": "rack4", "kernel_release": "6.1.0", "xen_version": null,
   "architecture": "x86_64", "cpu_model": "...", "command": "...",
   "xprof_version": "0.1.0", "host_cpus": 8, "start_is_estimated": false,
   "cpus": 8, "start_ns": 1, "end_ns": 2}],
 "events": [
  {"event": "cpu-clock", "unit": "ns", "sources": ["perf"],
   "samples": 9120, "idle_samples": 0, "lost": 0}],
 "domains": [
  {"domain": 0, "domain_name": "", "host": "rack4", "uuid": null,
   "kind": "host"}],
 "images": [
  {"image": "gzip", "path": "/usr/bin/gzip", "build_id": "5dc7...",
   "layer": "user", "domain": 0, "samples": 9120, "unnamed_samples": 0}],
 "warnings": ["..."]}
```

*cpus* is what the kernel sees: on Xen, dom0's vCPUs. *host_cpus* is the host's
own number, or null if it was not recorded. *start_is_estimated* is true for an
import whose times of day rest on its file's date.

Times are nanoseconds since 1970. *kind* is *host*, *pv* or *hvm*, which
includes PVH. *xen_version*, *uuid*, *path* and *build_id* are null where there
is none. *warnings* are about what the recording itself lacks.

# EXIT STATUS

0 on success, 1 on failure or for damage under *--verify*, and 2 for a wrong
command line.

# SEE ALSO

*xprof*(1), *xprof-record*(1), *xprof-report*(1)
