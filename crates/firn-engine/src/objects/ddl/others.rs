//! The definitions of all but tables, views and what holds them.

use firn_catalog::{Definition, Kind, Object, StreamMode, Task};
use firn_syntax::{ObjectKind, quote_identifier, quote_text, without_secrets};
use firn_types::{Code, Error, Result};

use super::options::clauses;
use super::{Script, comment, flag, is_private};
use crate::state::bound::{Access, Privilege};
use crate::state::monitor::Monitor;
use crate::state::privileges::class_of;

impl Script<'_> {
    pub(super) fn other(&self, object: &Object) -> Result<String> {
        if is_private(object) {
            self.run.session.authorise(&Access::of(object, Privilege::Ownership))?;
        }
        let class = match object.definition {
            Definition::StorageIntegration { .. } => ObjectKind::StorageIntegration,
            Definition::CatalogIntegration { .. } => ObjectKind::CatalogIntegration,
            Definition::NotificationIntegration { .. } => ObjectKind::NotificationIntegration,
            _ => class_of(object),
        };
        let is_secure = matches!(
            object.definition,
            Definition::Function { is_secure: true, .. } | Definition::Procedure { is_secure: true, .. }
        );
        let modifiers = flag(object.temporary, "temporary") + &flag(is_secure, "secure");
        let (class, name) = (class.to_string().to_lowercase(), self.name(object)?);
        Ok(format!("create or replace{modifiers} {class} {name}{};", self.after_name(object)?))
    }

    fn after_name(&self, object: &Object) -> Result<String> {
        let comment = comment(object);
        Ok(match &object.definition {
            Definition::Sequence { start, step, ordered, .. } => {
                format!(
                    " start with {start} increment by {step} {}{comment}",
                    if *ordered { "order" } else { "noorder" }
                )
            }
            Definition::Stage { url, access, directory, .. } => {
                let url = url.iter().map(|url| format!(" URL = {}", quote_text(url))).collect::<String>();
                let directory = directory.map(|own| {
                    format!(" DIRECTORY = (ENABLE = TRUE{})", flag(own.auto_refresh, "AUTO_REFRESH = TRUE"))
                });
                format!(
                    "{url}{}{}{}{comment}",
                    clauses(access),
                    directory.unwrap_or_default(),
                    self.load_defaults(object, "")?
                )
            }
            Definition::Monitor { options } => {
                let (mut options, triggers) = (options.clone(), Monitor::of(object)?.triggers);
                options.remove("TRIGGERS");
                let all: String =
                    triggers.iter().map(|(percent, action)| format!(" ON {percent} PERCENT DO {action}")).collect();
                format!("{}{comment}{}{all}", clauses(&options), flag(!all.is_empty(), "TRIGGERS"))
            }
            Definition::FileFormat { options }
            | Definition::Warehouse { options }
            | Definition::Volume { options }
            | Definition::StorageIntegration { options }
            | Definition::CatalogIntegration { options }
            | Definition::NotificationIntegration { options }
            | Definition::User { options, .. } => clauses(options) + &comment,
            Definition::Function { header, body, .. } | Definition::Procedure { header, body, .. } => {
                let body = without_secrets(body);
                let body =
                    if body.contains("$$") || body.ends_with('$') { quote_text(&body) } else { format!("$${body}$$") };
                // The header has any comment that it was made with.
                let types = &object.name[crate::objects::function::plain_name(object).len()..];
                let later = object.comment.as_deref().map(quote_text).filter(|text| !header.contains(text));
                let name = self.name(object)?;
                let later = later.map(|text| {
                    format!(";\ncomment on {} {name}{types} is {text}", class_of(object).to_string().to_lowercase())
                });
                format!("{}\nas {body}{}", without_secrets(header), later.unwrap_or_default())
            }
            Definition::Task(task) => self.task(object, task)?,
            Definition::Alert(task) => {
                let condition = without_secrets(task.condition.as_deref().unwrap_or_default());
                format!(
                    "{}{comment}\nif (exists ({condition}))\nthen {}",
                    clauses(&task.options),
                    without_secrets(&task.body)
                )
            }
            Definition::Pipe(pipe) => {
                let errors = pipe
                    .error_integration
                    .iter()
                    .map(|name| format!(" ERROR_INTEGRATION = {}", quote_identifier(name)));
                let (auto, errors) = (flag(pipe.auto_ingests, "AUTO_INGEST = TRUE"), errors.collect::<String>());
                let queue = pipe
                    .queue
                    .iter()
                    .map(|name| format!(" INTEGRATION = {}", quote_text(&firn_syntax::quote_identifier(name))));
                let errors = errors + &queue.collect::<String>();
                format!("{auto}{errors}{comment} as {}", without_secrets(&pipe.copy))
            }
            Definition::Stream(stream) => {
                let rights = self.run.session.rights()?;
                let source =
                    self.run.session.catalog.get(stream.source.table)?.filter(|own| rights.reaches(own) == Ok(true));
                let gone = || {
                    Error::compilation(
                        Code::NOT_FOUND,
                        format!("The source of stream '{}' does not exist or not authorized.", object.name),
                    )
                };
                let source = source.ok_or_else(gone)?;
                let class = match class_of(&source) {
                    class @ (ObjectKind::View | ObjectKind::ExternalTable | ObjectKind::DynamicTable) => class,
                    _ if source.kind() == Kind::Stage => ObjectKind::Stage,
                    _ => ObjectKind::Table,
                };
                let flags = flag(stream.mode == StreamMode::AppendOnly, "APPEND_ONLY = TRUE")
                    + &flag(stream.mode == StreamMode::InsertOnly, "INSERT_ONLY = TRUE")
                    + &flag(stream.has_initial_rows, "SHOW_INITIAL_ROWS = TRUE");
                let source = self.reference(object, source.parent, &source.name)?;
                format!(" on {} {source}{flags}{comment}", class.to_string().to_lowercase())
            }
            Definition::Tag { allowed_values } => {
                let values: Vec<String> = allowed_values.iter().map(|value| quote_text(value)).collect();
                flag(!values.is_empty(), &format!("allowed_values {}", values.join(", "))) + &comment
            }
            Definition::LifecyclePolicy(policy) => {
                let typed = |(name, own): &(String, firn_types::SqlType)| {
                    format!("{} {own}", firn_syntax::quote_identifier(name))
                };
                let arguments = policy.arguments.iter().map(typed).collect::<Vec<_>>().join(", ");
                let terms = policy.tier.as_ref().zip(policy.days);
                let terms = terms.map(|(tier, days)| format!(" ARCHIVE_TIER = {tier} ARCHIVE_FOR_DAYS = {days}"));
                format!(" as ({arguments}) returns boolean -> {}{}{comment}", policy.body, terms.unwrap_or_default())
            }
            Definition::Role | Definition::DatabaseRole => comment,
            Definition::Database | Definition::Schema { .. } | Definition::Table { .. } => {
                return Err(Error::internal("tables and what holds them are written elsewhere"));
            }
        })
    }

    fn task(&self, object: &Object, task: &Task) -> Result<String> {
        let name = |name: &String| self.reference(object, object.parent, name);
        let (mut options, after) = (task.options.clone(), task.after.iter().map(name).collect::<Result<Vec<_>>>()?);
        options.remove("FINALIZE");
        let parts = [
            task.finalizes.as_ref().map(name).transpose()?.map(|root| format!(" FINALIZE = {root}")),
            (!after.is_empty()).then(|| format!("\nafter {}", after.join(", "))),
            task.condition.as_ref().map(|condition| format!("\nwhen {}", without_secrets(condition))),
        ];
        let parts: String = parts.into_iter().flatten().collect();
        Ok(format!("{}{}{parts}\nas {}", clauses(&options), comment(object), without_secrets(&task.body)))
    }
}
