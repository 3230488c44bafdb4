//! The views of all objects but tables.

use firn_catalog::{Definition, Kind, Object, ROOT};
use firn_syntax::{Header, Returns, Scope, without_secrets};
use firn_types::{Result, SqlType};
use serde_json::Value;

use super::{Reading, number, yes_or_no};
use crate::objects::scope::{self, Found};
use crate::objects::{counter, file_format, function, retention, sequence, stage, user};
use crate::state::Outcome;
use crate::state::credentials::{self, property};
use crate::state::outcome::Listing;
use crate::state::rights::is_managed;

#[rustfmt::skip]
const FORMAT_OPTIONS: [&str; 13] = [
    "RECORD_DELIMITER", "FIELD_DELIMITER", "DATE_FORMAT", "TIME_FORMAT", "TIMESTAMP_FORMAT", "BINARY_FORMAT", "ESCAPE",
    "ESCAPE_UNENCLOSED_FIELD", "TRIM_SPACE", "FIELD_OPTIONALLY_ENCLOSED_BY", "NULL_IF", "COMPRESSION",
    "ERROR_ON_COLUMN_COUNT_MISMATCH",
];

impl Reading<'_> {
    /// `prefix` is DATABASE or SCHEMA.
    fn holders<'a>(&self, found: &'a [Found], prefix: &str) -> Listing<'a, Found> {
        let listing = Listing::of(found)
            .text(&format!("{prefix}_NAME"), |found| &found.object.name)
            .text(&format!("{prefix}_OWNER"), |found| &found.owner)
            .text("IS_TRANSIENT", |found| yes_or_no(found.object.transient))
            .count("RETENTION_TIME", |found| retention::days(self.run.session, &found.object).ok().map(u64::from))
            .instant("CREATED", |found| found.object.created_on)
            .optional_text("COMMENT", |found| found.object.comment.as_ref());
        if self.database.is_some() {
            listing
        } else {
            listing.integer(&format!("{prefix}_ID"), |found| number(found.object.id))
        }
    }

    pub(super) fn databases(&self, found: &[Found]) -> Outcome {
        self.holders(found, "DATABASE").fixed("TYPE", "STANDARD").finish()
    }

    pub(super) fn schemas(&self, found: &[Found]) -> Outcome {
        let listing = self
            .holders(found, "SCHEMA")
            .text("CATALOG_NAME", |found| &found.database)
            .text("IS_MANAGED_ACCESS", |found| yes_or_no(is_managed(&found.object)));
        if self.database.is_some() {
            listing
        } else {
            listing.integer("CATALOG_ID", |found| number(found.object.parent))
        }
        .finish()
    }

    pub(super) fn sequences(&self, found: &[Found]) -> Result<Outcome> {
        let rows = found.iter().map(|found| {
            Ok((found, sequence::numbering(&found.object), counter::peek(self.run.session, &found.object)?))
        });
        Ok(self
            .about(&rows.collect::<Result<Vec<_>>>()?, "SEQUENCE", |(found, ..)| found)
            .typed(|_| Some(SqlType::Integer))
            .text("START_VALUE", |(_, own, _)| own.start.to_string())
            .text("MINIMUM_VALUE", |_| i64::MIN.to_string())
            .text("MAXIMUM_VALUE", |_| i64::MAX.to_string())
            .text("NEXT_VALUE", |(.., next)| next.to_string())
            .text("INCREMENT", |(_, own, _)| own.step.to_string())
            .text("ORDERED", |(_, own, _)| yes_or_no(own.ordered))
            .finish())
    }

    pub(super) fn stages(&self, found: &[Found]) -> Outcome {
        self.about(found, "STAGE", |found| found)
            .optional_text("STAGE_URL", |found| stage::url(&found.object))
            .optional_text("STAGE_REGION", |found| stage::shown(&found.object, "REGION"))
            .text(
                "STAGE_TYPE",
                |found| if stage::url(&found.object).is_some() { "External Named" } else { "Internal Named" },
            )
            .optional_text("STORAGE_INTEGRATION", |found| stage::shown(&found.object, "STORAGE_INTEGRATION"))
            .finish()
    }

    pub(super) fn file_formats(&self, found: &[Found]) -> Result<Outcome> {
        let rows = found.iter().map(|found| Ok((found, file_format::as_json(&file_format::options(&found.object))?)));
        let rows: Vec<(&Found, Value)> = rows.collect::<Result<_>>()?;
        let listing = self
            .about(&rows, "FILE_FORMAT", |(found, _)| found)
            .optional_text("FILE_FORMAT_TYPE", |(_, options)| options["TYPE"].as_str())
            .count("SKIP_HEADER", |(_, options)| options["SKIP_HEADER"].as_u64());
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Ok(FORMAT_OPTIONS
            .into_iter()
            .fold(listing, |listing, name| listing.optional_text(name, |(_, options)| options.get(name).map(text)))
            .finish())
    }

    pub(super) fn pipes(&self, found: &[Found]) -> Outcome {
        let pipes = found.iter().filter_map(|found| match &found.object.definition {
            Definition::Pipe(pipe) => Some((found, pipe)),
            _ => None,
        });
        self.about(&pipes.collect::<Vec<_>>(), "PIPE", |(found, _)| found)
            .text("DEFINITION", |(_, pipe)| without_secrets(&pipe.copy))
            .text("IS_AUTOINGEST_ENABLED", |(_, pipe)| yes_or_no(pipe.auto_ingests))
            .optional_text("PATTERN", |(_, pipe)| match firn_syntax::statements(&pipe.copy).next()?.ok()?.statement {
                firn_syntax::Statement::Copy(copy) => copy.pattern,
                _ => None,
            })
            .finish()
    }

    /// `prefix` is FUNCTION or PROCEDURE.
    pub(super) fn routines(&self, prefix: &str, found: &[Found]) -> Result<Outcome> {
        let mut rows = Vec::new();
        for found in found {
            if let Definition::Function { header, body, is_secure }
            | Definition::Procedure { header, body, is_secure } = &found.object.definition
            {
                rows.push((found, Header::parse(header)?, body, *is_secure));
            }
        }
        Ok(self
            .about(&rows, prefix, |(found, ..)| found)
            .text("ARGUMENT_SIGNATURE", |(_, header, ..)| {
                function::typed_names(header.parameters.iter().map(|own| (&own.name, own.sql_type)))
            })
            .typed(
                |(_, header, ..)| {
                    if let Returns::Value { sql_type, .. } = header.returns { Some(sql_type) } else { None }
                },
            )
            .text(
                &format!("{prefix}_LANGUAGE"),
                |(_, header, ..)| if header.is_javascript { "JAVASCRIPT" } else { "SQL" },
            )
            .optional_text(&format!("{prefix}_DEFINITION"), |(found, _, body, _)| {
                (found.is_owned || !function::is_private(&found.object)).then(|| without_secrets(body))
            })
            .text("IS_NULL_CALL", |(_, header, ..)| yes_or_no(!header.is_strict))
            .text("IS_SECURE", |(.., is_secure)| yes_or_no(*is_secure))
            .finish())
    }

    pub(super) fn tags(&self, found: &[Found]) -> Outcome {
        let allowed = |tag: &Object| match &tag.definition {
            Definition::Tag { allowed_values } if !allowed_values.is_empty() => Some(allowed_values.clone().into()),
            _ => None,
        };
        self.about(found, "TAG", |found| found)
            .text("TAG_DATABASE", |found| &found.database)
            .optional_text("TAG_COMMENT", |found| found.object.comment.as_ref())
            .document("ALLOWED_VALUES", SqlType::Variant, |found| allowed(&found.object))
            .finish()
    }

    pub(super) fn users(&self) -> Result<Outcome> {
        let users = scope::select(self.run.session, Kind::User, None)?;
        let listing = principals(&users, "USER_ID")
            .text("LOGIN_NAME", |found| credentials::login_name(&found.object))
            .boolean("MUST_CHANGE_PASSWORD", |found| credentials::must_change_password(&found.object))
            .boolean("HAS_PASSWORD", |found| user::has_password(&found.object))
            .document("DISABLED", SqlType::Variant, |found| Some(credentials::is_disabled(&found.object).into()))
            .boolean("HAS_RSA_PUBLIC_KEY", |found| user::has_key(&found.object))
            .boolean(
                "HAS_PAT",
                |found| matches!(&found.object.definition, Definition::User { tokens, .. } if !tokens.is_empty()),
            )
            .boolean("HAS_MFA", |_| false);
        Ok(user::SHOWN_PROPERTIES
            .into_iter()
            .fold(listing, |listing, name| listing.optional_text(name, |found| property(&found.object, name)))
            .finish())
    }

    pub(super) fn roles(&self) -> Result<Outcome> {
        let mut roles = scope::select(self.run.session, Kind::Role, None)?;
        roles.extend(scope::select(self.run.session, Kind::DatabaseRole, Some(&Scope::Account))?);
        Ok(principals(&roles, "ROLE_ID")
            .text("ROLE_TYPE", |found| if found.object.parent == ROOT { "ROLE" } else { "DATABASE_ROLE" })
            .optional_text("ROLE_DATABASE_NAME", |found| Some(&found.database).filter(|name| !name.is_empty()))
            .finish())
    }
}

fn principals<'a>(found: &'a [Found], id: &str) -> Listing<'a, Found> {
    Listing::of(found)
        .integer(id, |found| number(found.object.id))
        .text("NAME", |found| &found.object.name)
        .instant("CREATED_ON", |found| found.object.created_on)
        .text("OWNER", |found| &found.owner)
        .optional_text("COMMENT", |found| found.object.comment.as_ref())
}
