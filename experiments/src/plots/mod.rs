//! Shows the results of the studies as plots and tables.

pub mod figures;
mod svg;
pub mod table;
