#!/usr/bin/env python3
"""unbundle.py LIBRARY NAME OUT_DIR [STRIDE [MAX_BYTES]]: extract a HIP library's AMDGPU code objects.

Writes <NAME>_<bundle>[_<features>].<gfx>.co for every STRIDE-th uncompressed offload bundle,
skipping objects with no kernel and bundles whose largest object exceeds MAX_BYTES.
"""
import mmap
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"


def bundles(data: mmap.mmap) -> Iterator[list[tuple[str, int, int]]]:
    start = data.find(MAGIC)
    while start >= 0:
        at, entries = start + len(MAGIC) + 8, []
        for _ in range(struct.unpack_from("<Q", data, at - 8)[0]):
            offset, size, length = struct.unpack_from("<3Q", data, at)
            target = data[at + 24:at + 24 + length].decode()
            at += 24 + length
            if "gfx" in target:
                entries.append((target[target.index("gfx"):], start + offset, size))
        yield entries
        start = data.find(MAGIC, max([at] + [offset + size for _, offset, size in entries]))


def main(library: str, name: str, out_dir: str, stride: str = "1", max_bytes: str = str(sys.maxsize)) -> None:
    with open(library, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        for number, entries in enumerate(bundles(data)):
            if number % int(stride) or any(size > int(max_bytes) for _, _, size in entries):
                continue
            for target, offset, size in entries:
                gfx, *features = target.split(":")
                suffix = "".join("_" + ("" if f[-1] == "+" else "no") + f[:-1] for f in features)
                if data.find(b".kd\0", offset, offset + size) >= 0:
                    Path(out_dir, f"{name}_{number:03}{suffix}.{gfx}.co").write_bytes(data[offset:offset + size])


if __name__ == "__main__":
    main(*sys.argv[1:])
