//! The views that describe objects: those of one database in its INFORMATION_SCHEMA, and of all in ACCOUNT_USAGE.
//! Each gives the columns that vary, and its layout adds the rest.

mod others;
mod tables;

use firn_catalog::{Kind, Object};
use firn_query::{NameTest, Narrowing};
use firn_types::{Result, SqlType};
use uuid::Uuid;

use super::function::plain_name;
use super::scope::{self, Found, Like, NameFilter};
use crate::state::Outcome;
use crate::state::execution::Execution;
use crate::state::outcome::Listing;

/// What a query reads of one of the views.
pub(crate) struct Reading<'a> {
    pub run: &'a Execution<'a>,
    /// `None` in ACCOUNT_USAGE.
    pub database: Option<Object>,
    pub narrowing: &'a Narrowing,
}

impl Reading<'_> {
    /// `None` if no view here has the name.
    pub fn rows(&self, view: &str) -> Result<Option<Outcome>> {
        let all =
            |kind, prefix: &str| self.found(kind, ["CATALOG", "SCHEMA", "NAME"].map(|part| format!("{prefix}_{part}")));
        let is_of_account = self.database.is_none();
        Ok(Some(match view {
            "TABLES" => self.tables(&all(Kind::Table, "TABLE")?)?,
            "COLUMNS" => self.columns(&all(Kind::Table, "TABLE")?)?,
            "TABLE_STORAGE_METRICS" => self.storage(&all(Kind::Table, "TABLE")?)?,
            "VIEWS" => self.views(all(Kind::Table, "TABLE")?),
            "EXTERNAL_TABLES" => self.external_tables(&all(Kind::Table, "TABLE")?)?,
            "EVENT_TABLES" => self.event_tables(all(Kind::Table, "TABLE")?),
            "TABLE_CONSTRAINTS" => self.constraints(&all(Kind::Table, "TABLE")?)?,
            "REFERENTIAL_CONSTRAINTS" => self.references(
                &self.found(Kind::Table, ["CONSTRAINT_CATALOG", "CONSTRAINT_SCHEMA", ""].map(String::from))?,
            )?,
            "SEQUENCES" => self.sequences(&all(Kind::Sequence, "SEQUENCE")?)?,
            "STAGES" => self.stages(&all(Kind::Stage, "STAGE")?),
            "FILE_FORMATS" => self.file_formats(&all(Kind::FileFormat, "FILE_FORMAT")?)?,
            "PIPES" => self.pipes(&all(Kind::Pipe, "PIPE")?),
            "FUNCTIONS" => self.routines("FUNCTION", &self.found(Kind::Function, Default::default())?)?,
            "PROCEDURES" => self.routines("PROCEDURE", &self.found(Kind::Procedure, Default::default())?)?,
            "SCHEMATA" => self.schemas(&self.found(Kind::Schema, Default::default())?),
            "DATABASES" => self.databases(&scope::select(self.run.session, Kind::Database, None)?),
            "INFORMATION_SCHEMA_CATALOG_NAME" if !is_of_account => {
                Listing::of(self.database.as_slice()).text("CATALOG_NAME", |own| &own.name).finish()
            }
            "USERS" if is_of_account => self.users()?,
            "ROLES" if is_of_account => self.roles()?,
            "TAGS" if is_of_account => self.tags(&self.found(Kind::Tag, Default::default())?),
            _ => return Ok(None),
        }))
    }

    /// `columns` are those of the view that have the names of the database, the schema and the object.
    fn found(&self, kind: Kind, columns: [String; 3]) -> Result<Vec<Found>> {
        let filter = |column: &String| -> Result<NameFilter> {
            let Some(NameTest { texts, is_like, .. }) = self.narrowing.0.iter().find(|test| test.column == *column)
            else {
                return Ok(NameFilter::Any);
            };
            Ok(if *is_like {
                NameFilter::Like(Like::new(texts.first().map(String::as_str))?)
            } else {
                NameFilter::Among(texts.clone())
            })
        };
        let filters = [filter(&columns[0])?, filter(&columns[1])?, filter(&columns[2])?];
        scope::narrowed(self.run.session, self.database.clone(), kind, filters)
    }

    /// Starts a listing with the names of each item's object, and in ACCOUNT_USAGE their ids.
    fn named<'a, T>(&self, items: &'a [T], prefix: &str, found: impl Fn(&'a T) -> &'a Found) -> Listing<'a, T> {
        let listing = Listing::of(items)
            .text(&format!("{prefix}_CATALOG"), |item| &found(item).database)
            .text(&format!("{prefix}_SCHEMA"), |item| &found(item).schema)
            .text(&format!("{prefix}_NAME"), |item| plain_name(&found(item).object));
        if self.database.is_some() {
            return listing;
        }
        let database =
            |item| self.run.session.catalog.get(found(item).object.parent).ok()?.map(|schema| number(schema.parent));
        listing
            .integer(&format!("{prefix}_ID"), |item| number(found(item).object.id))
            .integer(&format!("{prefix}_SCHEMA_ID"), |item| number(found(item).object.parent))
            .integer(&format!("{prefix}_CATALOG_ID"), database)
    }

    /// The same, with what every object has.
    fn about<'a, T>(&self, items: &'a [T], prefix: &str, found: impl Fn(&'a T) -> &'a Found) -> Listing<'a, T> {
        self.named(items, prefix, &found)
            .text(&format!("{prefix}_OWNER"), |item| &found(item).owner)
            .instant("CREATED", |item| found(item).object.created_on)
            .optional_text("COMMENT", |item| found(item).object.comment.as_ref())
    }
}

/// Snowflake's ids are numbers. The low bits of firn's are random, and JavaScript holds 53.
fn number(id: Uuid) -> i64 {
    (id.as_u128() & ((1 << 53) - 1)) as i64
}

pub(crate) fn yes_or_no(holds: bool) -> &'static str {
    if holds { "YES" } else { "NO" }
}

impl<'a, T> Listing<'a, T> {
    /// DATA_TYPE, and its sizes.
    fn typed(self, sql_type: impl Fn(&'a T) -> Option<SqlType>) -> Self {
        let digits = |item| match sql_type(item)? {
            SqlType::Integer => Some((38, 0)),
            SqlType::Number { precision, scale } => Some((u64::from(precision), u64::from(scale))),
            _ => None,
        };
        let length = |item, bytes_of_character: u64| match sql_type(item)? {
            SqlType::Varchar { length, .. } => Some(bytes_of_character * u64::from(length)),
            SqlType::Binary { length } => Some(u64::from(length)),
            _ => None,
        };
        self.optional_text("DATA_TYPE", |item| {
            Some(firn_syntax::type_family(sql_type(item)?).replace("VARCHAR", "TEXT"))
        })
        .count("CHARACTER_MAXIMUM_LENGTH", |item| length(item, 1))
        .count("CHARACTER_OCTET_LENGTH", |item| {
            length(item, 4).map(|bytes| bytes.min(firn_types::MAX_VARCHAR_LENGTH.into()))
        })
        .count("NUMERIC_PRECISION", |item| digits(item).map(|(precision, _)| precision))
        .count("NUMERIC_PRECISION_RADIX", |item| digits(item).map(|_| 10))
        .count("NUMERIC_SCALE", |item| digits(item).map(|(_, scale)| scale))
    }
}
