//! Writes what the loader reads: the target, the kernel descriptors and the notes.
//!
//! LLVM's programs give descriptors and metadata their usual spelling. Each is assembled by itself first, and is written as
//! bytes if that does not give it back.

use super::code::raw;
use super::symbols::{quoted, spelled};
use crate::asm::assembler::Assembler;
use crate::object::descriptor::{CODE_OFFSET, Descriptor};
use crate::object::header::{Elf, NT_AMDGPU_METADATA, metadata, notes, target_id};
use crate::object::outline::Outline;
use crate::{Result, TargetHint, Tools};
use itertools::Itertools;
use object::{Object, ObjectSection, elf};
use rustc_hash::FxHashMap;

/// The SGPRs that the assembler adds for VCC, FLAT scratch and xnack at most, and how many a kernel may name.
const RESERVED_SGPRS: u32 = 6;
const MOST_SGPRS: u32 = 102;
/// How many names go into one command line.
const MOST_NAMES: usize = 100;

/// The start of the text.
pub(super) fn opening(file: &Elf, assembler: &Assembler, is_linked: bool) -> String {
    let (options, linker) =
        (assembler.options.join(" "), if is_linked { ", and link with ld.lld -shared" } else { "" });
    let (target, version) = (target_id(file), u32::from(file.elf_header().e_ident.abi_version) + 2);
    format!(
        "; Assemble with llvm-mc --triple=amdgcn-amd-amdhsa {options} --filetype=obj{linker}\n\
        \t.amdgcn_target \"amdgcn-amd-amdhsa--{target}\"\n\t.amdhsa_code_object_version {version}\n"
    )
}

/// The name of the compiler, if the object has one.
pub(super) fn signature(file: &Elf) -> String {
    let comment = file.section_by_name(".comment").and_then(|it| it.data().ok()).unwrap_or_default();
    let names = comment.split(|&byte| byte == 0).map(String::from_utf8_lossy).filter(|it| it.contains("clang version"));
    names.map(|it| format!("\t.ident {}\n", quoted(&it))).collect()
}

pub(super) struct Headers {
    /// The directives of each kernel's descriptor, where they give its bytes.
    pub descriptors: FxHashMap<String, String>,
    pub notes: String,
}

/// The block that `llvm-objdump` prints for a descriptor, in a form that the assembler takes.
///
/// A descriptor has only the sum of the kernel's own SGPRs and the reserved ones, and the listing calls all its own.
fn assemblable(printed: &str, descriptor: &Descriptor, major: u8) -> String {
    let field = |line: &str| match line.trim().split_once(' ')? {
        (key, _) if key.starts_with(".amdhsa_reserve_") => None,
        (key @ ".amdhsa_next_free_sgpr", count) => {
            // From gfx10 on, a wave gets all SGPRs, and the descriptor has no count.
            let own = if major >= 10 { MOST_SGPRS } else { count.parse::<u32>().ok()?.saturating_sub(RESERVED_SGPRS) };
            Some(format!("\t\t{key} {}\n", own.min(MOST_SGPRS)))
        }
        (key, value) => key.starts_with(".amdhsa_").then(|| format!("\t\t{key} {value}\n")),
    };
    let fields = printed.lines().filter(|it| !it.contains(".amdhsa_user_sgpr_count")).filter_map(field).join("");
    let (kernel, count) = (spelled(&descriptor.kernel), descriptor.user_sgprs());
    format!("\t.amdhsa_kernel {kernel}\n{fields}\t\t.amdhsa_user_sgpr_count {count}\n\t.end_amdhsa_kernel\n")
}

fn descriptors(
    outline: &Outline,
    opening: &str,
    assembler: &Assembler,
    tools: &Tools,
) -> Result<FxHashMap<String, String>> {
    let mut found = FxHashMap::default();
    for some in outline.descriptors.chunks(MOST_NAMES) {
        let names = some.iter().map(|it| format!("--disassemble-symbols={}.kd", it.kernel));
        let printed = tools.filter(
            "llvm-objdump",
            &names.chain(["-D".into()]).chain(assembler.options.iter().cloned()).collect_vec(),
            outline.file.data(),
        )?;
        let printed = String::from_utf8_lossy(&printed);
        let block = |text| str::split_once(text, "\n.end_amdhsa_kernel")?.0.split_once('\n');
        let blocks: FxHashMap<&str, &str> = printed.split("\n.amdhsa_kernel ").filter_map(block).collect();
        let texts = some
            .iter()
            .filter_map(|it| Some((it, assemblable(blocks.get(&*it.kernel)?, it, outline.processor.major))))
            .collect_vec();
        let Ok(object) =
            assembler.object(format!("{opening}.rodata\n{}", texts.iter().map(|(_, text)| text).join("")).as_bytes())
        else {
            continue;
        };
        let again = Outline::new(&object, TargetHint::default())?;
        let is_same = |old: &Descriptor| {
            again.descriptors.iter().any(|new| new.kernel == old.kernel && new.without_offset() == old.without_offset())
        };
        found.extend(texts.into_iter().filter(|(it, _)| is_same(it)).map(|(it, text)| (it.kernel.clone(), text)));
    }
    Ok(found)
}

/// The bytes of a descriptor, with the distance to the code left to the linker.
pub(super) fn raw_descriptor(descriptor: &Descriptor, name: &str) -> String {
    let [before, after] = [&descriptor.bytes[..CODE_OFFSET.start], &descriptor.bytes[CODE_OFFSET.end..]].map(raw);
    format!("{name}:\n\t{before}\n\t.quad {}@rel64-{name}\n\t{after}\n", spelled(&descriptor.kernel))
}

/// The directives of all notes of metadata, if they give the same notes back.
fn spelled_metadata(file: &Elf, opening: &str, assembler: &Assembler, tools: &Tools) -> Result<Option<String>> {
    let printed = tools.filter("llvm-readelf", &["--notes".into()], file.data())?;
    let printed = String::from_utf8_lossy(&printed);
    let documents =
        printed.split("AMDGPU Metadata:\n").skip(1).filter_map(|it| Some(it.split_once("\n...\n")?.0.trim_start()));
    let text = documents.map(|it| format!("\t.amdgpu_metadata\n{it}\n...\n\t.end_amdgpu_metadata\n")).join("");
    let object = assembler.object(format!("{opening}{text}").as_bytes()).ok();
    Ok(object.filter(|it| crate::object::elf(it).is_ok_and(|again| metadata(&again).eq(metadata(file)))).map(|_| text))
}

impl Headers {
    pub fn of(outline: &Outline, opening: &str, assembler: &Assembler, tools: &Tools) -> Result<Headers> {
        let (file, descriptors) = (&outline.file, descriptors(outline, opening, assembler, tools)?);
        let spelled = spelled_metadata(file, opening, assembler, tools)?;
        let mut text = String::new();
        for note in notes(file).filter(|it| it.name() != elf::ELF_NOTE_GNU) {
            let (name, kind) = (note.name_bytes(), note.n_type(file.endian()));
            if kind != NT_AMDGPU_METADATA || spelled.is_none() {
                let lines =
                    |bytes: &[u8]| bytes.chunks(32).map(|it| format!("\t{}\n", raw(it))).join("") + "\t.p2align 2\n";
                text += &format!(
                    "\t.section .note,\"a\",@note\n\t.p2align 2\n\t.long {}, {}, {kind}\n",
                    name.len(),
                    note.desc().len()
                );
                text += &(lines(name) + &lines(note.desc()));
            }
        }
        Ok(Headers { descriptors, notes: text + &spelled.unwrap_or_default() })
    }
}
