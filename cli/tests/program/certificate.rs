//! `certified`, and the obligations that `check --emit-smt` writes.

use crate::support::{Folder, has, load_and_use, root};
use std::process::Command;

const TARGET: &str = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx900\"\n";

/// The load and its wait run under the same test, so the path that skips only the wait cannot run.
const FLAGGED: &str = "k:\ns_cmp_eq_u32 s4, 0\ns_cbranch_scc1 .L1\nglobal_load_dword v1, v[2:3], off\n.L1:\n\
    s_cmp_lg_u32 s4, 0\ns_cbranch_scc0 .L2\ns_waitcnt vmcnt(0)\n.L2:\nv_mov_b32 v0, v1\ns_endpgm\n";

/// What cvc5 answers to each query in a folder, by file name.
fn answers(folder: &Folder) -> Vec<(String, String)> {
    let paths = std::fs::read_dir(folder.path("smt")).unwrap().map(|it| it.unwrap().path());
    let answer = |path: std::path::PathBuf| {
        let output = Command::new("cvc5").arg(&path).output().unwrap();
        (path.file_name().unwrap().to_str().unwrap().to_owned(), String::from_utf8(output.stdout).unwrap())
    };
    paths.filter(|it| it.is_file()).map(answer).collect()
}

#[test]
fn cvc5_confirms_safe_code_and_refutes_faulty_code() {
    if !has("cvc5") {
        return;
    }
    let example = |name: &str| std::fs::read_to_string(root().join("examples").join(name)).unwrap();
    let hostile = load_and_use(1).replace("v1, v2\n", "v1, v2 ; \u{b}\u{c}\u{2028}) (assert false) (\n");
    let folder = Folder::with(&[
        ("good.s", &load_and_use(0)),
        ("good-spmv.s", &example("spmv.s")),
        ("good-double.s", &example("double-buffer.s")),
        (
            "bad-lds.s",
            &format!(
                "{TARGET}k:\ns_mov_b32 m0, 0\ns_nop 0\nglobal_load_dword v[2:3], off lds\nds_read_b32 v1, v0\ns_endpgm\n"
            ),
        ),
        ("open-end.s", &format!("{TARGET}k:\nglobal_load_dword v1, v[2:3], off\n")),
        ("good-flag.s", &format!("{TARGET}{FLAGGED}")),
        ("bad.s", &hostile),
        ("bad-dma.s", &example("lds_dma.s")),
        ("bad-release.s", &example("release.s")),
    ]);
    assert_eq!(folder.run("check . --emit-smt smt").code, 1);
    let answers = answers(&folder);
    assert_eq!(answers.len(), 9);
    for (name, answer) in answers {
        assert_eq!(answer, if name.starts_with("good") { "unsat\n" } else { "sat\n" }, "{name}");
    }
    let flagged = std::fs::read_to_string(folder.path("smt/good-flag.s.k.smt2")).unwrap();
    assert!(flagged.contains("`s_cbranch_scc0 .L2`: the unfolding has dropped a way"), "{flagged}");
    let script = std::fs::read_to_string(folder.path("smt/good.s.sum.smt2")).unwrap();
    assert!(
        script.contains("; line 6, `v_add_u32 v3, v1, v2`: the event `vector-load` on line 3 must be over"),
        "{script}"
    );
}

#[test]
fn certified_says_what_was_certified() {
    let copy = std::fs::read_to_string(root().join("examples/double-buffer.s")).unwrap();
    let folder = Folder::with(&[("good.s", &load_and_use(0)), ("bad.s", &load_and_use(1)), ("copy.s", &copy)]);
    let result = |arguments: &str| folder.run(&format!("check --format json {arguments}")).json();
    for (arguments, certified) in [("good.s", true), ("copy.s", true), ("bad.s", false), ("good.s --no-certify", false)]
    {
        assert_eq!(result(arguments)["certified"], certified, "{arguments}");
        assert_eq!(result(arguments)["functions"][0]["certified"], certified, "{arguments}");
    }
    assert_eq!(result("good.s")["functions"][0]["trusted"], serde_json::json!([]));
    assert_eq!(result("copy.s")["functions"][0]["trusted"], serde_json::json!(["lds"]));
}

#[test]
fn a_spec_that_forgets_a_loads_event_proves_nothing() {
    let spec = |is: &str| {
        format!(
            "format = 1\n[[event]]\nname = \"vector-load\"\nis = \"vector_load and {is}\"\ncounter = [\"vmcnt\", \"loadcnt\"]\nqueue = \"vector\"\nresults = \"writes vector\"\n"
        )
    };
    let folder = Folder::with(&[
        ("bad.s", &load_and_use(1)),
        ("opcode.toml", &spec("not GLOBAL_LOAD_DWORD")),
        ("operand.toml", &spec("not (GLOBAL_LOAD_DWORD and offset == 0)")),
    ]);
    let linted = folder.run("check bad.s --spec opcode.toml");
    assert!(
        linted.code == 2 && linted.err.contains("opcode.toml") && linted.err.contains("GLOBAL_LOAD_DWORD"),
        "{}",
        linted.err
    );
    let certified = folder.run("check bad.s --spec operand.toml");
    assert!(certified.code == 3 && certified.out.contains("certifier"), "{}", certified.out);
}
