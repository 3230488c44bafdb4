//! The values that tags have on objects and columns.

use firn_types::Result;
use rusqlite::{Params, params};
use uuid::Uuid;

use crate::catalog::id_in;
use crate::{Catalog, Transaction};

const WHOLE_OBJECT: i32 = -1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tagged {
    pub object: Uuid,
    /// A column's id.
    pub field: Option<i32>,
    pub tag: Uuid,
    pub value: String,
}

impl Catalog {
    /// With those of its columns.
    pub fn tags_on(&self, object: Uuid) -> Result<Vec<Tagged>> {
        self.tagged("object = ?", [object.to_string()])
    }

    pub fn all_tagged(&self) -> Result<Vec<Tagged>> {
        self.tagged("1", [])
    }

    fn tagged(&self, condition: &str, values: impl Params) -> Result<Vec<Tagged>> {
        self.rows(&format!("SELECT * FROM tags WHERE {condition}"), values, |row| {
            let field = Some(row.get(1)?).filter(|field| *field != WHOLE_OBJECT);
            Ok(Tagged { object: id_in(row, 0)?, field, tag: id_in(row, 2)?, value: row.get(3)? })
        })
    }
}

impl Transaction<'_> {
    /// With no value, the tag is taken off.
    pub fn set_tag(&self, object: Uuid, field: Option<i32>, tag: Uuid, value: Option<&str>) -> Result<()> {
        let (object, field, tag) = (object.to_string(), field.unwrap_or(WHOLE_OBJECT), tag.to_string());
        self.execute("DELETE FROM tags WHERE (object, field, tag) = (?, ?, ?)", params![object, field, tag])?;
        value.map_or(Ok(()), |value| {
            self.execute("INSERT INTO tags VALUES (?, ?, ?, ?)", params![object, field, tag, value])
        })
    }
}
