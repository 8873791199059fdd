//! The page of `--html`, as headless Chromium shows it.

use crate::support::{Folder, load_and_use};
use std::os::unix::fs::MetadataExt;
use std::process::Command;

/// The page after its script has run, without the data; none if there is no browser.
fn shown(folder: &Folder) -> Option<String> {
    let mut browser = Command::new("chromium");
    browser.args([
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
    ]);
    // Chromium does not start as root with its sandbox on.
    browser.args((folder.path("page.html").metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    browser.arg(format!("--user-data-dir={}", folder.path("profile").display()));
    let Ok(output) = browser.arg("--dump-dom").arg(folder.path("page.html")).output() else {
        eprintln!("skipped: chromium is not installed");
        return None;
    };
    Some(String::from_utf8(output.stdout).unwrap().split("<script id=\"data\"").next().unwrap().to_owned())
}

#[test]
fn a_witness_is_shown_and_markup_in_a_name_stays_text() {
    let folder = Folder::with(&[("in.s", &load_and_use(1).replace("sum:", "\"</script><img src=x>\":"))]);
    assert_eq!(folder.run("check in.s --html page.html").code, 1);
    assert!(!folder.read("page.html").contains("<img"));
    let Some(page) = shown(&folder) else { return };
    assert!(page.contains("in &lt;/script&gt;&lt;img src=x&gt;") && !page.contains("<img"), "{page}");
    assert!(page.contains("row path focus") && page.contains("v2 is read here"), "{page}");
}

#[test]
fn only_the_rows_in_view_of_a_long_kernel_are_drawn() {
    let folder =
        Folder::with(&[("in.s", &("v_mov_b32 v9, 0\n".repeat(50_000) + &load_and_use(0).replace("sum:", "")))]);
    assert_eq!(folder.run("cost in.s --html page.html").code, 0);
    let Some(page) = shown(&folder) else { return };
    assert!(page.contains(">50005<") && page.matches("class=\"row").count() < 200, "{page}");
}

#[test]
fn the_output_of_opt_stands_beside_its_input() {
    let folder = Folder::with(&[(
        "in.s",
        &load_and_use(0).replace("v1, v2", "v1, v1\n\tv_sqrt_f32 v3, v3\n\ts_waitcnt vmcnt(0)"),
    )]);
    assert_eq!(folder.run("opt in.s -o out.s --html page.html").code, 0);
    let Some(page) = shown(&folder) else { return };
    assert!(page.contains("Before: ") && page.contains("After: ") && page.contains("row removed"), "{page}");
}
