//! `opt` as a framework: rules of the user's, e-graphs, explanations, and IR as its input.

use crate::support::{Folder, has};

const XOR_TWICE: &str = "\t.amdgcn_target \"amdgcn-amd-amdhsa--gfx900\"\nk:\n\tv_xor_b32 v4, v0, v1\n\tv_xor_b32 v4, v4, v1\n\
    \tv_lshlrev_b32 v4, 2, v4\n\tv_add_u32 v4, v4, v5\n\tglobal_store_dword v[2:3], v4, off\n\ts_endpgm\n";
const RULE: &str = include_str!("../../../examples/xor-twice.toml");

#[test]
fn a_users_rule_is_proved_used_and_named_in_the_explanation() {
    let folder = Folder::with(&[("a.s", XOR_TWICE), ("r.toml", &RULE.replace('\n', "\r\n"))]);
    assert!(folder.run("opt a.s -o -").out.contains("v_xor"));
    assert!(folder.run("opt a.s -o - --rules r.toml --without xor-twice").out.contains("v_xor"));
    let run = folder.run("opt a.s -o b.s --rules r.toml --explain");
    assert!(run.code == 0 && run.out.contains("> xor-twice") && !folder.read("b.s").contains("v_xor"), "{}", run.out);
    assert!(folder.run("prove --rules r.toml rewrite/xor-twice").out.starts_with("rewrite/xor-twice: safe"));
}

#[test]
fn a_false_rule_is_refused_with_a_counterexample() {
    let folder = Folder::with(&[("a.s", XOR_TWICE), ("r.toml", &RULE.replace("(^ (^", "(^ (|"))]);
    let run = folder.run("opt a.s -o b.s --rules r.toml");
    assert!(run.code == 2 && run.err.contains("r.toml:") && run.err.contains("?a = 0x"), "{}", run.err);
    assert!(!folder.path("b.s").exists());
    assert_eq!(folder.run("prove --rules r.toml rewrite/xor-twice").code, 1);
}

#[test]
fn every_built_in_rule_is_proved() {
    let run = Folder::with(&[]).run("prove --mcpu gfx900 rewrite/");
    assert!(run.code == 0 && run.out.contains("rewrite/merge-neighbours: safe"), "{}", run.out);
}

#[test]
fn a_dumped_e_graph_has_both_forms_of_a_value_in_one_class() {
    let folder = Folder::with(&[("a.s", XOR_TWICE)]);
    assert_eq!(folder.run("opt a.s -o b.s --dump-egraph graphs").code, 0);
    let graph: serde_json::Value = serde_json::from_str(&folder.read("graphs/0-k.1.json")).unwrap();
    let nodes = graph["nodes"].as_object().unwrap();
    let class = |op: &str| nodes.values().find(|it| it["op"] == op).unwrap()["eclass"].clone();
    assert_eq!(class("v_lshl_add_u32"), class("v_add_u32"));
    assert!(graph["root_eclasses"].as_array().unwrap().contains(&class("v_add_u32")));
    assert!(
        nodes
            .values()
            .flat_map(|it| it["children"].as_array().unwrap())
            .all(|it| nodes.contains_key(it.as_str().unwrap()))
    );
}

/// How many loads from LDS are left of a body of IR that makes `%sum` from `%p`, with LLVM's own merging off.
fn loads_left(body: &str) -> usize {
    let ir = format!(
        "define amdgpu_kernel void @k(ptr addrspace(3) %base, ptr addrspace(1) %out) {{\n\
        %id = call i32 @llvm.amdgcn.workitem.id.x()\n%p = getelementptr <4 x i32>, ptr addrspace(3) %base, i32 %id\n\
        %q = getelementptr i32, ptr addrspace(3) %p, i32 10\n{body}\nstore i32 %sum, ptr addrspace(1) %out\nret void\n}}\n"
    );
    let folder = Folder::with(&[("k.ll", &ir)]);
    let flags = "--llc-flag=-mattr=-load-store-opt --llc-flag=-amdgpu-load-store-vectorizer=0";
    let run = folder.run(&format!("opt k.ll --mcpu gfx900 --llc llc-22 {flags} -o k.s"));
    assert!(
        run.code == 0 && !run.out.contains("left as it was") && folder.run("check k.s").code == 0,
        "{}{}",
        run.out,
        run.err
    );
    folder.read("k.s").matches("ds_read").count()
}

#[test]
fn from_ir_plain_loads_merge_and_none_passes_an_atomic_or_a_volatile_one() {
    if !has("llc-22") {
        return;
    }
    let two = |kind: &str, order: &str| {
        format!(
            "%a = load i32, ptr addrspace(3) %p\n%b = load {kind} i32, ptr addrspace(3) %q {order}, align 4\n%sum = xor i32 %a, %b"
        )
    };
    assert_eq!([two("", ""), two("volatile", ""), two("atomic", "monotonic")].map(|it| loads_left(&it)), [1, 2, 2]);
    let acquired = "%all = load <2 x i32>, ptr addrspace(3) %p, align 16\nstore <2 x i32> %all, ptr addrspace(1) null\n\
        %flag = load atomic i32, ptr addrspace(3) %q syncscope(\"workgroup-one-as\") acquire, align 4\n\
        %again = load i32, ptr addrspace(3) %p, align 16\n%sum = xor i32 %flag, %again";
    assert_eq!(loads_left(acquired), 3);
}

#[test]
fn a_long_function_gets_the_needless_waits_of_each_of_its_parts() {
    let part = "ds_write_b32 v1, v2\ns_waitcnt lgkmcnt(0)\ns_barrier\ns_waitcnt vmcnt(0)\nds_read_b32 v2, v1 offset:4\n\
        s_waitcnt lgkmcnt(0)\ns_barrier\n";
    let listed = |count: usize| {
        let folder = Folder::with(&[("a.s", &(part.repeat(count) + "s_endpgm\n"))]);
        folder.run("check --needless --mcpu gfx900 a.s").out.matches("this can go").count()
    };
    assert_eq!([3, 200].map(listed), [3, 200]);
}

#[test]
fn a_load_a_trip_ahead_hides_no_new_warning() {
    let (load, gap) = ("global_load_dword v4, v3, s[0:1]\n", "v_mov_b32 v12, 1\n".repeat(5));
    let body =
        "s_waitcnt vmcnt(0)\nv_max_i32 v1, v1, v4\ns_add_i32 s2, s2, 1\ns_mov_b64 s[4:5], exec\ns_cmp_lt_i32 s2, s3\n";
    let (narrow, store) = ("v_cmpx_lt_u32 vcc, v0, v1\n", "global_store_dword v[20:21], v8, off\ns_endpgm\n");
    let before = format!("s_mov_b32 s2, 0\n.L:\n{load}{body}s_cbranch_scc1 .L\n{narrow}{gap}{store}");
    let rotated = format!(
        "s_mov_b32 s2, 0\n{load}.L:\n{body}s_cselect_b64 exec, exec, 0\n{load}s_mov_b64 exec, s[4:5]\ns_cbranch_scc1 .L\n"
    );
    let status = |end: String| {
        let folder = Folder::with(&[("a.s", &before), ("b.s", &format!("{rotated}{end}{store}"))]);
        folder.run("validate --mcpu gfx900 a.s b.s").code
    };
    assert_eq!([format!("{narrow}{gap}"), format!("{gap}{narrow}")].map(status), [0, 3]);
}
