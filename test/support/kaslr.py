"""Searches recordings and outputs for the addresses at which Linux and its modules may lie."""

import gzip
import re
import struct
import subprocess

import zstandard

SECRET = range(0xffffffff81000000, 0xffffffffff000000)
OUTPUTS = (
    *(("report", f"--format={name}") for name in (
        "text", "json", "html", "folded", "flamegraph", "script", "pprof", "speedscope",
        "callgrind")),
    ("info",), ("opreport", "-d", "-w", "archive:xprof.data"),
    ("opreport", "--xml", "-d", "archive:xprof.data"))


def unpacked(data):
    if data.startswith(b"\x1f\x8b"):
        return gzip.decompress(data)
    payloads = []
    while data.startswith(b"XPROF\r\n\x1a"):
        (size,) = struct.unpack_from("<I", data, 28)
        payloads.append(zstandard.ZstdDecompressor().decompressobj().decompress(data[48:48 + size]))
        data = data[48 + size:]
    return b"".join(payloads) + data


def addresses_in(data):
    """As varints, in hex and in decimal."""
    data = unpacked(data)
    numbers = [sum((byte & 0x7f) << 7 * i for i, byte in enumerate(varint))
               for varint in re.findall(rb"[\x80-\xff]{9}\x01", data)]
    numbers += [int(text, 16) for text in re.findall(rb"f{8}[0-9a-f]{8}", data, re.I)]
    numbers += [int(text) for text in re.findall(rb"1844674\d{13}", data)]
    return {hex(number) for number in numbers if number in SECRET}


def assert_outputs_hide_addresses(xprof):
    """xprof is one that runs on this machine."""
    for output in OUTPUTS:
        result = subprocess.run([xprof.path, *output], cwd=xprof.folder, capture_output=True)
        assert result.returncode == 0 and result.stdout, (output, result.stderr)
        assert not addresses_in(result.stdout) | addresses_in(result.stderr), output


def assert_recording_hides_addresses(xprof):
    assert not addresses_in((xprof.folder / "xprof.data").read_bytes())
    assert_outputs_hide_addresses(xprof)
