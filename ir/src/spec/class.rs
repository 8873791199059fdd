//! The classes that waitless itself asks about. `ir/spec` defines and explains each, and may use further ones.

/// A class of the spec, named there in snake case. Its value is a number, or 0 and 1 for false and true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray, strum::EnumCount)]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum Class {
    // Whether it is understood, and what a change may do with it.
    HasMeaning, Unexpanded, Stranger, HasEffect, NoEffect, OnlyOrders, FreesRegisters, MayTrap, TouchesExceptions,
    AwaitsCompletion, OutlivesReturn, MayNeedCacheControl, WaitedForByAuthor, PassVariant, StructuresControl,
    // Issue and waits.
    Valu, WaitStates, LongestNop, LongestHazard, Padding, Filler, Hint, AluWait, PureWait, WaitsForCopies, Lowered,
    Inert, ClauseLength, WholeRegister,
    // Control.
    Leaves, RunsOtherCode, ProgramEnd, MayEndCode, BranchTest, BranchesOnZero, AddsToPc, FaultyBranchOffset, Message,
    Barrier, Atomic, Fence, Setreg, BarrierArrive, BarrierLeave, NamedBarrier, LdsBarrier,
    // Operands that its text does not show, and hidden state.
    SparesVcc, SparesScc, OmitsFlatScratch, OmitsM0, PassesQueue, ShownFlags, ShownSgprs, StackPointer, ReadsResult,
    UnlistedReads, UnstatedAddressWords, StatesAddressWidth, ImageChannels, TakesCoordinates, NewBanks, NewIndexMode, NewSkip, NewExpert,
    SetsModeOnly, LosesIndexMode, RelativeOperands, SecondSourceIsThird, IndexedWords,
    // Lanes.
    LaneWise, WritesAnyLane, KeepsOldBits, MayOverwriteAll, MaskBits, SavedExecBits, NamedExecBits, DefaultDppMask,
    RestoresLanes, RejoinsLanes, DropsLanes, KillsLanes, DiffersByWave, IdleWithoutLanes, ComparesLanes,
    // Values.
    PlainOperands, IsExact, Moves, Commutes, HasPlainSources, Symmetric, Mirrored, ShortMultiplyAdd, ReadsHalves,
    PicksFloat, MixesWidths, EncodesHighWord, ReadsIdleLanes,
    Bitwise, HasOwnForm, FoldsSigns, NarrowConstants, CutsConstants,
    ExtendsByZero, WideResult, ReadsWords, FillsAllLanes, LoadsInput, LoadsShared, MaySpill, MayReload, MayLock,
    #[strum(serialize = "reads_floats_as_f32")] ReadsFloatsAsF32,
    #[strum(serialize = "bound_ctrl_0_is_1")] BoundCtrl0Is1,
    // Memory.
    MemoryOperation, Memories, WrittenMemories, Route, OvertakenBy, Synchronises, OrdersAccesses, CacheControl,
    Invalidate, WriteBack, LeavesDirtyLines, GainsCacheBits, CacheScope, CacheHints, SettableHints, HintsLastUse,
    OnlyPrivate, GenericFlat, FlatToLds, FlatMayBeGlobal, ReadsFlatScratch, LdsDma, LdsSize, GsRegister, SplitWorkgroups,
    // The bytes of an access.
    Addressing, AddressForm, OffsetUnit, OffsetFits, LiteralOffset, OffsetsLdsToo, BoundedByM0, ChecksBaseAlone, Splits,
    PieceBytes, WholeBytes, PairStride, NeededAlignment, Conversion, FormatComponents, PacksD16,
    // Races.
    CountsAsAtomic, AsksForLdsWindow, CompletesStores, MissesFirstCache, HasKnownAddress, MovesPlainBytes, SetsUpBarrier,
    JoinsBarrier, OnlyLds, PlainDpp, Polls,
    // The register files.
    MostWaves, VgprFile, VgprGranule, SgprFile, MostSgprs,
    // The registers that it may name.
    VectorTupleAlignment, ScalarTupleAlignment, SingleVectorAlignment, NameableVgprs, FewestDynamicVgprs,
    ClobberedSources, EarlyClobber, ReplayAlignment, ScalarSources, TakesLiteral, DoubtfulOperands, DualResultBanks,
    DualSourceBanks, DualThirdBanks, DualSharesSources, DualReadsAnyBank, DualFirstWritesEarly, MayBeFirstHalf,
    MayBeSecondHalf,
}
