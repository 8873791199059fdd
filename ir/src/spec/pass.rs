//! The groups of rules, and the passes of LLVM that are to keep them.

/// The four groups of rules that `check --only` selects.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    serde::Deserialize,
    serde::Serialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RuleFamily {
    /// What LLVM's si-insert-waitcnts looks after.
    Counters,
    /// What LLVM's hazard recognizer looks after.
    #[default]
    WaitStates,
    /// What atomics, fences and barriers need.
    Ordering,
    /// What the waves of a workgroup must not do to each other. No pass of a compiler looks after that.
    Races,
}

/// A pass of LLVM that can be validated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
#[serde(try_from = "String")]
pub enum Pass {
    /// Refinement alone.
    LoadStoreOpt,
    /// Ordering is safe.
    MemoryLegalizer,
    /// Counters are safe, and hard waits are kept.
    InsertWaitcnts,
    /// The wait-state rules hold, but for those of the next.
    HazardRecognizer,
    /// The rules on gfx12's reads of SGPRs hold.
    WaitSgprHazards,
    /// Refinement alone.
    FoldOperands,
    /// Refinement alone.
    ShrinkInstructions,
    /// Refinement alone.
    Coalescer,
    /// Refinement alone.
    Scheduler,
    /// Refinement alone.
    PostScheduler,
    /// Refinement alone.
    PreEmitPeephole,
}

impl Pass {
    /// The passes that place waits or merge accesses, in the order in which they run.
    pub const ALL: [Pass; 5] = [
        Pass::LoadStoreOpt,
        Pass::MemoryLegalizer,
        Pass::InsertWaitcnts,
        Pass::HazardRecognizer,
        Pass::WaitSgprHazards,
    ];

    /// The passes that rewrite or reorder other instructions, in the order in which they first run.
    pub const REARRANGING: [Pass; 6] = [
        Pass::FoldOperands,
        Pass::ShrinkInstructions,
        Pass::Coalescer,
        Pass::Scheduler,
        Pass::PostScheduler,
        Pass::PreEmitPeephole,
    ];

    /// Whether it is one of [`Pass::REARRANGING`].
    pub fn rearranges(self) -> bool {
        Pass::REARRANGING.contains(&self)
    }

    /// Whether it runs after si-insert-waitcnts.
    pub fn follows_waits(self) -> bool {
        matches!(self, Pass::PreEmitPeephole | Pass::HazardRecognizer | Pass::WaitSgprHazards)
    }

    /// The pass that keeps a group's rules, unless a rule names another.
    pub(super) fn of(family: RuleFamily) -> Pass {
        match family {
            RuleFamily::Counters => Pass::InsertWaitcnts,
            RuleFamily::WaitStates => Pass::HazardRecognizer,
            RuleFamily::Ordering | RuleFamily::Races => Pass::MemoryLegalizer,
        }
    }

    /// Its name on llc's command line.
    pub fn name(self) -> &'static str {
        match self {
            Pass::LoadStoreOpt => "si-load-store-opt",
            Pass::MemoryLegalizer => "si-memory-legalizer",
            Pass::InsertWaitcnts => "si-insert-waitcnts",
            Pass::HazardRecognizer => "post-RA-hazard-rec",
            Pass::WaitSgprHazards => "amdgpu-wait-sgpr-hazards",
            Pass::FoldOperands => "si-fold-operands",
            Pass::ShrinkInstructions => "si-shrink-instructions",
            Pass::Coalescer => "register-coalescer",
            Pass::Scheduler => "machine-scheduler",
            Pass::PostScheduler => "postmisched",
            Pass::PreEmitPeephole => "si-pre-emit-peephole",
        }
    }
}

impl std::str::FromStr for Pass {
    type Err = String;

    fn from_str(name: &str) -> Result<Pass, String> {
        let all = || Pass::ALL.into_iter().chain(Pass::REARRANGING);
        let known = all().find(|pass| pass.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| format!("the passes are {}", itertools::join(all().map(Pass::name), ", ")))
    }
}

impl TryFrom<String> for Pass {
    type Error = String;

    fn try_from(name: String) -> Result<Pass, String> {
        name.parse()
    }
}
