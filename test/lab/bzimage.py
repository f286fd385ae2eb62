"""The ELF image inside a compressed Linux kernel."""

import ctypes
import lzma
import struct
from pathlib import Path

from .errors import LabError

_XZ_MAGIC = b"\xfd7zXZ\0"
_LZ4_MAGIC = b"\x02\x21\x4c\x18"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_LZ4_BLOCK_SIZE = 8 << 20


def _unlz4(payload: bytes) -> bytes:
    # Python has no LZ4, but apt depends on this library.
    decompress = ctypes.CDLL("liblz4.so.1").LZ4_decompress_safe
    block = ctypes.create_string_buffer(_LZ4_BLOCK_SIZE)
    blocks = []
    offset = len(_LZ4_MAGIC)
    while offset < len(payload):
        (size,) = struct.unpack_from("<I", payload, offset)
        packed = payload[offset + 4:offset + 4 + size]
        length = decompress(packed, block, len(packed), len(block))
        if length < 0:
            raise LabError("a kernel's LZ4 payload is damaged")
        blocks.append(block.raw[:length])
        offset += 4 + size
    return b"".join(blocks)


def _unzstd(payload: bytes, size: int) -> bytes:
    decompress = ctypes.CDLL("libzstd.so.1").ZSTD_decompress
    decompress.restype = ctypes.c_size_t
    unpacked = ctypes.create_string_buffer(size)
    if decompress(unpacked, ctypes.c_size_t(size), payload, ctypes.c_size_t(len(payload))) != size:
        raise LabError("a kernel's zstd payload is damaged")
    return unpacked.raw


def unpack(vmlinuz: Path) -> bytes:
    image = vmlinuz.read_bytes()
    # The x86 boot protocol: setup_sects, payload_offset and payload_length.
    offset, length = struct.unpack_from("<II", image, 0x248)
    start = (image[0x1f1] + 1) * 512 + offset
    payload = image[start:start + length - 4]  # The last word is the unpacked size.
    if payload.startswith(_XZ_MAGIC):
        return lzma.decompress(payload)
    if payload.startswith(_LZ4_MAGIC):
        return _unlz4(payload)
    if payload.startswith(_ZSTD_MAGIC):
        return _unzstd(payload, *struct.unpack_from("<I", image, start + length - 4))
    raise LabError(f"{vmlinuz} is compressed with none of xz, LZ4 and zstd")
