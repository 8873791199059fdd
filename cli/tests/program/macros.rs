//! Files with macros, included files and the C preprocessor.

use crate::support::{Folder, has};

const TARGET: &str = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx942:xnack-\"\n";
const MACROS: &str = r".set sum, 1
.macro fetch to
    global_load_dword v\to, v0, s[0:1] ; one row
.endm
.macro add_row from, count
    s_waitcnt vmcnt(\count)
    v_add_f32 v[sum], v[sum], v\from ; the running sum
.endm
.macro fetch_and_add
    fetch 2
    v_add_f32 v[sum], v[sum], v2
.endm
";

fn with_macros(code: &str) -> String {
    format!("{TARGET}{MACROS}rows:\n{code}    s_endpgm\n")
}

/// What `fix` writes for a file, which must be safe and assemble.
fn fixed(text: &str) -> String {
    let folder = Folder::with(&[("in.s", text)]);
    folder.expect(1, "check in.s");
    folder.expect(0, "fix in.s -o out.s");
    folder.expect(0, "check out.s");
    folder.tool("llvm-mc-22 -triple amdgcn-amd-amdhsa -mcpu=gfx942 -mattr=-xnack out.s");
    folder.read("out.s")
}

#[test]
fn a_finding_names_its_own_line_and_each_use() {
    if !has("llvm-mc-22") {
        return;
    }
    let main = format!("{TARGET}.include \"rows.inc\"\nrows:\n.rept 2\nfetch_and_add\n.endr\ns_endpgm\n");
    let folder = Folder::with(&[("in.s", &main), ("lib/rows.inc", MACROS)]);
    folder.expect(2, "check in.s").says(&["in.s:2", "rows.inc", "-I"]);
    folder.expect(1, "check -I lib in.s").says(&[
        "lib/rows.inc:11:",
        "`global_load_dword v2, v0, s[0:1]`",
        "producer: in the use of `fetch`",
        "`fetch_and_add` on line 5",
        "pass 1 of the `.rept` on line 4",
        "1 more with this cause",
    ]);
    let finding = &folder.run("check -I lib in.s --format json").json()["findings"][0];
    let lines = finding["origins"]["producer"]["expansion"].as_array().unwrap().iter().map(|it| it["line"].as_u64());
    assert_eq!(lines.flatten().collect::<Vec<_>>(), [3, 10, 5, 4]);
}

#[test]
fn an_edit_that_every_use_needs_goes_into_the_body() {
    if has("llvm-mc-22") {
        let text = with_macros("    fetch_and_add\n    fetch_and_add\n");
        assert_eq!(fixed(&text), text.replace("    fetch 2\n", "    fetch 2\n    s_waitcnt vmcnt(0)\n"));
        let with_crlf = |text: &str| text.replace('\n', "\r\n");
        assert_eq!(fixed(&with_crlf(&text)), with_crlf(&fixed(&text)));
    }
}

#[test]
fn only_the_use_that_needs_an_edit_is_written_out_with_its_names_and_comments() {
    if has("llvm-mc-22") {
        let code = "    fetch 2\n    fetch 3\n    add_row 2, 1\n    add_row 3, 1\n    fetch 4\n    add_row 4, 0\n";
        let text = fixed(&with_macros(code));
        let (_, code) = text.split_once(MACROS).unwrap();
        assert!(code.contains("add_row 2, 1\n") && code.contains("add_row 4, 0\n"), "{text}");
        assert!(code.contains("vmcnt(0)\n    v_add_f32 v[sum], v[sum], v3 ; the running sum\n"), "{text}");
    }
}

#[test]
fn a_repetition_is_cut_where_its_passes_differ() {
    if has("llvm-mc-22") {
        let text =
            fixed(&with_macros("    fetch 2\n.rept 100\n    v_mov_b32 v3, v4\n    v_add_f32 v1, v1, v2\n.endr\n"));
        assert!(text.contains(".rept 99\n") && text.matches("vmcnt(0)").count() == 1, "{text}");
    }
}

#[test]
fn an_included_file_is_never_changed() {
    if !has("llvm-mc-22") {
        return;
    }
    let main = format!("{TARGET}.include \"rows.inc\"\nrows:\nfetch_and_add\ns_endpgm\n");
    let folder = Folder::with(&[("in.s", &main), ("rows.inc", MACROS)]);
    folder.expect(0, "fix in.s -o out.s");
    folder.expect(0, "check out.s");
    assert_eq!(folder.read("rows.inc"), MACROS);
}

#[test]
fn opt_improves_a_file_with_macros_and_keeps_them() {
    if !has("llvm-mc-22") {
        return;
    }
    let folder =
        Folder::with(&[("in.s", &with_macros("    fetch 2\n    add_row 2, 0\n    fetch 3\n    add_row 3, 0\n"))]);
    let result = folder.expect(0, "opt in.s -o out.s --assume plain-accesses --format json").json();
    assert!(result["cycles_after"].as_f64() < result["cycles_before"].as_f64(), "{result}");
    assert!(folder.read("out.s").contains(".macro add_row from, count"));
    folder.expect(0, "validate in.s out.s --assume plain-accesses");
}

#[test]
fn symbols_of_the_command_line_choose_the_code() {
    if has("llvm-mc-22") {
        let folder =
            Folder::with(&[("in.s", &with_macros("fetch 2\n.if CAREFUL\ns_waitcnt 0\n.endif\nadd_row 2, 1\n"))]);
        folder.expect(0, "check in.s --defsym CAREFUL=1");
        folder.expect(1, "check in.s --defsym CAREFUL=0");
        folder.expect(2, "check in.s").says(&["in.s:16"]);
    }
}

#[test]
fn the_c_preprocessor_runs_on_a_file_with_a_capital_ending() {
    if !has("llvm-mc-22") || !has("clang-22") {
        return;
    }
    let code = "rows:\nLOAD(v2)\n#ifdef CAREFUL\ns_waitcnt 0\n#endif\nv_add_f32 v1, v1, v2 // the sum\ns_endpgm\n";
    let header = "#define LOAD(to) global_load_dword to, v0, s[0:1]\n";
    let folder = Folder::with(&[("in.S", &format!("#include \"load.h\"\n{TARGET}{code}")), ("load.h", header)]);
    folder.expect(0, "check in.S -D CAREFUL");
    folder.expect(1, "check in.S --format short").says(&["in.S:8: violation[read-before-wait]"]);
    folder.expect(0, "fix in.S -o out.S");
    folder.expect(0, "check out.S");
    assert!(folder.read("out.S").contains("LOAD(v2)") && folder.read("out.S").contains("// the sum"));
}

#[test]
fn a_macro_without_end_is_refused() {
    if has("llvm-mc-22") {
        let folder =
            Folder::with(&[("in.s", &format!("{TARGET}.macro again\nagain\n.endm\nrows:\nagain\ns_endpgm\n"))]);
        folder.expect(2, "check in.s").says(&["in.s:"]);
    }
}

#[test]
fn the_preprocessor_knows_the_features_and_joins_lines() {
    if !has("llvm-mc-22") || !has("clang-22") {
        return;
    }
    let text =
        |wait: &str| format!("rows:\nglobal_load_dword v2, v0, s[0:1]\n{wait}\nv_add_f32 v1, v1, v2\ns_endpgm\n");
    let folder = Folder::with(&[
        ("feature.S", &text("#if !__amdgcn_feature_xnack__\ns_waitcnt 0\n#endif")),
        ("joined.S", &text("// C:\\\ns_waitcnt 0")),
    ]);
    folder.expect(0, "check feature.S --mcpu gfx90a:xnack-");
    folder.expect(1, "check feature.S --mcpu gfx90a:xnack+");
    folder.expect(1, "check joined.S --mcpu gfx90a");
}
