//! The formats in which a session writes values as text.

use serde::{Deserialize, Serialize};

use super::{BinaryFormat, DateTimeFormat};
use crate::{SqlType, Zone};

/// Each is AUTO until its parameter is set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputFormats {
    pub date: DateTimeFormat,
    pub time: DateTimeFormat,
    /// For a kind of timestamp whose own format is `None`.
    pub timestamp: DateTimeFormat,
    /// Set to `''`, it is `Some(None)`.
    pub ntz: Option<Option<DateTimeFormat>>,
    pub ltz: Option<DateTimeFormat>,
    pub tz: Option<DateTimeFormat>,
    pub binary: BinaryFormat,
}

impl OutputFormats {
    /// The format that the session has chosen for a date, a time or a timestamp, if any.
    pub fn chosen(&self, sql_type: SqlType) -> Option<&DateTimeFormat> {
        let format = match sql_type {
            SqlType::Date => &self.date,
            SqlType::Time { .. } => &self.time,
            SqlType::Timestamp { zone: Zone::Ntz, .. } => self.ntz.as_ref()?.as_ref().unwrap_or(&self.timestamp),
            SqlType::Timestamp { zone: Zone::Ltz, .. } => self.ltz.as_ref().unwrap_or(&self.timestamp),
            _ => self.tz.as_ref().unwrap_or(&self.timestamp),
        };
        Some(format).filter(|format| !format.is_auto())
    }

    /// What a cast to VARCHAR uses.
    pub fn of(&self, sql_type: SqlType) -> DateTimeFormat {
        let usual = match sql_type {
            SqlType::Date => "YYYY-MM-DD",
            SqlType::Time { .. } => "HH24:MI:SS",
            SqlType::Timestamp { zone: Zone::Ntz, .. } if self.ntz != Some(None) => "YYYY-MM-DD HH24:MI:SS.FF3",
            _ => "YYYY-MM-DD HH24:MI:SS.FF3 TZHTZM",
        };
        self.chosen(sql_type).cloned().unwrap_or_else(|| DateTimeFormat::new(usual))
    }
}
