//! Wave sizes, relocations and data of code objects.

use crate::containers::load;
use crate::{has, reader, run};
use waitless_ir::{Exit, Function, Module, Part, Reader, TargetHint};

fn assemble(target: &str, text: &str) -> Vec<u8> {
    run("llvm-mc", &format!("-triple=amdgcn-amd-amdhsa -filetype=obj -mcpu={target}"), text).unwrap()
}

fn link(object: &[u8]) -> Vec<u8> {
    run("ld.lld", "-shared -o -", object).unwrap()
}

fn has_tools() -> bool {
    ["llvm-mc", "llvm-objdump", "ld.lld"].into_iter().all(has)
}

fn function(name: &str, body: &str) -> String {
    format!(".p2align 8\n.type {name},@function\n{name}:\n{body}\n.size {name}, .-{name}\n")
}

fn kernel(name: &str, lanes: u32, body: &str) -> String {
    format!(
        ".protected {name}\n.globl {name}\n{}.pushsection .rodata\n.p2align 6\n.amdhsa_kernel {name}\n\
         .amdhsa_next_free_vgpr 8\n.amdhsa_next_free_sgpr 32\n.amdhsa_wavefront_size32 {}\n.end_amdhsa_kernel\n\
         .popsection\n",
        function(name, &format!("{body}\ns_endpgm")),
        u8::from(lanes == 32)
    )
}

/// An object of parts, each of which is assembled for its own wave size.
fn mixed(parts: &[(u32, String)]) -> Vec<u8> {
    let (folder, mut arguments) = (tempfile::tempdir().unwrap(), "-r -o -".to_owned());
    for (number, (lanes, text)) in parts.iter().enumerate() {
        let path = folder.path().join(number.to_string());
        std::fs::write(&path, assemble(&format!("gfx1100 -mattr=+wavefrontsize{lanes}"), text)).unwrap();
        arguments += &format!(" {}", path.display());
    }
    run("ld.lld", &arguments, assemble("gfx1100", "")).unwrap()
}

fn module(bytes: &[u8]) -> Module {
    load("", bytes).unwrap().remove(0)
}

fn named<'m>(module: &'m Module, name: &str) -> &'m Function {
    module.functions.iter().find(|it| it.name == name).unwrap()
}

fn text(module: &Module, name: &str) -> String {
    named(module, name).insts.iter().map(|it| module.source.line(it.line) + "\n").collect()
}

fn address_of(name: &str) -> String {
    format!("s_getpc_b64 s[0:1]\ns_add_u32 s0, s0, {name}@rel32@lo+4\ns_addc_u32 s1, s1, {name}@rel32@hi+12\n")
}

fn call(name: &str) -> String {
    address_of(name) + "s_swappc_b64 s[30:31], s[0:1]"
}

const RETURN: &str = "s_setpc_b64 s[30:31]";

fn select(lanes: u32) -> String {
    format!("v_cndmask_b32 v0, v1, v2, {}\n", if lanes == 32 { "s4" } else { "s[4:5]" })
}

/// Asserts that a function has a wave size, and has been decoded with it.
fn assert_lanes(module: &Module, name: &str, lanes: u32) {
    let function = named(module, name);
    assert_eq!((function.target.wave_size(), &function.unsupported[..]), (lanes, &[][..]), "{name}");
    assert!(text(module, name).contains(select(lanes).trim().rsplit(' ').next().unwrap()), "{}", text(module, name));
}

#[test]
fn each_kernel_and_what_it_calls_is_decoded_with_its_own_wave_size() {
    if !has_tools() {
        return;
    }
    // With a label among its symbols, an object goes to llvm-objdump.
    for (label, own_section) in [("", false), ("label:", false), ("", true)] {
        let part = |lanes: u32| {
            let section = if own_section { format!(".section .text.{lanes},\"ax\"\n") } else { String::new() };
            let callee = function(&format!("f{lanes}"), &(select(lanes) + RETURN));
            let body = select(lanes) + &label.replace(':', &format!("{lanes}:")) + &call(&format!("f{lanes}"));
            (lanes, callee + &section + &kernel(&format!("k{lanes}"), lanes, &body))
        };
        let object = mixed(&[part(64), part(32)]);
        for module in [module(&link(&object)), module(&object)] {
            for (name, lanes) in [("k32", 32), ("k64", 64), ("f32", 32), ("f64", 64)] {
                assert_lanes(&module, name, lanes);
            }
        }
    }
}

#[test]
fn a_function_without_a_descriptor_says_what_its_wave_size_rests_on() {
    if !has_tools() {
        return;
    }
    let load_upper_half = "s_load_b32 s5, s[0:1], 0\n";
    for (lanes, more, beside, why) in [
        (64, load_upper_half, Some(64), "as in the kernels beside it"),
        (64, "s_and_saveexec_b64 s[6:7], vcc\n", None, "as its instructions show"),
        (64, "s_mov_b64 exec, -1\n", Some(32), "as its instructions show"),
        (32, "v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v3, v2\n", Some(64), "as its instructions show"),
        (32, "s_or_b32 exec_lo, exec_lo, s5\n", None, "as its lane masks have"),
        (32, "v_cmp_eq_u32 s5, v0, v1\n", None, "as its lane masks have"),
        (32, "", None, "the processor's default"),
    ] {
        let mut parts = vec![(lanes, function("f", &format!("{more}{}{RETURN}", select(lanes))))];
        parts.extend(beside.map(|lanes| (lanes, kernel("k", lanes, ""))));
        let module = module(&mixed(&parts));
        assert_lanes(&module, "f", lanes);
        assert!(named(&module, "f").assumptions.contains(&format!("a wave has {lanes} lanes, {why}")), "{more}");
    }
    let open = mixed(&[(64, function("f", &format!("{load_upper_half}{}{RETURN}", select(64))))]);
    assert!(module(&open).functions[0].unsupported[0].reason.contains("32 or 64 lanes"));
    let told = Reader { hint: TargetHint::new(None, Some("+wavefrontsize64")).unwrap(), ..reader("") };
    assert_lanes(&told.load(&told.open("input", &open).unwrap()[0]).unwrap(), "f", 64);
}

#[test]
fn the_metadata_of_a_shader_states_its_wave_size() {
    if !has_tools() {
        return;
    }
    let body = format!("s_load_b32 s5, s[0:1], 0\n{}s_endpgm", select(64));
    let stages = "amdpal.pipelines:\n  - .hardware_stages:\n      .cs:\n        .entry_point_symbol: f\n        .wavefront_size: 64";
    let metadata =
        format!("{}.amdgpu_pal_metadata\n---\n{stages}\n...\n.end_amdgpu_pal_metadata\n", function("f", &body));
    let arguments = "-triple=amdgcn-amd-amdpal -filetype=obj -mcpu=gfx1100 -mattr=+wavefrontsize64";
    assert_lanes(&module(&run("llvm-mc", arguments, metadata).unwrap()), "f", 64);
}

#[test]
fn the_halves_of_registers_are_decoded_wherever_the_processor_has_them() {
    for mcpu in ["gfx1100", "gfx1200", "gfx1250"].into_iter().filter(|_| has_tools()) {
        let code = function("f", "v_add_f16 v5.l, v1.h, v4.l\ns_endpgm");
        let module = module(&assemble(&format!("{mcpu} -mattr=+real-true16"), &code));
        assert!(module.functions[0].unsupported.is_empty() && text(&module, "f").contains("v1.h"), "{mcpu}");
    }
}

#[test]
fn a_relocated_operand_is_its_symbol_and_no_constant() {
    if !has_tools() {
        return;
    }
    let far = format!(".section .text.far,\"ax\"\n{}{}", function("tiny", RETURN), function("far", RETURN))
        .replace(".p2align 8", "");
    let body = ["outside", "tiny", "far", "weak"].map(call).join("\n") + "\nv_mov_b32 v0, lds@abs32@lo\ns_endpgm";
    let source = format!(".weak weak\n{}{}{far}", function("weak", "s_endpgm"), function("f", &body));
    for label in ["", "label: s_endpgm"] {
        let module = module(&assemble("gfx900", &(source.clone() + label)));
        let (listed, f) = (text(&module, "f"), named(&module, "f"));
        for operand in ["outside@rel32@lo+4", "tiny@rel32@lo+4", "tiny@rel32@hi+12", "far@rel32@lo+4", "lds@abs32@lo"] {
            assert!(listed.contains(operand), "{operand} in {listed}");
        }
        // The linker may put a function that returns in the place of the weak one.
        assert!(f.unsupported.is_empty() && !f.assumptions.iter().any(|it| it.contains("do not return")), "{f:?}");
    }
}

#[test]
fn a_relocated_jump_leads_where_the_linker_will_aim_it_or_is_not_followed() {
    if !has_tools() {
        return;
    }
    let jump = |target: &str| address_of(target) + "s_setpc_b64 s[0:1]";
    let other = format!(".section .text.other,\"ax\"\n{}", function("other", "s_nop 0\n.Linner: s_nop 0\ns_endpgm"));
    let read = |body: &str| {
        let source = function("f", &format!("{body}\ns_nop 1\n.globl inner\ninner: {RETURN}")) + &other;
        named(&module(&assemble("gfx900", &source)), "f").clone()
    };
    let f = read("s_branch inner");
    assert_eq!((&f.unsupported[..], f.blocks[0].taken, f.blocks[1].exit), (&[][..], Some(1), Exit::Return));
    for exported in ["inner", "other"] {
        assert_eq!(read(&jump(exported)).blocks[0].exit, Exit::TailCall, "{exported}");
    }
    for body in [&jump(".Linner"), "s_cbranch_scc0 .Linner", "s_branch other", ".long outside"] {
        assert!(!read(body).unsupported.is_empty(), "{body}");
    }
}

#[test]
fn no_piece_parts_a_function_from_one_that_it_calls() {
    for mcpu in ["gfx803", "gfx942", "gfx1030", "gfx1100", "gfx1201"].into_iter().filter(|_| has_tools()) {
        let short = if mcpu == "gfx803" { call("g") } else { "s_call_b64 s[30:31], g".to_owned() };
        let bodies =
            [("a", ""), ("b", ""), ("c", ""), ("d", &call("b")), ("e", ""), ("f", &short), ("g", ""), ("h", "")];
        let object = assemble(mcpu, &bodies.map(|(name, body)| function(name, &format!("{body}\n{RETURN}"))).concat());
        for bytes in [link(&object), object] {
            let names =
                |piece: &Part| reader("").load(piece).unwrap().functions.into_iter().map(|it| it.name).collect();
            let part = reader("").open("input", &bytes).unwrap().remove(0);
            let pieces: Vec<String> = reader("")
                .in_pieces(&part, 1, &Default::default(), |pieces| pieces.iter().map(names).collect())
                .unwrap();
            assert_eq!(pieces, ["a", "bcd", "e", "fg", "h"], "{mcpu}");
        }
    }
}

#[test]
fn the_data_of_a_code_object_changes_with_all_but_its_instructions() {
    if !has_tools() {
        return;
    }
    let table = ".data\n.globl table\n.protected table\n.type table,@object\ntable: .long 7, 8\n.quad g\n.size table, 16\n\
        .bss\n.zero 32\n";
    let functions = function("f", &format!("s_nop 0\n{RETURN}")) + &function("g", RETURN);
    let source = functions + &kernel("k", 32, &(address_of("table") + &call("g"))) + table;
    let data = |text: &str| {
        let object = assemble("gfx1100", text);
        let named = |datum: &waitless_ir::Datum| (datum.name.clone(), datum.content.clone());
        [link(&object), object].map(|bytes| load("", &bytes).unwrap()[0].data.iter().map(named).collect::<Vec<_>>())
    };
    let before = data(&source);
    let longer = data(&source.replace("s_nop 0", &"s_nop 0\n".repeat(2000)));
    // The code of a call holds a distance, whose meaning depends on the layout.
    for (before, longer) in before.iter().zip(&longer) {
        let changed = before.iter().zip(longer).filter(|(before, after)| before != after);
        assert_eq!(changed.map(|(before, _)| &before.0).collect::<Vec<_>>(), ["the layout of the code"]);
    }
    for (old, new, name) in [
        (".long 7, 8", ".long 7, 9", "section .data"),
        (".zero 32", ".zero 64", "the shape of section .bss"),
        (".quad g", ".quad f", "the relocations of .data"),
        ("next_free_vgpr 8", "next_free_vgpr 80", "the descriptor of k"),
        (".size table, 16", ".size table, 8", "symbol table"),
    ] {
        for (before, after) in before.iter().zip(data(&source.replace(old, new))) {
            let changed = before.iter().zip(&after).filter(|(before, after)| before != after);
            assert_eq!(changed.map(|(before, _)| &before.0).collect::<Vec<_>>(), [name]);
        }
    }
    assert_ne!(before[1], data(&source.replace("g@rel32", "f@rel32"))[1]);
}

#[test]
fn a_code_object_that_would_be_read_only_in_part_is_refused() {
    if !has_tools() {
        return;
    }
    let whole = link(&assemble("gfx900", &function("f", RETURN)));
    let (mut stripped, mut narrow) = (whole.clone(), whole.clone());
    stripped[0x28..0x30].fill(0);
    narrow[4] = 1;
    let misplaced = assemble("gfx900", &format!("s_endpgm\n.section .mine,\"a\"\n{}", function("f", RETURN)));
    for (bytes, cause) in [(stripped, "section headers"), (narrow, "not 64-bit"), (misplaced, "not executable")] {
        assert!(load("", &bytes).unwrap_err().cause().contains(cause), "{cause}");
    }
    assert!(load("gfx1100", &whole).unwrap_err().cause().contains("other encodings"));
    assert_eq!(load("gfx906", &whole).unwrap()[0].functions[0].target.to_string(), "gfx906");
}

#[test]
fn a_vgpr_of_another_bank_is_read_with_its_full_number() {
    if !has_tools() {
        return;
    }
    let module = module(&assemble("gfx1250", &function("f", "s_set_vgpr_msb 0x40\nv_mov_b64 v[4:5], 0\ns_endpgm")));
    let f = named(&module, "f");
    assert_eq!((f.insts[1].writes().next().unwrap().to_string(), &f.unsupported[..]), ("v[260:261]".into(), &[][..]));
}
