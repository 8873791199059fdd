//! The reader of LLVM's machine IR, releases 5 to 22.
//!
//! MIR is YAML, but every finding needs its line and nearly all that matters stands in two block scalars, so the
//! documents are split by their lines.

mod body;
mod data;
mod entities;
mod inline;
mod inst;
mod ir;
mod memory;
mod names;
pub(crate) mod words;

use crate::text::regex;
pub(crate) use names::image_widths;

use crate::asm::Content;
use crate::settle::{Unsettled, settle};
use crate::{Destination, Entry, Error, Format, Function, Opcode, Result, Spec, TargetHint, Trait, Value};
use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::LazyLock;
use words::{Lines, Parts, value_of};

/// Whether a text has the `body` key of a machine function, or the IR that MIR starts with.
pub(crate) fn is_mir(text: &str) -> bool {
    let starts_line =
        |at: usize| text[..at].trim_end_matches(' ').is_empty() || text[..at].trim_end_matches(' ').ends_with('\n');
    let is_key =
        |at: usize| text[at + 4..].trim_start().strip_prefix(':').is_some_and(|it| it.trim_start().starts_with('|'));
    memchr::memmem::find_iter(text.as_bytes(), "body").any(|at| starts_line(at) && is_key(at))
        || memchr::memmem::find_iter(text.as_bytes(), "--- |").any(starts_line)
}

pub(crate) fn read(text: &str, spec: &Spec, user: &TargetHint) -> Result<Content> {
    let lines: Vec<(u32, &str)> = (1..).zip(crate::asm::lex::lines(text).map(str::trim_ascii_end)).collect();
    let is_marker = |line: &str| line.starts_with("---") || line.starts_with("...");
    let documents: Vec<Lines> = lines.chunk_by(|_, (_, next)| !is_marker(next)).collect();
    let opens_ir = |line: &str| line.strip_prefix("---").is_some_and(|it| it.trim_start().starts_with('|'));
    let is_ir = |document: &&Lines| matches!(document, [(_, first), ..] if opens_ir(first));
    let ir_lines = documents.iter().find(is_ir).copied().unwrap_or_default();
    let code = documents.iter().filter(|document| !is_ir(document)).flat_map(|it| it.iter());
    let code = code.map(|&(_, text)| text).filter(|text| !text.trim_start().starts_with('#'));
    let entities = entities::entities(ir_lines.get(1..).unwrap_or_default(), text);
    let accesses = code.clone().filter(|text| text.contains("syncscope")).map(|it| Parts::new(words::code(it)).memory);
    let module = ir::Module::read(&entities, accesses.flat_map(entities::tokens));
    let mut data = data::of_module(&entities, &module.flags(), |it| module.node(it));
    // The first name in a definition is its own.
    let stored = entities.iter().flat_map(|entity| {
        entity.tokens.iter().filter(|it| it.starts_with('@')).skip((entity.tokens[0] == "define").into())
    });
    let stored: FxHashSet<&str> = stored.map(|it| entities::bare(it)).collect();
    let symbols = code.filter(|text| text.contains('@')).flat_map(|text| words::code(text).split('@').skip(1));
    let called: FxHashSet<&str> = symbols.map(|rest| crate::asm::lex::split_name(rest).0).collect();
    let mut functions = Vec::new();
    for document in documents.iter().filter(|document| !is_ir(document)) {
        let indent = |line: &str| line.len() - line.trim_start().len();
        let Some(body) = document.iter().position(|(_, line)| value_of(line, "body").is_some()) else {
            refuse_stray_code(document.iter())?;
            continue;
        };
        let (body_line, body_key) = document[body];
        if value_of(body_key, "body").is_some_and(|it| !it.is_empty() && !it.starts_with('|')) {
            return Err(Error::at(body_line, "write the body as a block, after `body: |`"));
        }
        let depth = indent(body_key);
        let is_inside =
            |line: &str| line.is_empty() || indent(line) > depth || line.trim_start().starts_with(['#', ';']);
        let end = body + 1 + document[body + 1..].iter().take_while(|(_, line)| is_inside(line)).count();
        let body_lines = &document[body + 1..end];
        let keys = || document[..body].iter().chain(&document[end..]);
        if let Some(&(line, text)) = document[end..].iter().find(|(_, line)| !is_inside(line) && !is_key(line)) {
            return Err(Error::at(line, format!("{} is not indented as part of the body", crate::error::quote(text))));
        }
        refuse_stray_code(keys())?;
        let name = keys()
            .filter(|(_, text)| indent(text) == depth)
            .find_map(|&(line, text)| Some((line, value_of(text, "name")?)));
        let (line, name) = name.ok_or_else(|| Error::at(body_line, "this machine function has no name"))?;
        let declared = module.function(name);
        let hint = user.over_stated(&declared.hint)?;
        let rules = spec.rules(&hint.target()?)?;
        let mut function = Function::new(name, line, rules.target.clone());
        function.launch = declared.launch;
        data.extend(declared.data);
        let classes = body::classes(body_lines, keys().map(|&(_, text)| text));
        body::read(&mut function, body_lines, &inst::Context { module: &module, rules: &rules, classes })?;
        function.has_left_ssa |= keys().any(|(_, line)| value_of(line, "isSSA") == Some("false"));
        let is_entry = keys().any(|(_, line)| value_of(line, "isEntryFunction") == Some("true"));
        let entry = declared.entry.or(is_entry.then_some(Entry::Kernel));
        (function.is_compiled, function.module_flags) = (true, module.flags());
        data.extend(data::of_function(name, &keys().copied().collect::<Vec<_>>()));
        data.extend(data::symbols(name, body_lines));
        data.push(data::inline_assembly(name, line, body_lines));
        let entry = entry.or(called.contains(name).then_some(Entry::Callable));
        functions.push(Unsettled { function, hint, entry, is_named_by_data: stored.contains(name) });
    }
    name_callees(&mut functions);
    let functions = settle(functions, &FxHashSet::default(), spec, Format::Mir)?;
    let instructions = functions.iter().flat_map(|it| &it.insts).filter(|inst| !inst.is(Trait::Meta)).count();
    Ok(Content { functions, instructions, data, ..Content::default() })
}

/// A call of MIR names its callee beside the register that holds its address.
fn name_callees(functions: &mut [Unsettled]) {
    let names =
        functions.iter().flat_map(|it| [format!("@{}", it.function.name), format!("@\"{}\"", it.function.name)]);
    let places: FxHashMap<Value, u32> = names.zip(0..).map(|(name, at)| (Value::symbol(&name), at / 2)).collect();
    for call in functions.iter_mut().flat_map(|it| &mut it.function.insts).filter(|inst| inst.is(Trait::Call)) {
        let mut values =
            call.operands.iter().map(|it| it.value).skip_while(|it| matches!(it, Value::Reg(_) | Value::Virtual(_)));
        let callee = values.next().filter(|it| matches!(it, Value::Symbol(_)));
        call.destination = callee.map(|it| places.get(&it).map_or(Destination::Outside, |&at| Destination::Inside(at)));
    }
}

/// Refuses a body, a block or an instruction among lines that are not read as code.
fn refuse_stray_code<'l, 't: 'l>(lines: impl Iterator<Item = &'l (u32, &'t str)>) -> Result<()> {
    static PART: LazyLock<Regex> = LazyLock::new(|| regex(r#"(?i)^\s*bb\.\d|(^|[{,])\s*["']?body["']?\s*:"#));
    let is_code = |line: &str| PART.is_match(line) || Opcode::named(Parts::new(line.trim_start()).name).is_some();
    let mut stated = lines.filter(|(_, text)| !text.trim_start().starts_with(['#', ';']));
    stated.find(|(_, text)| is_code(text)).map_or(Ok(()), |&(line, text)| {
        let cause = "would not be read; a function needs a `---` of its own, and its code indented under `body: |`";
        Err(Error::at(line, format!("{} {cause}", crate::error::quote(text.trim_start()))))
    })
}

fn is_key(line: &str) -> bool {
    let key = line.split_once(':').map(|(key, _)| key.trim());
    line.trim_start().starts_with("- ") || key.is_some_and(|key| key.bytes().all(|byte| byte.is_ascii_alphabetic()))
}
