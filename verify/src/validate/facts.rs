//! The classes of `accesses.toml`, folded once for each opcode that a pair of functions has.

use std::cell::OnceCell;
use waitless_ir::spec::Formula;
use waitless_ir::{Inst, Opcode, Rules, Site};

macro_rules! facts {
    ($($fact:ident = $name:literal),* $(,)?) => {
        /// A class of the spec.
        #[derive(Clone, Copy)]
        pub enum Fact { $($fact),* }

        const NAMES: &[&str] = &[$($name),*];
    };
}

facts! {
    PureWait = "pure_wait", NoEffect = "no_effect", OnlyOrders = "only_orders", FreesRegisters = "frees_registers",
    SetsModeOnly = "sets_mode_only", HasEffect = "has_effect", BranchTest = "branch_test",
    BranchesOnZero = "branches_on_zero", ReadsPc = "reads_pc", LaneWise = "lane_wise",
    WritesAnyLane = "writes_any_lane", KeepsOldBits = "keeps_old_bits", Commutes = "commutes", Moves = "moves",
    Swaps = "swaps", Adds = "adds", GivesCarry = "gives_carry", TakesCarry = "takes_carry",
    ShiftsAndAdds = "shifts_and_adds", Addressing = "addressing", OffsetUnit = "offset_unit",
    AddressForm = "address_form", BoundedByM0 = "bounded_by_m0", OffsetsLdsToo = "offsets_lds_too",
    OffsetFits = "offset_fits", Conversion = "conversion", Splits = "splits", PieceBytes = "piece_bytes",
    WholeBytes = "whole_bytes", PairStride = "pair_stride", NeededAlignment = "needed_alignment",
    PacksD16 = "packs_d16", OrdersAccesses = "orders_accesses", GainsCacheBits = "gains_cache_bits",
    CacheScope = "cache_scope", CacheHints = "cache_hints", GenericFlat = "generic_flat",
    WaitsForCopies = "waits_for_copies", LdsDma = "lds_dma", AddsToPc = "adds_to_pc",
    ProgramEnd = "program_end", WaitedForByAuthor = "waited_for_by_author", ShownSgprs = "shown_sgprs",
    UnlistedReads = "unlisted_reads", StackPointer = "stack_pointer", DefaultDppMask = "default_dpp_mask",
    MayOverwriteAll = "may_overwrite_all", ReadsFlatScratch = "reads_flat_scratch",
    ChecksBaseAlone = "checks_base_alone", VectorTupleAlignment = "vector_tuple_alignment",
    ScalarTupleAlignment = "scalar_tuple_alignment", NameableVgprs = "nameable_vgprs",
    ClobberedSources = "clobbered_sources", DualResultBanks = "dual_result_banks",
    DualSourceBanks = "dual_source_banks", DualThirdBanks = "dual_third_banks",
    DualSharesSources = "dual_shares_sources", DualReadsAnyBank = "dual_reads_any_bank",
    DualFirstWritesEarly = "dual_first_writes_early",
    MayBeFirstHalf = "may_be_first_half",
    MayBeSecondHalf = "may_be_second_half",
    ScalarSources = "scalar_sources",
    TakesLiteral = "takes_literal",
    SingleVectorAlignment = "single_vector_alignment",
    ReplayAlignment = "replay_alignment",
    FoldsSigns = "folds_signs",
    DoubtfulOperands = "doubtful_operands",
    FewestDynamicVgprs = "fewest_dynamic_vgprs",
    SettableHints = "settable_hints",
    HintsLastUse = "hints_last_use",
}

type Folded = [OnceCell<Formula>; NAMES.len()];

/// Answers questions about instructions.
pub struct Facts<'r> {
    pub rules: &'r Rules,
    folded: Vec<OnceCell<Box<Folded>>>,
}

impl<'r> Facts<'r> {
    pub fn new(rules: &'r Rules) -> Self {
        Facts { rules, folded: (0..Opcode::count()).map(|_| OnceCell::new()).collect() }
    }

    pub fn value(&self, fact: Fact, inst: &Inst) -> i64 {
        let folded = &self.folded[usize::from(inst.opcode.id)];
        let folded = folded.get_or_init(|| Box::new(std::array::from_fn(|_| OnceCell::new())));
        // A user's spec can replace a built-in class, but cannot remove one.
        let fold = || self.rules.class_for(NAMES[fact as usize], inst.opcode).expect("a built-in class");
        folded[fact as usize].get_or_init(fold).value(Site::alone(inst))
    }

    pub fn holds(&self, fact: Fact, inst: &Inst) -> bool {
        self.value(fact, inst) != 0
    }
}
