#!/usr/bin/env python3
"""from_triton.py ir|asm KERNELS.py OUT_DIR [REGEX]: compile Triton kernels ahead of time (no GPU).

ir:  <kernel>.<gfx>.ll without debug info, for LLVM 22. Use Triton 3.6 (3.9 for gfx1250).
asm: <kernel>.<gfx>.s, Triton's own assembly. REGEX selects among the names <kernel>.<gfx>.
"""
import importlib
import re
import struct
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

sys.dont_write_bytecode = True


def expand(types: str) -> Iterator[str]:
    """'*fp16*2 i32' -> ['*fp16', '*fp16', 'i32']"""
    for word in types.split():
        kind, _, count = word[1:].partition("*")
        yield from [word[0] + kind] * int(count or 1)


def compile_case(kernel: Any, written: str, constants: dict[str, int], options: dict[str, int], gfx: str) -> Any:
    options = dict(options)
    small = options.pop("small", True)
    types = list(expand(written))
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    # What the JIT assumes when it is called with aligned tensors and sizes divisible by 16.
    attrs = {(i,): [["tt.divisibility", 16]] + ([["tt.pointer_range", 32]] if small and t[0] == "*" else [])
             for i, t in enumerate(types) if t != "fp32"}
    target = GPUTarget("hip", gfx, 64 if gfx.startswith("gfx9") else 32)
    return triton.compile(ASTSource(kernel, signature, constants, attrs), target=target, options=options)


def for_llvm22(ir: str, gfx: str) -> str:
    # Triton 3.9's LLVM has per-processor triples, f0x literals and other gfx1250 intrinsic signatures.
    ir = re.sub(r'target triple = ".*"', 'target triple = "amdgcn-amd-amdhsa"', ir)
    ir = re.sub(r'"uniform-work-group-size"(?!=)', '"uniform-work-group-size"="true"', ir)
    ir = re.sub(r"(?m)^declare .*@llvm.amdgcn.(wmma.f32.16x16x32|tensor)\..*\n", "", ir)
    ir = re.sub(r"(wmma.f32.16x16x32.[\w.]+\()(<16 x \w+> [^,]+), ", r"\1i1 false, \2, i1 false, ", ir)
    ir = re.sub(r"(amdgcn.tensor\..*), <8 x i32> zeroinitializer(, i32 \d+\))", r"\1\2", ir)
    ir = re.sub(r"\bf0x([0-9A-F]{8})\b",
                lambda m: "0x" + struct.pack(">d", *struct.unpack(">f", bytes.fromhex(m[1]))).hex().upper(), ir)
    ir = re.sub(r"(?<![\w.%@])([+-])inf\b", lambda m: "0xFFF0000000000000" if m[1] == "-" else "0x7FF0000000000000", ir)
    ir = re.sub(r"target datalayout = .*\n", "", ir)
    out = subprocess.check_output(["opt-22", "-S", "-strip-debug", f"-mcpu={gfx}"], input=ir, text=True)
    return re.sub(r"; ModuleID = .*\n", "", out)


def main(mode: str, kernels: str, out_dir: str, only: str = "") -> bool:
    source = Path(kernels).resolve()
    sys.path.insert(0, str(source.parent))
    module = importlib.import_module(source.stem)
    failed = False
    for name, kernel, types, constants, options, targets in module.CASES:
        for gfx in targets.split():
            if not re.search(only, f"{name}.{gfx}"):
                continue
            try:
                asm = compile_case(kernel, types, constants, options, gfx).asm
                if mode == "ir":
                    Path(out_dir, f"{name}.{gfx}.ll").write_text(for_llvm22(asm["llir"], gfx))
                else:
                    text = asm["amdgcn"].replace(str(source.parent), ".")
                    text = text.replace(str(Path(triton.__file__).parent), "triton")
                    Path(out_dir, f"{name}.{gfx}.s").write_text(text)
            except (triton.TritonError, RuntimeError, subprocess.CalledProcessError) as why:
                failed = True
                print(f"FAILED {name}.{gfx}: {str(why)[-300:]}", flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
