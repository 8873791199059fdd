//! Physical registers, as ranges of 16-bit units on one axis, so that overlap is a comparison.

use std::fmt;

/// A register or a tuple of adjacent registers.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg {
    start: u16,
    end: u16,
}

/// Registers with a name of their own: assembly name, MIR name, first word and number of words.
const NAMED: &[(&str, &str, u16, u16)] = &[
    ("vcc", "vcc", 106, 2),
    ("vcc_lo", "vcc_lo", 106, 1),
    ("vcc_hi", "vcc_hi", 107, 1),
    ("m0", "m0", 124, 1),
    ("exec", "exec", 126, 2),
    ("exec_lo", "exec_lo", 126, 1),
    ("exec_hi", "exec_hi", 127, 1),
    ("flat_scratch", "flat_scr", 128, 2),
    ("flat_scratch_lo", "flat_scr_lo", 128, 1),
    ("flat_scratch_hi", "flat_scr_hi", 129, 1),
    ("xnack_mask", "xnack_mask", 130, 2),
    ("xnack_mask_lo", "xnack_mask_lo", 130, 1),
    ("xnack_mask_hi", "xnack_mask_hi", 131, 1),
    ("tba", "tba", 132, 2),
    ("tba_lo", "tba_lo", 132, 1),
    ("tba_hi", "tba_hi", 133, 1),
    ("tma", "tma", 134, 2),
    ("tma_lo", "tma_lo", 134, 1),
    ("tma_hi", "tma_hi", 135, 1),
    ("null", "sgpr_null", 136, 1),
    ("null", "sgpr_null64", 136, 1),
    ("scc", "scc", 138, 1),
    ("scc", "src_scc", 138, 1),
    ("mode", "mode", 139, 1),
    ("vccz", "src_vccz", 140, 1),
    ("execz", "src_execz", 141, 1),
    ("lds_direct", "lds_direct", 142, 1),
    ("pops_exiting_wave_id", "src_pops_exiting_wave_id", 143, 1),
    ("shared_base", "src_shared_base", 144, 2),
    ("shared_base", "src_shared_base_lo", 144, 1),
    ("shared_limit", "src_shared_limit", 146, 2),
    ("shared_limit", "src_shared_limit_lo", 146, 1),
    ("private_base", "src_private_base", 148, 2),
    ("private_base", "src_private_base_lo", 148, 1),
    ("private_limit", "src_private_limit", 150, 2),
    ("private_limit", "src_private_limit_lo", 150, 1),
    ("flat_scratch_base_lo", "src_flat_scratch_base_lo", 152, 1),
    ("flat_scratch_base_hi", "src_flat_scratch_base_hi", 153, 1),
    ("flat_scratch_base", "src_flat_scratch_base", 152, 2),
    ("pc", "pc_reg", 154, 2),
    ("sp", "sp_reg", 156, 1),
    ("fp", "fp_reg", 157, 1),
    ("asynccnt", "asynccnt", 158, 1),
    ("tensorcnt", "tensorcnt", 159, 1),
    ("private_rsrc", "private_rsrc_reg", 160, 4),
];

/// What assembly and MIR call a register, or the prefixes that they give the numbers of a file.
struct Name {
    asm: &'static str,
    mir: &'static str,
    reg: Reg,
}

fn named() -> impl Iterator<Item = Name> {
    NAMED.iter().map(|&(asm, mir, first, count)| Name { asm, mir, reg: Reg::words(first, count) })
}

const FILES: [Name; 4] = [
    Name { asm: "v", mir: "vgpr", reg: Reg::VGPRS },
    Name { asm: "s", mir: "sgpr", reg: Reg::SGPRS },
    Name { asm: "a", mir: "agpr", reg: Reg::AGPRS },
    Name { asm: "ttmp", mir: "ttmp", reg: Reg::TTMPS },
];

impl Reg {
    /// No register: it overlaps nothing.
    pub const NONE: Reg = Reg::words(0, 0);
    /// The numbered scalar registers.
    pub const SGPRS: Reg = Reg::words(0, 106);
    /// The registers of trap handlers.
    pub const TTMPS: Reg = Reg::words(108, 16);
    /// Everything that a scalar destination can name: SGPRs, VCC, M0, EXEC and their kin.
    pub const SCALARS: Reg = Reg::words(0, 136);
    /// The vector registers.
    pub const VGPRS: Reg = Reg::words(192, 1024);
    /// The accumulation registers.
    pub const AGPRS: Reg = Reg::words(1216, 256);
    /// Vector and accumulation registers together.
    pub const VECTORS: Reg = Reg::words(192, 1280);
    /// Every register.
    pub const ALL: Reg = Reg::words(0, 1472);
    /// Both halves of VCC.
    pub const VCC: Reg = Reg::words(106, 2);
    /// M0.
    pub const M0: Reg = Reg::words(124, 1);
    /// Both halves of EXEC.
    pub const EXEC: Reg = Reg::words(126, 2);
    /// The base of scratch.
    pub const FLAT_SCRATCH: Reg = Reg::words(128, 2);
    /// The register that reads as zero and drops what is written.
    pub const NULL: Reg = Reg::words(136, 1);
    /// The scalar condition code.
    pub const SCC: Reg = Reg::words(138, 1);
    /// Whether VCC is zero.
    pub const VCCZ: Reg = Reg::words(140, 1);
    /// Whether EXEC is zero.
    pub const EXECZ: Reg = Reg::words(141, 1);
    /// The MODE register.
    pub const MODE: Reg = Reg::words(139, 1);

    /// `count` 32-bit words from word `first` of the axis.
    pub const fn words(first: u16, count: u16) -> Reg {
        Reg { start: 2 * first, end: 2 * (first + count) }
    }

    /// Registers `first..first + count` of this file, if it has them.
    pub fn slice(self, first: u32, count: u32) -> Option<Reg> {
        let fits = count > 0 && first.checked_add(count)? <= self.word_count().into();
        fits.then(|| Reg::words(self.first_word() + first as u16, count as u16))
    }

    /// The low or high 16 bits of the first word.
    pub fn half(self, high: bool) -> Reg {
        let start = (self.start & !1) + u16::from(high);
        Reg { start, end: start + 1 }
    }

    /// The smallest range around this one that starts and ends on a multiple of `words`.
    pub fn aligned(self, words: u16) -> Reg {
        Reg { start: self.start - self.start % (2 * words), end: self.end.next_multiple_of(2 * words) }
    }

    /// The same range, `words` further on.
    pub fn shifted(self, words: u16) -> Reg {
        Reg { start: self.start + 2 * words, end: self.end + 2 * words }
    }

    /// From this register's start to the end of `other`.
    pub fn through(self, other: Reg) -> Reg {
        Reg { start: self.start, end: other.end }
    }

    /// Whether the two share a bit.
    #[inline]
    pub fn overlaps(self, other: Reg) -> bool {
        self.start.max(other.start) < self.end.min(other.end)
    }

    /// Whether all of `other` lies in this range.
    pub fn contains(self, other: Reg) -> bool {
        self.start <= other.start && other.end <= self.end && other.start < other.end
    }

    /// The part that the two share.
    pub fn intersection(self, other: Reg) -> Option<Reg> {
        self.overlaps(other).then(|| Reg { start: self.start.max(other.start), end: self.end.min(other.end) })
    }

    /// The parts of this range below and above `other`.
    pub fn without(self, other: Reg) -> impl Iterator<Item = Reg> {
        let below = Reg { start: self.start, end: self.end.min(other.start) };
        let above = Reg { start: self.start.max(other.end), end: self.end };
        [below, above].into_iter().filter(|part| part.start < part.end)
    }

    /// The position of the first word on the axis.
    pub const fn first_word(self) -> u16 {
        self.start / 2
    }

    /// How many words it touches.
    pub fn word_count(self) -> u16 {
        self.end.div_ceil(2) - self.start / 2
    }

    /// The positions of its words.
    pub fn word_range(self) -> std::ops::Range<u16> {
        self.first_word()..self.first_word() + self.word_count()
    }

    /// Its width.
    pub fn bits(self) -> u32 {
        16 * u32::from(self.end - self.start)
    }

    /// Whether it is the upper half of a word.
    pub fn is_high_half(self) -> bool {
        self.start % 2 == 1
    }

    /// The register that assembly calls `name`, for those without a number.
    pub fn named(name: &str) -> Option<Reg> {
        let name = name.strip_prefix("src_").unwrap_or(name);
        named().find(|it| it.asm.eq_ignore_ascii_case(name)).map(|it| it.reg)
    }

    /// The register that assembly calls `name`, if that is a name or one number.
    pub fn single(name: &str) -> Option<Reg> {
        let (prefix, number) = name.split_at(name.find(|letter: char| letter.is_ascii_digit()).unwrap_or(0));
        Reg::file(prefix).and_then(|file| file.slice(number.parse().ok()?, 1)).or_else(|| Reg::named(name))
    }

    /// Whether it keeps what is written to it, and nothing else changes it.
    pub fn is_storage(self) -> bool {
        self == Reg::SCC || Reg::VECTORS.contains(self) || Reg::SGPRS.through(Reg::EXEC).contains(self)
    }

    /// The file that assembly writes with `prefix`.
    pub(crate) fn file(prefix: &str) -> Option<Reg> {
        let prefix = if prefix.eq_ignore_ascii_case("acc") { "a" } else { prefix };
        FILES.iter().find(|file| file.asm.eq_ignore_ascii_case(prefix)).map(|file| file.reg)
    }

    /// Reads a MIR name without its sigil, such as `vgpr0_vgpr1`.
    pub fn from_mir(name: &str) -> Option<Reg> {
        for (suffix, high) in [("_lo16", false), ("_hi16", true)] {
            if let Some(whole) = name.strip_suffix(suffix).filter(|whole| !whole.ends_with("o16")) {
                return Reg::whole_from_mir(whole).map(|reg| reg.half(high));
            }
        }
        Reg::whole_from_mir(name)
    }

    fn whole_from_mir(name: &str) -> Option<Reg> {
        let Some(file) = FILES.iter().find(|file| name.starts_with(file.mir) && !name.contains("null")) else {
            return named().find(|it| it.mir == name).map(|it| it.reg);
        };
        let mut numbers = name.split('_').map(|part| part.strip_prefix(file.mir)?.parse::<u32>().ok());
        let first = numbers.next()??;
        let count = numbers.try_fold(1, |count, number| (number?.checked_sub(first)? == count).then_some(count + 1))?;
        file.reg.slice(first, count)
    }

    /// The MIR name, without its sigil.
    pub fn mir_name(self) -> String {
        if self.bits() == 16 {
            return self.aligned(1).mir_name() + if self.is_high_half() { "_hi16" } else { "_lo16" };
        }
        match FILES.iter().find(|file| file.reg.contains(self)) {
            Some(Name { mir: prefix, reg: file, .. }) => {
                itertools::join(self.word_range().map(|word| format!("{prefix}{}", word - file.first_word())), "_")
            }
            None => named().find(|it| it.reg == self).map_or("noreg", |it| it.mir).to_owned(),
        }
    }
}

/// The assembly name.
impl fmt::Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(Name { asm: prefix, reg: file, .. }) = FILES.iter().find(|file| file.reg.contains(*self)) else {
            return f.write_str(named().find(|it| it.reg == self.aligned(1)).map_or("any register", |it| it.asm));
        };
        let first = self.first_word() - file.first_word();
        match (self.bits(), self.word_count()) {
            (16, _) => write!(f, "{prefix}{first}.{}", if self.is_high_half() { "h" } else { "l" }),
            (_, 1) => write!(f, "{prefix}{first}"),
            (_, count) => write!(f, "{prefix}[{first}:{}]", first + count - 1),
        }
    }
}

impl fmt::Debug for Reg {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
