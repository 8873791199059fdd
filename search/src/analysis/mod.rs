//! What the search knows of a function before it changes anything.

pub(crate) mod context;
pub(crate) mod dependence;
pub(crate) mod distances;
pub(crate) mod draft;
pub(crate) mod facts;
pub(crate) mod families;
pub(crate) mod hints;
pub(crate) mod pending;
pub(crate) mod ranges;
pub(crate) mod units;
pub(crate) mod variables;
