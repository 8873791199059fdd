//! The results of `check` as a SARIF 2.1.0 log.

use super::result::{FileResult, Placed};
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use waitless_ir::spec::RuleEntry;
use waitless_verify::Finding;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Square brackets would start a link in a message.
fn message(text: &str) -> Value {
    json!({ "text": text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]") })
}

fn artifact(file: &str) -> Value {
    json!({ "artifactLocation": { "uri": utf8_percent_encode(file, ESCAPED).to_string() } })
}

fn result<T>(file: &str, placed: &Placed<T>, rule: &str, level: &str, function: &str, line: u32, text: &str) -> Value {
    let mut place = artifact(file);
    match placed.address.filter(|_| placed.object.is_some()) {
        Some(address) => place["address"] = json!({ "absoluteAddress": address }),
        None => place["region"] = json!({ "startLine": line, "snippet": { "text": placed.text } }),
    }
    json!({
        "ruleId": rule,
        "level": level,
        "message": message(text),
        "locations": [{ "physicalLocation": place, "logicalLocations": [{ "name": function, "kind": "function" }] }],
        "suppressions": if placed.accepted { json!([{ "kind": "external" }]) } else { json!([]) },
    })
}

fn finding(file: &str, placed: &Placed<Finding>, level: &str) -> Value {
    let it = &placed.item;
    let mut value =
        result(file, placed, &it.rule, level, &it.function, it.line, &format!("{}. Fix: {}.", it.message, it.repair));
    let step = |step: &waitless_ir::Remark| {
        let mut place = artifact(file);
        place["region"] = json!({ "startLine": step.line });
        json!({ "location": { "physicalLocation": place, "message": message(&step.reason) } })
    };
    if placed.object.is_none() {
        value["codeFlows"] = json!([{ "threadFlows": [{ "locations": it.steps.iter().map(step).collect_vec() }] }]);
    }
    value
}

pub fn log(files: &[FileResult], rules: &[RuleEntry]) -> Value {
    let mut results = Vec::new();
    for all in files {
        let file = &all.file;
        results.extend(all.findings.iter().map(|it| finding(file, it, "error")));
        results.extend(all.warnings.iter().map(|it| finding(file, it, "warning")));
        for placed @ Placed { item, .. } in &all.unknowns {
            results.push(result(file, placed, "unknown", "warning", &item.function, item.line, &item.reason));
        }
        for placed @ Placed { item, .. } in &all.needless {
            results.push(result(file, placed, "needless", "note", &item.function, item.line, &item.reason));
        }
    }
    let own = [("unknown", "Safety could not be decided."), ("needless", "An instruction can be weakened or removed.")];
    let described = rules.iter().map(|rule| (rule.name.as_str(), rule.about.as_str())).chain(own);
    let used = described.filter(|&(id, _)| results.iter().any(|it| it["ruleId"] == id));
    let rules = used.map(|(id, about)| json!({ "id": id, "shortDescription": { "text": about } })).collect_vec();
    let errors = files.iter().flat_map(|it| &it.errors);
    let errors = errors.map(|error| json!({ "level": "error", "message": message(error) })).collect_vec();
    let left_out = files.iter().filter(|it| !it.left_out.is_empty());
    let left_out = left_out.map(|it| format!("{}: {}", it.file, crate::inputs::left_out(&it.left_out)));
    let notes = left_out.map(|text| json!({ "level": "note", "message": message(&text) }));
    let notifications = errors.iter().cloned().chain(notes).collect_vec();
    json!({
        "version": "2.1.0",
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "runs": [{
            "tool": { "driver": { "name": "waitless", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
            "invocations": [{ "executionSuccessful": errors.is_empty(), "toolExecutionNotifications": notifications }],
            "results": results,
        }],
    })
}
