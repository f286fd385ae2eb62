"""The `lab` command."""

import argparse
import os
import signal
import sys

from . import cache, cross, debian, images, server
from .errors import LabError
from .frames import Kind
from .host import say
from .machine import FAMILIES, Lab

_LAB_FAILED = 99  # Clear of xprof's own 125 to 127. Automake's "hard error".


def _boot(args: argparse.Namespace) -> Lab:
    return Lab(family=args.family, time_limit=args.time_limit, shares=args.share, share=args.files,
               xen_options=args.xen_options, xen=args.xen, dom0=args.dom0,
               arm64="linux" if args.no_xen else "xen" if args.arm64 else None, cpu=args.cpu)


def _show(kind: Kind, data: bytes) -> None:
    stream = sys.stdout if kind == Kind.STDOUT else sys.stderr
    stream.buffer.write(data)
    stream.buffer.flush()


def _prepare(args: argparse.Namespace) -> int:
    prepared = images.prepare_arm64() if args.arm64 else images.prepare()
    if args.symbols and not args.arm64:
        prepared.guest.vmlinux_with_symbols()
        prepared.linux("6.12")
        debian.grub()
        debian.zstd()
    say(f"Xen {prepared.xen.release} and Linux {prepared.dom0.release} are in {cache.root()}")
    return 0


def _toolchain(_: argparse.Namespace) -> int:
    print(cross.sysroot())
    return 0


def _run(args: argparse.Namespace) -> int:
    with _boot(args) as lab:
        job = lab.start(args.script)
        for kind, data in job.stream():
            _show(kind, data)
        assert job.status is not None
        return job.status


def _up(args: argparse.Namespace) -> int:
    with _boot(args) as lab:
        say(f"up for at most {args.time_limit:g} s; /share is {lab.share}")
        server.serve(lab)
    return 0


def _exec(args: argparse.Namespace) -> int:
    for kind, _, data in server.request(Kind.RUN, os.fsencode(args.script)):
        if kind == Kind.EXIT:
            return int(data)
        if kind == Kind.FAILED:
            raise LabError(data.decode())
        _show(kind, data)
    raise LabError("the lab went down while the script ran")


def _down(_: argparse.Namespace) -> int:
    list(server.request(Kind.DOWN))
    return 0


def _parser() -> argparse.ArgumentParser:
    boot = argparse.ArgumentParser(add_help=False)
    boot.add_argument("--family", type=int, choices=FAMILIES, default=16,
                      help="AMD CPU family: 16 has xenoprof (default), 25 has not")
    boot.add_argument("--arm64", action="store_true", help="emulate arm64 in place of x86-64")
    boot.add_argument("--no-xen", action="store_true",
                      help="on arm64, boot dom0's kernel alone; it gets --xen-options")
    boot.add_argument("--cpu", metavar="MODEL", help="on arm64, QEMU's -cpu")
    boot.add_argument("--xen", metavar="SUITE",
                      help="boot the Xen of that release of Debian, such as bullseye or trixie")
    boot.add_argument("--xen-options", default="", metavar="WORDS", help="more options for Xen")
    boot.add_argument("--dom0", metavar="[SUITE/]FLAVOUR",
                      help="dom0's kernel, such as bullseye/amd64")
    boot.add_argument("--share", action="append", default=[], metavar="DIR",
                      help="show DIR in dom0, read-only, at the same path; repeatable")
    boot.add_argument("--files", metavar="DIR",
                      help="the writable folder at /share (default: a temporary one)")
    boot.add_argument("--time-limit", type=float, default=900, metavar="S",
                      help="kill the lab after S seconds (default 900)")
    script = argparse.ArgumentParser(add_help=False)
    script.add_argument("script", metavar="SCRIPT", help="shell commands, as for sh -c")

    parser = argparse.ArgumentParser(
        prog="lab", description="Run Xen under QEMU. See docs/lab.md.",
        epilog=f"The exit status is the script's, or {_LAB_FAILED} if the lab itself fails.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, action, parents, summary in (
            ("prepare", _prepare, [], "fill the cache, so that later runs need no network"),
            ("toolchain", _toolchain, [],
             "unpack the compiler and the libraries for arm64, and print their folder"),
            ("run", _run, [boot, script], "boot, run a script in dom0, and stop"),
            ("up", _up, [boot], "boot, and stay in the foreground for exec"),
            ("exec", _exec, [script], "run a script in the lab that is up"),
            ("down", _down, [], "stop the lab that is up")):
        command = commands.add_parser(name, parents=parents, help=summary, description=summary)
        command.set_defaults(action=action)
    commands.choices["prepare"].add_argument(
        "--symbols", action="store_true",
        help="also fetch the guest kernel's symbols (300 MB), Linux 6.12 and GRUB")
    commands.choices["prepare"].add_argument("--arm64", action="store_true",
                                             help="for the arm64 lab")
    return parser


def main() -> int:
    args = _parser().parse_args()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        return args.action(args)
    except (LabError, OSError) as error:
        say(str(error))
        return _LAB_FAILED
