//! What directives, kernel descriptors and metadata say about a file's target and functions.

use super::lex::{Item, names, split_name};
use super::number::{Symbols, integer, value_of};
use crate::{Entry, Error, Launch, Reg, Result, TargetHint, UserSgpr};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

/// What is said about one function.
#[derive(Clone, Debug, Default)]
pub(crate) struct Declaration {
    pub entry: Option<Entry>,
    pub launch: Launch,
    pub hint: TargetHint,
    /// Whether it has a second entry, for firmware that preloads its arguments.
    pub preloads: bool,
    /// The address of its end, in a code object.
    pub end: Option<u64>,
}

#[derive(Clone, Debug)]
pub(crate) struct Declared {
    /// The target; an error counts only if the user names none.
    pub target: Result<TargetHint>,
    pub functions: FxHashMap<String, Declaration>,
    /// The symbols that other files can name.
    pub exported: FxHashSet<String>,
    /// For a piece of a code object, the addresses of the functions of all its pieces.
    pub starts: FxHashSet<u64>,
    /// Whether it is known that no branch is left for the linker to aim.
    pub has_final_branches: bool,
    /// Whether the file names the compiler that made it.
    pub is_compiled: bool,
}

impl Default for Declared {
    fn default() -> Self {
        Declared {
            target: Ok(TargetHint::default()),
            functions: FxHashMap::default(),
            exported: FxHashSet::default(),
            starts: FxHashSet::default(),
            has_final_branches: false,
            is_compiled: false,
        }
    }
}

/// The part of the HSA metadata that matters here.
#[derive(Default, Deserialize)]
pub(crate) struct Metadata {
    #[serde(rename = "amdhsa.kernels", default)]
    kernels: Vec<KernelMetadata>,
}

#[derive(Deserialize)]
struct KernelMetadata {
    #[serde(rename = ".symbol")]
    symbol: String,
    #[serde(rename = ".max_flat_workgroup_size")]
    max_size: Option<u32>,
    #[serde(rename = ".reqd_workgroup_size")]
    size: Option<[u32; 3]>,
    #[serde(rename = ".wavefront_size")]
    wave_size: Option<u32>,
    #[serde(rename = ".vgpr_count")]
    vgprs: Option<u32>,
    #[serde(rename = ".sgpr_count")]
    sgprs: Option<u32>,
    #[serde(rename = ".args", default)]
    arguments: Vec<Argument>,
}

#[derive(Deserialize)]
struct Argument {
    #[serde(rename = ".offset")]
    offset: Option<u32>,
    #[serde(rename = ".value_kind")]
    kind: Option<String>,
}

/// The target at the end of a triple such as `amdgcn-amd-amdhsa--gfx90a:xnack-`.
pub(crate) fn target_of_triple(triple: &str) -> Result<TargetHint> {
    match triple.find("gfx").map(|at| &triple[at..]).or_else(|| triple.splitn(5, '-').nth(4)) {
        Some(id) if !id.is_empty() => TargetHint::from_id(id),
        _ => Ok(TargetHint::default()),
    }
}

impl Declared {
    pub fn function(&mut self, name: &str) -> &mut Declaration {
        self.functions.entry(name.to_owned()).or_default()
    }

    pub fn add_metadata(&mut self, metadata: Metadata) {
        for kernel in metadata.kernels {
            let function = self.function(kernel.symbol.strip_suffix(".kd").unwrap_or(&kernel.symbol));
            function.entry = Some(Entry::Kernel);
            (function.launch.max_size, function.launch.size) = (kernel.max_size, kernel.size);
            let size = kernel.arguments.iter().find(|it| it.kind.as_deref() == Some("hidden_group_size_x"));
            function.launch.size_argument = size.and_then(|it| it.offset);
            (function.launch.used_vgprs, function.launch.used_sgprs) = (kernel.vgprs, kernel.sgprs);
            if let Some(size) = kernel.wave_size.filter(|_| function.hint.stated("wavefrontsize64").is_none()) {
                function.hint.set("wavefrontsize64", size == 64);
            }
        }
    }

    pub(super) fn read(&mut self, items: &[(u32, Item)]) -> Result<()> {
        let (mut kernel, mut label, mut symbols) = ("", "", Symbols::default());
        for &(line, item) in items {
            if let Some((name, text)) = item.assignment() {
                super::number::assign(&mut symbols, name, text);
            }
            let number = |text: &str| value_of(text, &symbols);
            let (name, arguments) = match item {
                Item::Label(name) if !name.starts_with(".L") => {
                    label = name;
                    continue;
                }
                Item::Directive(name, arguments) if name != ".loc" => (name.to_ascii_lowercase(), arguments),
                _ => continue,
            };
            let first = split_name(arguments).0;
            let placed = |error: Error| Error::at(line, error.cause());
            match name.as_str() {
                ".amdgcn_target" | ".amd_amdgpu_isa" => {
                    self.target = target_of_triple(&first.to_ascii_lowercase()).map_err(placed)
                }
                ".hsa_code_object_isa" if !arguments.is_empty() => {
                    let numbers: Vec<i64> = arguments.split(',').map_while(|word| integer(word.trim())).collect();
                    if let [major, minor, stepping] = numbers[..] {
                        self.target = TargetHint::from_id(&format!("gfx{major}{minor}{stepping:x}")).map_err(placed);
                    }
                }
                ".type"
                    if arguments.rsplit(',').next().is_some_and(|kind| kind.to_ascii_lowercase().contains("func")) =>
                {
                    self.function(first);
                }
                ".amdhsa_kernel" | ".amdgpu_hsa_kernel" => {
                    kernel = first;
                    self.function(first).entry = Some(Entry::Kernel);
                }
                ".globl" | ".global" | ".weak" => self.exported.extend(names(arguments).map(String::from)),
                ".ident" => self.is_compiled = true,
                ".amd_kernel_code_t" => {
                    self.function(label).entry = Some(Entry::Kernel);
                    let entries = arguments.lines().filter_map(|entry| entry.split_once('='));
                    entries.for_each(|(key, value)| self.function(label).set(key.trim(), number(value)));
                }
                // Metadata only narrows what a launch can be, so a proof without it holds as well.
                ".amdgpu_metadata" => self.add_metadata(serde_norway::from_str(arguments).unwrap_or_default()),
                name => {
                    if let Some(key) = name.strip_prefix(".amdhsa_").filter(|_| !kernel.is_empty()) {
                        self.function(kernel).set(key, number(arguments));
                    }
                }
            }
        }
        Ok(())
    }
}

impl Declaration {
    /// Takes in one field of a kernel descriptor. Where its value is not known, it may have any.
    fn set(&mut self, key: &str, value: Option<i64>) {
        let worst = match key {
            "user_sgpr_kernarg_preload_length" | "system_sgpr_workgroup_info" | "enable_sgpr_workgroup_info" => Some(1),
            "system_vgpr_workitem_id" | "enable_vgpr_workitem_id" => Some(2),
            _ => None,
        };
        let Some(value) = value.or(worst).and_then(|value| u32::try_from(value).ok()) else { return };
        match key {
            "wavefront_size32" => self.hint.set("wavefrontsize32", value != 0),
            "wavefront_size" => self.hint.set("wavefrontsize32", value == 5),
            "workgroup_processor_mode" | "enable_wgp_mode" => self.hint.set("cumode", value == 0),
            "tg_split" => self.hint.set("tgsplit", value != 0),
            "user_sgpr_kernarg_preload_length" => self.preloads = value != 0,
            "system_vgpr_workitem_id" | "enable_vgpr_workitem_id" => {
                self.launch.id_dimensions = Some(value.min(2) as u8 + 1)
            }
            "system_sgpr_workgroup_info" | "enable_sgpr_workgroup_info" => {
                self.launch.workgroup_info = (value != 0).then_some(Reg::SGPRS)
            }
            "group_segment_fixed_size" | "workgroup_group_segment_byte_size" => self.launch.lds_bytes = Some(value),
            "accum_offset" => self.launch.first_agpr = Some(value),
            "next_free_vgpr" | "workitem_vgpr_count" => self.launch.vgprs = Some(value),
            _ => {
                let passed = key.strip_prefix("user_sgpr_").or(key.strip_prefix("enable_sgpr_"));
                let passed = passed.and_then(|it| it.parse::<UserSgpr>().ok());
                self.launch.user_sgprs |= passed.map_or(0, |it| u8::from(value != 0) << it as u8);
            }
        }
    }
}
