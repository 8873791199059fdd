//! What a kernel's descriptor provides: its arguments, its registers, and how many more of those it could declare and
//! still fit as many waves on a SIMD.

use crate::{Class, Entry, Function, Launch, Reg, Rules};

/// The fields of a descriptor that count registers.
const VGPRS: &str = "next_free_vgpr";
const FIRST_AGPR: &str = "accum_offset";
const SGPRS: &str = "next_free_sgpr";
/// How many VGPRs an instruction can name without selecting a bank.
const BANK: u32 = 256;
/// SGPRs are allocated this many at a time.
const SGPR_GRANULE: u32 = 16;

/// A number of registers for each file that can grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegisterCounts {
    /// The VGPRs, without AGPRs.
    pub vgprs: u32,
    /// The numbered SGPRs.
    pub sgprs: u32,
}

impl Launch {
    /// The fields of a descriptor that [`Launch::raised`] may change.
    pub const COUNTS: [&str; 3] = [VGPRS, FIRST_AGPR, SGPRS];
    /// The SGPRs that a wave holds beyond those that it names: VCC, FLAT_SCRATCH and XNACK_MASK.
    pub const RESERVED_SGPRS: u32 = 6;
    /// In a file that they share with the VGPRs, the AGPRs start at a multiple of this.
    pub const AGPR_ALIGNMENT: u32 = 4;

    fn number(&self, key: &str) -> Option<u32> {
        self.descriptor.get(key)?.parse().ok().filter(|&count| count <= Reg::VECTORS.word_count().into())
    }

    /// What the descriptor provides, if it says so in plain numbers.
    pub fn declared(&self) -> Option<RegisterCounts> {
        let first_agpr = if self.descriptor.contains_key(FIRST_AGPR) { self.number(FIRST_AGPR)? } else { u32::MAX };
        Some(RegisterCounts { vgprs: self.number(VGPRS)?.min(first_agpr), sgprs: self.number(SGPRS)? })
    }

    /// The launch with a descriptor and metadata that provide at least these registers, and as many AGPRs as before.
    pub fn raised(&self, counts: RegisterCounts) -> Launch {
        let (mut new, Some(old)) = (self.clone(), self.declared()) else { return self.clone() };
        let total = self.number(VGPRS).unwrap_or(old.vgprs);
        if counts.vgprs > old.vgprs {
            new.first_agpr = self.first_agpr.map(|it| it.max(counts.vgprs.next_multiple_of(Launch::AGPR_ALIGNMENT)));
            let raised = match total - old.vgprs {
                0 => counts.vgprs,
                agprs => new.first_agpr.unwrap_or(counts.vgprs) + agprs,
            };
            (new.vgprs, new.used_vgprs) = (Some(raised), self.used_vgprs.map(|_| raised));
            new.descriptor.insert(VGPRS.into(), raised.to_string());
            new.descriptor.extend(new.first_agpr.map(|it| (FIRST_AGPR.into(), it.to_string())));
        }
        if counts.sgprs > old.sgprs {
            new.used_sgprs = self.used_sgprs.map(|used| used.saturating_add(counts.sgprs - old.sgprs));
            new.descriptor.insert(SGPRS.into(), counts.sgprs.to_string());
        }
        new
    }

    /// How many waves each register file leaves room for. SGPRs count as they are declared, and as they are allocated.
    fn waves(&self, rules: &Rules) -> Option<[u32; 3]> {
        let value = |class: Class| rules.constant(class).max(1) as u32;
        let (vgprs, sgprs) = (self.number(VGPRS)?.max(1), self.number(SGPRS)? + Launch::RESERVED_SGPRS);
        let fitting = [
            value(Class::VgprFile) / vgprs.next_multiple_of(value(Class::VgprGranule)),
            value(Class::SgprFile) / sgprs,
            value(Class::SgprFile) / sgprs.next_multiple_of(SGPR_GRANULE),
        ];
        Some(fitting.map(|waves| waves.min(value(Class::MostWaves))))
    }
}

impl Function {
    /// The SGPRs in which a kernel in assembly gets the address of its arguments, and how many bytes those take.
    pub fn arguments(&self) -> Option<(Reg, u32)> {
        let number = |key: &str| self.launch.descriptor.get(key).map_or(Some(0), |it| it.parse::<u32>().ok());
        let earlier = [("private_segment_buffer", 4), ("dispatch_ptr", 2), ("queue_ptr", 2)];
        let first = earlier
            .iter()
            .map(|(name, words)| Some(number(&format!("user_sgpr_{name}")).filter(|&it| it <= 1)? * words));
        let has_pointer = self.entry == Entry::Kernel
            && number("user_sgpr_kernarg_segment_ptr")? == 1
            && self.blocks.first()?.label.is_none();
        Reg::SGPRS.slice(first.sum::<Option<u32>>()?, 2).zip(number("kernarg_size")).filter(|_| has_pointer)
    }

    /// How many registers of a file the code reaches into.
    pub fn named_registers(&self, file: Reg) -> u32 {
        let operands = self.insts.iter().flat_map(|inst| &inst.operands).filter(|it| !it.indexed);
        let ends = operands.filter_map(|it| Some(it.reg()?.intersection(file)?.word_range().end));
        ends.max().map_or(0, |end| u32::from(end - file.word_range().start))
    }

    /// The most registers that a kernel could declare before the next step of occupancy. None if its counts cannot change.
    pub fn allowance(&self, rules: &Rules) -> Option<RegisterCounts> {
        let launch = &self.launch;
        let declared = launch.declared().filter(|_| self.entry == Entry::Kernel)?;
        // The size of a wave, and so of the file, is a guess for generic code. Shared VGPRs come out of the same file.
        let is_generic = self.target.processor().name.contains("generic");
        let shares = launch.descriptor.get("shared_vgpr_count").is_some_and(|count| count != "0");
        if is_generic || shares || self.is_wave_size_open {
            return None;
        }
        let keeps_waves = |counts: RegisterCounts| launch.raised(counts).waves(rules) == launch.waves(rules);
        let most = |from: u32, to: u32, counts: &dyn Fn(u32) -> RegisterCounts| {
            let higher = Vec::from_iter(from + 1..=to);
            from + higher.partition_point(|&count| keeps_waves(counts(count))) as u32
        };
        let most_sgprs = rules.constant(Class::MostSgprs) as u32;
        Some(RegisterCounts {
            vgprs: most(declared.vgprs, BANK, &|vgprs| RegisterCounts { vgprs, ..declared }),
            sgprs: most(declared.sgprs, most_sgprs, &|sgprs| RegisterCounts { sgprs, ..declared }),
        })
    }

    /// Whether a launch is this function's own, or declares more registers at the same occupancy and is otherwise the same.
    pub fn allows(&self, launch: &Launch, rules: &Rules) -> bool {
        let is_raised = |(most, counts): (RegisterCounts, RegisterCounts)| {
            counts.vgprs <= most.vgprs && counts.sgprs <= most.sgprs && *launch == self.launch.raised(counts)
        };
        *launch == self.launch || self.allowance(rules).zip(launch.declared()).is_some_and(is_raised)
    }
}
