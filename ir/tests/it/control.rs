//! Jumps through registers, and the directives and edits that decide which code follows which.

use crate::{complaint, has, outline, read, reader, run};
use waitless_ir::{Entry, Exit, Module};

const KERNEL: &str = ".amdgpu_hsa_kernel k\nk:\n";

/// A kernel whose lines are parted by ` / `.
fn kernel(body: &str) -> String {
    format!("{KERNEL}{}\n", body.replace(" / ", "\n"))
}

/// The address of a label in s[4:5], measured from another that this defines.
fn address(target: &str, post: &str) -> String {
    format!("s_getpc_b64 s[4:5] / {post}: / s_add_u32 s4, s4, {target}-{post} / s_addc_u32 s5, s5, 0")
}

fn object(text: &str) -> Module {
    let text = text.replace(KERNEL, ".type k,@function\nk:\n");
    let bytes = run("llvm-mc", "-triple=amdgcn-amd-amdhsa -mcpu=gfx900 -filetype=obj", text).unwrap();
    reader("").load(&reader("").open("input", &bytes).unwrap()[0]).unwrap()
}

#[test]
fn a_far_branch_is_followed_to_exactly_its_target() {
    if !has("llvm-mc") {
        return;
    }
    let jump = |sum: &str| {
        let address = format!(".Lget: / s_getpc_b64 s[4:5] / .Lpost: / s_add_u32 s4, s4, {sum}");
        kernel(&format!("{address} / s_setpc_b64 s[4:5] / s_nop 1 / .Lto: / s_nop 2 / s_endpgm"))
    };
    for exact in [".Lto-.Lpost", "(.Lto-.Lpost)&4294967295", ".Lto-(.Lget+4)", ".Lto-."] {
        let function = &read("gfx900", jump(exact)).unwrap().functions[0];
        assert_eq!((&function.unsupported[..], function.insts.len()), (&[][..], 5), "{exact}");
    }
    for behind in [".Lto+4-.Lpost", ".Lto-.Lget"] {
        let function = &read("gfx900", jump(behind)).unwrap().functions[0];
        assert_eq!((&function.unsupported[..], function.insts.len()), (&[][..], 4), "{behind}");
    }
    // The assembler measures a bare label from the literal, which stands one word behind the counter.
    assert_eq!(read("gfx900", jump(".Lto")).unwrap().functions[0].insts.len(), 6);
    for other in [".Lto+2-.Lpost", "(.Lto-.Lpost)*2", ".Lto@rel32@lo+8"] {
        assert!(complaint("gfx900", &jump(other)).contains("indirect jump"), "{other}");
    }
}

#[test]
fn a_jump_that_two_paths_aim_is_followed_to_both() {
    if !has("llvm-mc") {
        return;
    }
    let (first, second) = (address(".La", ".Lp"), address(".Lb", ".Lq"));
    let rest = ".Lj: / s_setpc_b64 s[4:5] / .Lb: / s_waitcnt 0 / .La: / v_mov_b32 v0, v1 / s_endpgm";
    let text = kernel(&format!("{first} / s_cbranch_scc1 .Lj / {second} / {rest}"));
    let function = &read("gfx900", &text).unwrap().functions[0];
    let is_jump = |block: &&waitless_ir::Block| function.insts[block.insts.end - 1].opcode.name.contains("SETPC");
    let targets = function.blocks.iter().filter(is_jump).flat_map(|it| &it.successors);
    let lines =
        std::collections::BTreeSet::from_iter(targets.map(|&it| function.insts[function.blocks[it].insts.start].line));
    assert_eq!((&function.unsupported[..], Vec::from_iter(lines)), (&[][..], vec![15, 17]));
}

#[test]
fn a_subroutine_without_a_symbol_is_a_part_of_its_caller() {
    if !has("llvm-mc") {
        return;
    }
    let call = format!("{} / s_swappc_b64 s[30:31], s[4:5] / s_endpgm", address(".Lsub", ".Lp"));
    let text = kernel(&format!("{call} / .Lsub: / v_mov_b32 v0, v1 / s_setpc_b64 s[30:31]"));
    let objects = (has("llvm-mc") && has("llvm-objdump")).then(|| object(&text));
    for module in objects.into_iter().chain([read("gfx900", &text).unwrap()]) {
        let [caller] = &module.functions[..] else { panic!("{:?}", module.functions) };
        assert_eq!((caller.insts.len(), &caller.unsupported[..]), (7, &[][..]));
        assert!(caller.blocks.iter().all(|it| it.exit != Exit::Return));
    }
}

#[test]
fn a_label_may_be_named_like_a_modifier() {
    for name in ["done", "high", "lds", "clamp", "format"] {
        let function = &read("gfx900", kernel(&format!("s_cbranch_scc1 {name} / s_nop 0 / {name}: / s_endpgm")));
        assert_eq!(function.as_ref().unwrap().functions[0].blocks[0].taken, Some(2), "{name}");
    }
}

#[test]
fn a_line_that_is_put_into_a_listing_is_not_jumped_over() {
    let listing = |target: &str| {
        let branch = format!("s_cbranch_scc1 {target} // 000000001000: BF850001 / s_nop 0 // 000000001004: BF800000");
        kernel(&format!("{branch} / to: / v_mov_b32 v0, v1 / s_endpgm // 000000001008: BF810000"))
    };
    let function = &read("gfx900", listing("to")).unwrap().functions[0];
    assert_eq!(function.blocks[function.blocks[0].taken.unwrap()].insts, 2..4);
    assert!(complaint("gfx900", &listing("1")).contains("has no address"));
}

#[test]
fn no_directive_parts_or_hides_code_in_silence() {
    let around = |lines: &str| kernel(&format!("s_nop 0 / {lines} / v_mov_b32 v0, v1 / s_endpgm"));
    for lines in [".rodata / table: .long 1 / .text / .size table, 4", ".section .rodata / .pushsection \".text\""] {
        assert_eq!(read("gfx900", around(lines)).unwrap().functions[0].insts.len(), 3, "{lines}");
    }
    for (lines, cause) in [
        (".size k, .-k", "past the stated end"),
        (".Lfunc_end0:", "past the stated end"),
        (".text 1 / s_endpgm / .text", "subsections"),
        (".subsection 2", "subsections"),
        (".dcb.l 1, 0x02080301", "reaches the data"),
        (".reloc .+4, R_AMDGPU_ABS32_LO, symbol", "the linker"),
    ] {
        assert!(complaint("gfx900", &around(lines)).contains(cause), "{lines}");
    }
}

#[test]
fn the_address_of_an_image_may_be_longer_than_a_disassembler_says() {
    let text = kernel("image_load v[8:11], v[4:5], s[8:15] dmask:0xf unorm / s_endpgm");
    let written = &read("gfx900", &text).unwrap().functions[0];
    assert!(outline(written)[0].ends_with("<- v[4:5] s[8:15]"));
    assert!(written.assumptions.iter().any(|it| it.contains("address registers")));
    if has("llvm-mc") && has("llvm-objdump") {
        assert!(outline(&object(&text).functions[0])[0].ends_with("<- v4 s[8:15] v[5:7]"));
    }
}

#[test]
fn a_branch_to_the_end_of_its_function_does_not_run_into_the_next() {
    let next = ".p2align 6 / .type next,@function / next: / v_mov_b32 v0, v1 / s_setpc_b64 s[30:31]";
    for next in [next, ""] {
        let text = kernel(&format!("s_cbranch_scc1 .Lnever / s_endpgm / .Lnever: / .size k, .-k / {next}"));
        let objects = (has("llvm-mc") && has("llvm-objdump")).then(|| object(&text));
        for module in objects.into_iter().chain([read("gfx900", &text).unwrap()]) {
            assert_eq!((module.functions[0].insts.len(), &module.functions[0].unsupported[..]), (2, &[][..]));
        }
    }
    let shared = read("gfx900", kernel(&format!("s_branch next / .size k, .-k / {next}"))).unwrap();
    assert_eq!(shared.functions[0].insts.len(), 3);
}

#[test]
fn a_callee_that_never_returns_is_no_kernel() {
    let call = "s_getpc_b64 s[4:5] / s_add_u32 s4, s4, die@rel32@lo+4 / s_swappc_b64 s[30:31], s[4:5] / s_endpgm";
    let module = read("gfx900", kernel(&format!("{call} / .type die,@function / die: / s_endpgm"))).unwrap();
    assert_eq!(module.functions[1].entry, Entry::Callable);
}

#[test]
fn code_that_only_a_call_could_reach_is_not_said_never_to_run() {
    let text = kernel("s_swappc_b64 s[30:31], s[4:5] / s_endpgm / .Lsub: / v_mov_b32 v0, v1 / s_setpc_b64 s[30:31]");
    assert!(complaint("gfx900", &text).contains("calls might"));
    let table = "f:\ns_getpc_b64 s[4:5]\ns_add_u32 s4, s4, t@rel32@lo+4\ns_load_dwordx2 s[4:5], s[4:5], s6\ns_setpc_b64 s[4:5]\n";
    assert!(complaint("gfx900", table).contains("indirect jump"));
}

#[test]
fn an_object_that_is_not_linked_has_its_branches_where_they_will_lead_or_nowhere() {
    if !has("llvm-mc") || !has("llvm-objdump") {
        return;
    }
    let exported = object(&kernel("s_cbranch_scc1 tail / s_nop 0 / .globl tail / tail: / s_endpgm"));
    assert_eq!((exported.functions[0].blocks[0].taken, &exported.functions[0].unsupported[..]), (Some(2), &[][..]));
    let elsewhere = object(&kernel("s_cbranch_scc1 tail / s_endpgm / .section .text.cold / tail: / s_endpgm"));
    assert!(elsewhere.functions[0].unsupported[0].reason.contains("the linker"));
    assert_eq!(object(&kernel(".Lloop: / s_cbranch_scc1 .Lloop / s_endpgm")).functions[0].unsupported, []);
    let twin = |name: &str| {
        let section = format!(".section .text,\"axG\",@progbits,{name},comdat\n.type {name},@function\n");
        format!("{section}{name}:\ns_cbranch_scc1 1f\ns_nop 0\n1: s_endpgm\n")
    };
    let sizes: Vec<_> = object(&(twin("a") + &twin("b"))).functions.iter().map(|it| it.insts.len()).collect();
    assert_eq!(sizes, [3, 3]);
}

#[test]
fn a_branch_to_code_behind_the_end_of_its_function_is_not_dropped() {
    let far = format!("{} / s_setpc_b64 s[4:5]", address("cold", ".Lp"));
    for (branch, behind) in [
        ("s_cbranch_scc1 next / s_endpgm", ".type next,@function / next:"),
        ("s_branch .Ltail", ".type next,@function / next: / .Ltail:"),
        ("s_branch .Lcold", ".Lcold: / s_nop 0"),
        (&far, "cold:"),
        ("s_nop 1", "s_nop 0"),
    ] {
        let text = kernel(&format!("{branch} / .size k, .-k / {behind} / v_mov_b32 v0, v1 / s_endpgm"));
        let objects = (has("llvm-mc") && has("llvm-objdump")).then(|| object(&text));
        for module in objects.into_iter().chain([read("gfx900", &text).unwrap()]) {
            let own = &module.functions[0];
            assert!(!own.unsupported.is_empty() || outline(own).iter().any(|it| it.starts_with("V_MOV")), "{text}");
        }
    }
}

#[test]
fn code_that_is_only_loaded_or_jumped_to_is_no_callee() {
    let call = "s_swappc_b64 s[30:31], s[8:9]";
    for user in ["s_load_dword s0, s[4:5], 0", "s_cbranch_scc1 .Lout / s_setpc_b64 s[4:5]"] {
        let rest = ".Lto: / v_mov_b32 v0, v1 / .Lout: / s_endpgm";
        let module = read("gfx900", kernel(&format!("{call} / {} / {user} / {rest}", address(".Lto", ".Lp")))).unwrap();
        assert_eq!((module.functions.len(), &module.functions[0].unsupported[..]), (1, &[][..]), "{user}");
    }
}

const CALL: &str = "s_getpc_b64 s[4:5] / s_add_u32 s4, s4, die@rel32@lo+4 / s_swappc_b64 s[30:31], s[4:5]";

#[test]
fn a_callee_is_one_in_any_section_and_however_its_address_is_made() {
    for call in [
        CALL,
        "s_mov_b32 s4, die@abs32@lo / s_swappc_b64 s[30:31], s[4:5]",
        "s_add_i32 s6, die, 4 / s_swappc_b64 s[30:31], s[4:5]",
    ] {
        let text = kernel(&format!("{call} / s_endpgm / .section .text.unlikely. / die: / s_endpgm"));
        assert_eq!(read("gfx900", text).unwrap().functions[1].entry, Entry::Callable, "{call}");
    }
}

#[test]
fn only_a_call_that_surely_never_returns_ends_its_block() {
    let exit = |callee: &str| {
        let text = kernel(&format!("s_cbranch_scc1 .Lon / {CALL} / .Lon: / s_endpgm / .section .text.cold / {callee}"));
        read("gfx900", text).unwrap().functions[0].blocks[1].exit
    };
    assert_eq!(exit("die: / s_trap 2"), Exit::End);
    for callee in ["die: / s_setpc_b64 s[30:31]", ".weak die / die: / s_trap 2", "die: / s_nop 0", "other: / s_trap 2"]
    {
        assert_eq!(exit(callee), Exit::None, "{callee}");
    }
}

#[test]
fn code_whose_address_is_taken_is_not_said_never_to_run() {
    for jump in ["s_swappc_b64 s[30:31], s[4:5] / s_endpgm", "s_setpc_b64 s[8:9]"] {
        let text = format!("f: / s_mov_b32 s4, .Lsub / {jump} / .Lsub: / v_mov_b32 v0, v1 / s_endpgm");
        assert!(complaint("gfx900", &text.replace(" / ", "\n")).contains("calls might"), "{jump}");
    }
}

#[test]
fn a_directive_that_may_put_bytes_into_code_is_never_skipped() {
    for directive in [".value 1", ".uleb128 5", ".base64 \"AAAA\"", ".p2alignl 4, 0x7e000301", ".lnog 1"] {
        for before in ["", "k:\n", "k:\ns_nop 0\n"] {
            let text = format!("{before}{directive}\nv_mov_b32 v0, v1\ns_endpgm\n");
            assert!(complaint("gfx900", &text).contains("reaches the data"), "{text}");
        }
    }
    for directive in [".p2align 4", ".p2align 6,,8", ".p2alignl 4, 0xbf800000", ".cfi_startproc", ".file 1 \"a.c\""] {
        assert_eq!(complaint("gfx900", &kernel(&format!("s_nop 0 / {directive} / s_endpgm"))), "", "{directive}");
    }
    assert_eq!(complaint("gfx900", "table:\n.long 1\nk:\nv_mov_b32 v0, v1\ns_endpgm\n"), "");
}

#[test]
fn an_end_without_an_instruction_is_open_and_says_so() {
    let end = |text: &str| {
        let function = read("gfx900", text).unwrap().functions.remove(0);
        (function.blocks[0].exit, function.assumptions.iter().any(|it| it.contains("runs off the end")))
    };
    assert_eq!(end("ps:\nv_mov_b32 v0, v1\n"), (Exit::Open, true));
    assert_eq!(end(&kernel("v_mov_b32 v0, v1")), (Exit::Open, true));
    assert_eq!(end("ps:\nv_mov_b32 v0, v1\ns_trap 2\n"), (Exit::End, false));
}
