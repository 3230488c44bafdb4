//! The statement's time.

use firn_types::{Result, SqlType, Zone};

use super::{Call, Family, Function};
use crate::typing::{Typed, literal};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Time
        .scalar(&["CURRENT_TIMESTAMP", "LOCALTIMESTAMP", "SYSTIMESTAMP", "GETDATE"], "[precision]", 0..=1, |call| {
            now(&call, SqlType::Timestamp { zone: Zone::Ltz, precision: precision(&call)? })
        })
        .stable()
        .docs("When the statement began, as a TIMESTAMP_LTZ.")
        .varying_example("select current_timestamp()"),
    Family::Time
        .scalar(&["CURRENT_TIME", "LOCALTIME"], "[precision]", 0..=1, |call| {
            now(&call, SqlType::Time { precision: precision(&call)? })
        })
        .stable()
        .docs("The time of day at which the statement began.")
        .varying_example("select current_time()"),
    Family::Time
        .scalar(&["CURRENT_DATE"], "", 0..=0, |call| now(&call, SqlType::Date))
        .stable()
        .docs("The date on which the statement began.")
        .varying_example("select current_date()"),
    Family::Time
        .scalar(&["SYSDATE"], "", 0..=0, |call| {
            Ok(literal::time(call.caster.environment.now.into(), SqlType::TIMESTAMP_NTZ))
        })
        .stable()
        .docs("When the statement began, as a TIMESTAMP_NTZ in UTC.")
        .varying_example("select sysdate()"),
];

fn precision(call: &Call<'_>) -> Result<u8> {
    Ok(call.constant(0, 0..=9)?.unwrap_or(9) as u8)
}

fn now(call: &Call<'_>, sql_type: SqlType) -> Result<Typed> {
    call.caster.cast(literal::time(call.caster.environment.now.into(), SqlType::TIMESTAMP_LTZ), sql_type)
}
