//! Shows the results of the studies as plots, tables and a page of the manual.

pub mod figures;
pub mod page;
mod svg;
pub mod table;
