//! What the commands print: reports, plans and tables.

pub mod hints;
pub mod plan_comment;
pub mod plan_output;
pub mod reporter;
pub mod table;
pub mod tally;
