//! The lines of source that reports give for compiled code.

use crate::support::{Folder, has};

const SOURCE: &str = r#"static inline float fetch(global float *from) {
    float value;
    __asm__ volatile("global_load_dword %0, %1, off" : "=v"(value) : "v"(from));
    return value;
}
kernel void scale(global float *rows) {
    float value = fetch(rows + __builtin_amdgcn_workitem_id_x());
    __asm__ volatile("s_waitcnt vmcnt(1)");
    __asm__ volatile("v_add_f32 %0, %0, %0" : "+v"(value));
    rows[0] = value;
}
"#;

/// A folder with the kernel as `in.s`, `in.o` and `in.co`, if it can be compiled.
fn compiled() -> Option<Folder> {
    (has("clang-22") && has("ld.lld-22")).then(|| {
        let folder = Folder::with(&[("rows#1.cl", SOURCE)]);
        let compile = "clang-22 -target amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -O2 -gline-tables-only rows#1.cl";
        folder.tool(&format!("{compile} -S -o in.s"));
        folder.tool(&format!("{compile} -c -o in.o"));
        folder.tool("ld.lld-22 -shared in.o -o in.co");
        folder
    })
}

#[test]
fn a_finding_names_the_source_of_its_producer_wait_and_consumer() {
    let Some(folder) = compiled() else { return };
    for file in ["in.s", "in.o", "in.co"] {
        folder.expect(1, &format!("check {file}")).says(&[
            "producer: ",
            "rows#1.cl:3",
            "inlined at ",
            "rows#1.cl:7",
            "wait: ",
            "rows#1.cl:8",
            "consumer: ",
            "rows#1.cl:9",
        ]);
        folder.expect(1, &format!("check {file} --html page.html"));
        assert!(folder.read("page.html").contains("rows#1.cl:9"), "{file}");
    }
}

#[test]
fn sarif_names_the_source_by_a_uri() {
    let Some(folder) = compiled() else { return };
    let log = folder.expect(1, "check in.co --format sarif").json();
    let places = log["runs"][0]["results"][0]["relatedLocations"].as_array().unwrap().iter();
    let places = places.map(|it| &it["physicalLocation"]);
    assert!(places.clone().all(|it| it["artifactLocation"]["uri"].as_str().unwrap().ends_with("rows%231.cl")), "{log}");
    let lines: Vec<_> = places.filter_map(|it| it["region"]["startLine"].as_u64()).collect();
    assert!([3, 7, 8, 9].iter().all(|it| lines.contains(it)), "{lines:?}");
}

#[test]
fn a_repaired_object_keeps_its_lines_and_cost_names_them() {
    let Some(folder) = compiled() else { return };
    folder.expect(0, "fix in.co -o out.co");
    folder.expect(0, "cost out.co").says(&["rows#1.cl:8"]);
    assert!(folder.tool("llvm-objdump-22 -d -l out.co").contains("rows#1.cl:8"));
}
