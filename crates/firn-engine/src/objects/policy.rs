//! STORAGE_SERIALIZATION_POLICY, which says what encodings OPTIMIZE may use.

use firn_syntax::ObjectName;
use firn_types::{Options, Result};

use super::table;
use crate::state::execution::Execution;
use crate::state::locks::Writing;

pub(crate) const SETTING: &str = "STORAGE_SERIALIZATION_POLICY";

/// Whether it is OPTIMIZED, if it is given.
pub(crate) fn chosen(options: &Options) -> Result<Option<bool>> {
    options.get(SETTING).map(|setting| setting.choice(&[("COMPATIBLE", false), ("OPTIMIZED", true)])).transpose()
}

pub(crate) fn set(run: &Execution, name: &ObjectName, is_optimized: Option<bool>) -> Result<()> {
    let Some(is_optimized) = is_optimized else { return Ok(()) };
    let (_, mut table) = table::open(run, name, Writing::Columns)?;
    table.alter_design(|design| {
        design.is_optimized = is_optimized;
        Ok(())
    })?;
    table::pass_on_warnings(run, &mut table);
    Ok(())
}
