//! `waitless experiment`, whole and in shards.

use crate::support::{Folder, load_and_use};

fn surveyed() -> Folder {
    let folder = Folder::with(&[]);
    (0..5).for_each(|number| folder.write(&format!("in/{number}.s"), &load_and_use(number % 2)));
    for shard in 1..=3 {
        assert_eq!(folder.run(&format!("experiment survey --input in -o parts --shard {shard}/3")).code, 0);
    }
    folder
}

fn merge(folder: &Folder, experiment: &str, shards: &[u8]) -> crate::support::Run {
    let paths: String = shards.iter().map(|it| format!(" parts/survey.{it}-of-3.shard")).collect();
    folder.run(&format!("experiment {experiment} --input in -o merged --merge{paths}"))
}

#[test]
fn shards_merge_into_the_results_of_one_run() {
    let folder = surveyed();
    assert_eq!(folder.run("experiment survey --input in -o whole").code, 0);
    assert!(folder.read("whole/survey.json").contains(r#""verdicts":{"safe":3,"violation":2}"#));
    assert_eq!(merge(&folder, "survey", &[3, 1, 2]).code, 0);
    for name in ["survey.json", "survey.csv"] {
        assert_eq!(folder.read(&format!("merged/{name}")), folder.read(&format!("whole/{name}")));
    }
}

#[test]
fn a_merge_of_the_wrong_shards_is_refused() {
    let folder = surveyed();
    assert!(merge(&folder, "survey", &[1, 3]).err.contains("each shard once, and has 1/3, 3/3"));
    assert!(merge(&folder, "mutation", &[1, 2, 3]).err.contains("one is of `survey`"));
    folder.write("in/5.s", &load_and_use(0));
    assert!(merge(&folder, "survey", &[1, 2, 3]).err.contains("5 outcomes, not 6"));
    assert!(!folder.path("merged").exists());
}
