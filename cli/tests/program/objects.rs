//! Code objects that are disassembled, repaired and optimised.

use crate::support::{Folder, has, kernel};

/// A kernel with a call, constant data, a variable and a load whose wait is missing.
const SOURCE: &str = r#"
constant float weights[4] = {1, 2, 3, 5};
global int calls;
__attribute__((noinline)) float weigh(float value, int at) { calls++; return value * weights[at & 3]; }
kernel void scale(global float *rows) {
    int at = __builtin_amdgcn_workitem_id_x();
    float value;
    __asm__ volatile(LOAD " %0, %1, off" : "=v"(value) : "v"(rows + at));
    rows[at] = weigh(value + 1, at);
}
"#;

fn has_tools() -> bool {
    has("clang-22") && has("ld.lld-22") && has("llvm-mc-22")
}

/// A folder with `in.o`, and the same linked as `in.co`.
fn compiled(processor: &str, flags: &str) -> Folder {
    let load = if processor.len() > "gfx942".len() { "global_load_b32" } else { "global_load_dword" };
    let folder = Folder::with(&[("in.cl", &SOURCE.replace("LOAD", &format!("{load:?}")))]);
    let target = format!("-target amdgcn-amd-amdhsa -mcpu={processor} -nogpulib -cl-std=CL2.0");
    folder.tool(&format!("clang-22 {target} -O2 {flags} -c in.cl -o in.o"));
    folder.tool("ld.lld-22 -shared in.o -o in.co");
    folder
}

/// The instructions of an object, without the distances that depend on where the linker puts sections.
fn mnemonics(folder: &Folder, object: &str) -> Vec<String> {
    let listing = folder.tool(&format!("llvm-objdump-22 -d {object}"));
    let code = listing.lines().filter(|line| line.starts_with('\t')).filter_map(|line| line.split_whitespace().next());
    code.filter(|&it| it != "s_nop" && it != "s_code_end" && it != "...").map(str::to_owned).collect()
}

fn metadata(folder: &Folder, object: &str) -> String {
    let notes = folder.tool(&format!("llvm-readelf-22 --notes {object}"));
    notes.split_once("amdhsa.kernels").unwrap().1.to_owned()
}

#[test]
fn a_disassembly_assembles_back_to_the_same_code_and_metadata() {
    if !has_tools() {
        return;
    }
    for (processor, flags) in [
        ("gfx900", ""),
        ("gfx942", "-mllvm -amdgpu-kernarg-preload-count=2"),
        ("gfx1100", "-mwavefrontsize64"),
        ("gfx1201", "-gline-tables-only"),
    ] {
        let folder = compiled(processor, flags);
        for object in ["in.co", "in.o"] {
            folder.expect(0, &format!("disassemble {object} -o back.s"));
            let wave = if flags.contains("size64") { "-mattr=+wavefrontsize64" } else { "" };
            let assemble = format!("llvm-mc-22 -triple amdgcn-amd-amdhsa -mcpu={processor} {wave} -filetype=obj");
            folder.tool(&format!("{assemble} back.s -o back.o"));
            folder.tool("ld.lld-22 -shared back.o -o back.co");
            assert_eq!(mnemonics(&folder, "back.co"), mnemonics(&folder, "in.co"), "{processor}");
            assert_eq!(metadata(&folder, "back.co"), metadata(&folder, "in.co"), "{processor}");
            let text = folder.read("back.s");
            assert!(text.contains(".amdhsa_kernel scale") && text.contains("weights@"), "{text}");
        }
    }
}

#[test]
fn a_code_object_is_repaired_and_optimised() {
    if !has_tools() {
        return;
    }
    let folder = compiled("gfx942", "");
    for object in ["in.co", "in.o"] {
        folder.expect(1, &format!("check {object}"));
        folder.expect(0, &format!("fix {object} -o out.co"));
        folder.expect(0, "check out.co");
        assert_eq!(metadata(&folder, "out.co"), metadata(&folder, object));
        let without_waits = |object| mnemonics(&folder, object).into_iter().filter(|it| it != "s_waitcnt");
        assert!(without_waits("out.co").eq(without_waits(object)));
        folder.expect(0, "opt out.co -o faster.co");
        folder.expect(0, "check faster.co");
    }
    folder.expect(0, "fix in.co -o out.s");
    assert!(folder.read("out.s").contains(".amdhsa_kernel scale"));
}

#[test]
fn nothing_is_lost_by_writing_over_the_input() {
    if !has_tools() {
        return;
    }
    let folder = compiled("gfx942", "-g");
    folder.tool("llvm-ar-22 rc lib.a in.co");
    for (file, cause) in [("in.co", "debug information"), ("lib.a", "container")] {
        let before = std::fs::read(folder.path(file)).unwrap();
        folder.expect(2, &format!("fix {file} -o {file}")).says(&[cause]);
        assert!(std::fs::read(folder.path(file)).unwrap() == before);
    }
}

#[test]
fn a_full_listing_a_wheel_and_a_cache_give_the_findings_of_their_code_once() {
    if !has_tools() || !has("python3") {
        return;
    }
    let folder = compiled("gfx942", "");
    let shown =
        |file: &str| folder.expect(1, &format!("check --format short {file}")).out.matches("violation[").count();
    folder.write("listing.txt", &folder.tool("llvm-objdump-22 -t -h -D in.co"));
    folder.tool("cp in.co copy.co");
    folder.tool("python3 -m zipfile -c kernels.whl in.co copy.co");
    folder.write("cache/key/scale.json", "{\"name\": \"scale\"}");
    folder.write("cache/key/scale.ttir", "module {\n  tt.func public @scale() {\n  }\n}\n");
    folder.tool("clang-22 -target amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -cl-std=CL2.0 -O2 -S in.cl -o cache/key/scale.amdgcn");
    folder.tool("cp in.co cache/key/scale.hsaco");
    let expected = shown("in.co");
    assert!(expected > 0);
    assert_eq!(["--mcpu gfx942 listing.txt", "kernels.whl", "cache"].map(shown), [expected; 3]);
}

#[test]
fn a_file_in_another_language_is_named() {
    for (text, advice) in [
        ("define amdgpu_kernel void @sum() {\n  ret void\n}\n", "LLVM IR"),
        ("import triton\n\n@triton.jit\ndef sum(x):\n    pass\n", "Triton's cache"),
        ("__global__ void sum(float *x) {\n  x[0] = 1;\n}\n", "compile it"),
        (".version 8.0\n.target sm_80\n.visible .entry sum() {\n  ret;\n}\n", "PTX"),
        ("\u{1}\u{2}\0\0\0\u{7}\0\0", "binary data"),
    ] {
        Folder::with(&[("in", text)]).expect(2, "check --mcpu gfx942 in").says(&[advice]);
    }
}

/// A folder with hand-written code as `in.s`, `in.o` and `in.co`.
fn assembled(code: &str) -> Folder {
    let folder = Folder::with(&[("in.s", &kernel("gfx90a", code).replace("kernel:\n", ""))]);
    folder.tool("llvm-mc-22 -triple amdgcn-amd-amdhsa -mcpu=gfx90a -filetype=obj in.s -o in.o");
    folder.tool("ld.lld-22 -shared in.o -o in.co");
    folder
}

const FAULT: &str = "global_load_dword v1, v0, s[0:1] | v_mov_b32 v2, v1";

#[test]
fn an_address_from_before_a_table_still_leads_to_it() {
    if !has_tools() {
        return;
    }
    let address = "s_getpc_b64 s[4:5] | s_add_u32 s4, s4, table@rel32@lo-4 | s_addc_u32 s5, s5, table@rel32@hi+4";
    let data = ".data | .p2align 2 | other: | .fill 4, 4, 1 | .bss | .p2align 4 | table: | .zero 64";
    let folder = assembled(&format!(".type k,@function | k: | {address} | {FAULT} | s_endpgm | .p2align 6 | {data}"));
    let gap = |object: &str| {
        let symbols = folder.tool(&format!("llvm-nm-22 {object}"));
        let address =
            |name: &str| symbols.lines().find(|it| it.ends_with(name)).map(|it| u64::from_str_radix(&it[..16], 16));
        address(" table").unwrap().unwrap() - address(" other").unwrap().unwrap()
    };
    folder.expect(0, "fix in.co -o out.co");
    assert_eq!(gap("out.co"), gap("in.co"));
    folder.expect(0, "fix in.o -o out.o");
    assert!(folder.tool("llvm-objdump-22 -r out.o").contains(".bss-0x4"));
}

#[test]
fn a_table_of_distances_to_code_keeps_the_code_in_place() {
    if !has_tools() {
        return;
    }
    let function = |name: &str, code: &str| {
        format!(".type {name},@function | {name}: | s_waitcnt 0 | {code} | s_setpc_b64 s[30:31]")
    };
    let code = [function("first", FAULT), function("second", "s_nop 0")].join(" | ");
    for (entry, object) in [(".quad first - table, second - table", "in.co"), (".long second - first", "in.o")] {
        let folder = assembled(&format!("{code} | .rodata | table: | .rept 12 | {entry} | .endr"));
        folder.expect(2, &format!("fix {object} -o out.co")).says(&["no code may move"]);
    }
}

#[test]
fn a_kernel_is_found_by_each_of_its_names_and_in_a_section_of_any_name() {
    if !has_tools() {
        return;
    }
    let names = ".type gemm_b,@function | .type body,@function | gemm_b: | body:";
    let folder = assembled(&format!(".section .data.kernels,\"ax\",@progbits | {names} | {FAULT} | s_endpgm"));
    folder.write("listing", &folder.tool("llvm-objdump-22 -d in.o"));
    for arguments in
        ["in.s --kernel gemm_b", "in.s --kernel body", "in.o --kernel gemm_b", "in.o --kernel body", "listing"]
    {
        folder.expect(1, &format!("check --mcpu gfx90a {arguments}"));
    }
}
