//! Kernel descriptors, as LLVM's "AMDGPUUsage" lays them out.

use super::header::{Elf, number};
use super::layout::{self, Place};
use super::relocations::Relocation;
use crate::asm::Declared;
use crate::error::quote;
use crate::{Entry, Error, Processor, Reg, Result};
use object::{Object, ObjectKind};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

pub(super) const SIZE: u64 = 64;
/// The field that holds the distance from the descriptor to the kernel's code.
pub(super) const CODE_OFFSET: Range<usize> = 16..24;

pub(super) struct Descriptor<'b> {
    pub kernel: String,
    pub place: Place,
    pub bytes: &'b [u8],
    /// Where the kernel's code starts.
    pub entry: Option<Place>,
}

/// The descriptors of a code object, in the order of their names.
pub(super) fn all<'b>(file: &Elf<'b>, relocations: &[Relocation]) -> Result<Vec<Descriptor<'b>>> {
    let places = layout::symbols(file).filter_map(|it| Some((layout::name(&it), Place::of(&it)?)));
    let places: FxHashMap<_, _> = places.collect();
    let relocated: BTreeMap<Place, Place> = relocations.iter().filter_map(|it| Some((it.place, it.aim?))).collect();
    let kernels = places.iter().filter_map(|(name, &place)| Some((name.strip_suffix(".kd")?, place)));
    let read = |(kernel, place): (&str, Place)| {
        let cut = || Error::new(format!("the descriptor of {} is cut short", quote(kernel)));
        let (bytes, field) = (place.bytes(file, SIZE).ok_or_else(cut)?, CODE_OFFSET.start as i64);
        let entry = match file.kind() {
            ObjectKind::Relocatable => relocated.get(&place.plus(field)).map(|aim| aim.plus(-field)),
            _ => Place::loaded_at(file, place.address.wrapping_add(number(&bytes[CODE_OFFSET]))),
        };
        let entry = entry.filter(|it| it.is_code(file)).or(places.get(kernel).copied());
        Ok(Descriptor { kernel: kernel.to_owned(), place, bytes, entry })
    };
    itertools::sorted(kernels).map(read).collect()
}

impl Descriptor<'_> {
    fn bits(&self, byte: usize, first: u32, width: u32) -> u32 {
        number(&self.bytes[byte..byte + 4]) as u32 >> first & ((1 << width) - 1)
    }

    /// Its bytes but for the distance to the code, which changes with the code.
    pub fn without_offset(&self) -> Vec<u8> {
        [&self.bytes[..CODE_OFFSET.start], &self.bytes[CODE_OFFSET.end..]].concat()
    }

    pub fn user_sgprs(&self) -> u32 {
        self.bits(52, 1, 5)
    }

    /// What it says of the lanes in a wave, on a processor that has the choice.
    pub fn is_wave32(&self) -> bool {
        self.bits(56, 10, 1) == 1
    }

    /// Notes what it says of the function with this name.
    pub fn declare(&self, declared: &mut Declared, name: &str, processor: &Processor) {
        let bits = |byte, first, width| self.bits(byte, first, width);
        let function = declared.function(name);
        function.entry = Some(Entry::Kernel);
        function.launch.id_dimensions = Some(bits(52, 11, 2).min(2) as u8 + 1);
        // The information follows the user's SGPRs and the ids of the workgroup, unless those have registers of their own.
        let info =
            Reg::SGPRS.slice(self.user_sgprs() + bits(52, 7, 3).count_ones(), 1).filter(|_| processor.major < 12);
        function.launch.workgroup_info = (bits(52, 10, 1) == 1).then(|| info.unwrap_or(Reg::SGPRS));
        function.launch.user_sgprs = bits(56, 0, 4) as u8;
        function.preloads = bits(56, 16, 7) != 0;
        let is_wave32 = processor.has("wavefrontsize32") && self.is_wave32();
        let granule = match processor.has("1024-addressable-vgprs") {
            true => 16,
            false if is_wave32 || processor.has("gfx90a-insts") => 8,
            false => 4,
        };
        function.launch.vgprs = Some(granule * (bits(48, 0, 6) + 1));
        function.launch.lds_bytes = Some(number(&self.bytes[..4]) as u32);
        if processor.has("gfx90a-insts") {
            function.hint.set("tgsplit", bits(44, 16, 1) == 1);
            function.launch.first_agpr = Some(4 * (bits(44, 0, 6) + 1));
        }
        if processor.has("wavefrontsize32") {
            function.hint.set("wavefrontsize32", self.is_wave32());
            function.hint.set("cumode", bits(48, 29, 1) == 0);
        }
    }
}
