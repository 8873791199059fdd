//! What users run against their own llc: `audit`, `gen-tests`, `hunt` and `reduce`.

pub mod audit;
pub mod generate;
pub mod hunt;
pub mod lit;
pub mod reduce;
