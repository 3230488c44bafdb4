//! The definitions of tables and views.

use firn_catalog::{Definition, External, Foreign, Key, Kind, Object, ROOT, Snapshot, Storage};
use firn_syntax::{Identity, quote_identifier, quote_text, without_secrets};
use firn_table::Design;
use firn_types::{Code, Column, Error, Result, Setting, VariantStorage};

use super::options::clauses;
use super::{Script, comment, flag, is_private, retention};
use crate::objects::column::{self, Described};
use crate::objects::constraints::{self, Live};
use crate::objects::{dynamic, events, scope, table, volume};
use crate::state::bound::{Access, Privilege};
use crate::state::privileges::class_of;

fn list(clause: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<String> = items.into_iter().collect();
    flag(!items.is_empty(), &format!("{clause} ({})", items.join(", ")))
}

fn quoted(names: &[String]) -> impl Iterator<Item = String> {
    names.iter().map(|name| quote_identifier(name))
}

fn elements(all: impl Iterator<Item = String>) -> String {
    format!("(\n\t{}\n)", all.collect::<Vec<_>>().join(",\n\t"))
}

fn with_comment(text: String, column: &Column) -> String {
    column.comment.iter().fold(text, |text, comment| format!("{text} COMMENT {}", quote_text(comment)))
}

fn definition(Described { column, expression }: &Described) -> String {
    let value = match (expression, &column.default) {
        (Some(expression), _) => format!(" AS {expression}"),
        (_, Some(identity)) if Identity::of(column).is_some() => format!(" {identity}"),
        (_, default) => default.iter().map(|text| format!(" DEFAULT {text}")).collect(),
    };
    let text =
        format!("{} {}{}{value}", quote_identifier(&column.name), column.sql_type, flag(!column.nullable, "NOT NULL"));
    with_comment(text, column)
}

impl Script<'_> {
    pub(super) fn table(&mut self, object: &Object) -> Result<String> {
        let (session, name, comment) = (&*self.run.session, self.name(object)?, comment(object));
        if is_private(object) {
            session.authorise(&Access::of(object, Privilege::Ownership))?;
        }
        let is_owned = session.rights()?.owns(object);
        let shown = |query: &String| if is_owned { query.clone() } else { without_secrets(query) };
        let only_name = |column: &Column| with_comment(quote_identifier(&column.name), column);
        let persistence = if object.temporary {
            " TEMPORARY"
        } else if object.transient {
            " TRANSIENT"
        } else {
            ""
        };
        let secure = flag(is_private(object), "secure");
        match table::storage(object) {
            Storage::View(view) => {
                let (temporary, columns) =
                    (flag(object.temporary, "temporary"), elements(view.columns.iter().map(only_name)));
                return Ok(format!(
                    "create or replace{secure}{temporary} view {name}{columns}{comment} as {};",
                    shown(&view.query)
                ));
            }
            Storage::External(external) => {
                return Ok(format!(
                    "create or replace external table {name}{}{comment};",
                    self.external(object, external)?
                ));
            }
            Storage::Foreign(foreign) => {
                return Ok(format!("create or replace iceberg table {name}{}{comment};", self.foreign(foreign)?));
            }
            _ => {}
        }
        let dropped = || Error::compilation(Code::NOT_FOUND, "A table was dropped while the statement ran.");
        let design = table::open_unless_dropped(self.run, object)?.ok_or_else(dropped)?.design();
        let (columns, keys) =
            (column::described(self.run, object)?.ok_or_else(dropped)?, list("cluster by", design.cluster_by.clone()));
        let (class, retention) = (class_of(object), retention(object));
        if let Some(own) = dynamic::of(object) {
            let columns = elements(
                columns
                    .iter()
                    .map(|known| if own.declares_types { definition(known) } else { only_name(&known.column) }),
            );
            let (class, options) = (class.to_string().to_lowercase(), clauses(&own.options));
            let transient = flag(object.transient && !own.is_view, "transient");
            return Ok(format!(
                "create or replace{secure}{transient} {class} {name}{columns}{options}{keys}{retention}{comment} as {};",
                shown(&own.query)
            ));
        }
        if events::is_event_table(object) {
            return Ok(format!("create or replace event table {name}{keys}{retention}{comment};"));
        }
        self.policy(object, &columns)?;
        let elements = elements(columns.iter().map(definition).chain(self.constraints(object)?));
        let settings = self.place(object)? + &settings(object, &design) + &self.load_defaults(object, "STAGE_")?;
        Ok(format!("create or replace{persistence} {class} {name}{keys} {elements}{retention}{settings}{comment};"))
    }

    fn policy(&mut self, object: &Object, columns: &[Described]) -> Result<()> {
        let session = &*self.run.session;
        let Some(attached) = crate::objects::lifecycle::attachment(object) else { return Ok(()) };
        let Some(policy) = session.visible(session.catalog.get(attached.policy)?.into_iter().collect())?.pop() else {
            return Ok(());
        };
        let stored = |id: &i32| columns.iter().find(|own| own.expression.is_none() && own.column.id == *id);
        let on = list("on", attached.columns.iter().filter_map(stored).map(|own| quote_identifier(&own.column.name)));
        let schema = scope::found(session, object.clone())?.schema;
        let place =
            flag(!self.is_qualified && object.id != self.root, &format!("use schema {};", quote_identifier(&schema)));
        let (name, policy) = (self.name(object)?, self.reference(object, policy.parent, &policy.name)?);
        self.last.push(
            format!("{place} alter table {name} add storage lifecycle policy {policy}{on};").trim_start().to_owned(),
        );
        Ok(())
    }

    /// Among other tables, foreign keys are added last.
    fn constraints(&mut self, object: &Object) -> Result<Vec<String>> {
        let (found, mut inline) = ([scope::found(self.run.session, object.clone())?], Vec::new());
        for Live { constraint, columns, target, .. } in constraints::live(self.run, &found)? {
            let mut text =
                flag(constraints::is_named(constraint), &format!("constraint {}", quote_identifier(&constraint.name)));
            text += &list(&constraints::kind(constraint).to_string().to_lowercase(), quoted(&columns));
            if let Some(target) = target {
                let table = self.reference(object, target.table.object.parent, &target.table.object.name)?;
                text += &list(&format!("references {table}"), quoted(&target.columns));
                for (event, action) in
                    [("update", &target.reference.on_update), ("delete", &target.reference.on_delete)]
                {
                    text += &flag(action != "NO ACTION", &format!("on {event} {action}"));
                }
            }
            text += &flag(constraint.relies, "rely");
            text.extend(constraint.comment.iter().map(|comment| format!(" COMMENT {}", quote_text(comment))));
            if matches!(constraint.key, Key::Foreign(_)) && object.id != self.root {
                let place = flag(!self.is_qualified, &format!("use schema {};", quote_identifier(&found[0].schema)));
                self.last
                    .push(format!("{place} alter table {} add{text};", self.name(object)?).trim_start().to_owned());
            } else {
                inline.push(text.trim_start().to_owned());
            }
        }
        Ok(inline)
    }

    fn place(&self, object: &Object) -> Result<String> {
        Ok(match table::storage(object) {
            Storage::Located { url } => format!(" LOCATION {}", quote_text(url)),
            Storage::Volume { volume, url } => {
                let base = url.strip_prefix(volume::open(self.run.session, volume)?.stage.url()).unwrap_or_default();
                format!(" EXTERNAL_VOLUME = {} BASE_LOCATION = {}", quote_identifier(volume), quote_text(base))
            }
            _ => String::new(),
        })
    }

    fn external(&self, object: &Object, external: &External) -> Result<String> {
        let described = |own: &firn_catalog::ExternalColumn| Described {
            column: own.column.clone(),
            expression: Some(own.expression.clone()),
        };
        let columns = flag(
            !external.columns.is_empty(),
            &elements(external.columns.iter().map(described).map(|own| definition(&own))),
        );
        let location =
            format!("@{}/{}", self.reference(object, external.stage.schema, &external.stage.name)?, external.folder);
        let pattern: String =
            external.pattern.iter().map(|pattern| format!(" PATTERN = {}", quote_text(pattern))).collect();
        Ok(format!(
            "{columns}{} LOCATION = {} FILE_FORMAT = {}{pattern} AUTO_REFRESH = {}",
            list("partition by", quoted(&external.partition_by)),
            quote_text(&location),
            self.file_format(object, &external.format)?,
            external.auto_refresh
        ))
    }

    /// Any catalog integration of the table's format will do.
    fn foreign(&self, foreign: &Foreign) -> Result<String> {
        let (format, folder, rest) = match &foreign.snapshot {
            Snapshot::Catalog { integration, namespace, name, metadata } => {
                return Ok(format!(
                    " EXTERNAL_VOLUME = {} CATALOG = {} CATALOG_NAMESPACE = {} CATALOG_TABLE_NAME = {}{}",
                    quote_identifier(&foreign.volume),
                    quote_identifier(integration),
                    quote_text(namespace),
                    quote_text(name),
                    flag(metadata.is_none(), "AUTO_REFRESH = TRUE")
                ));
            }
            Snapshot::Iceberg { folder, path } => {
                ("ICEBERG", folder, format!(" METADATA_FILE_PATH = {}", quote_text(path)))
            }
            Snapshot::Delta { folder, version } => ("DELTA", folder, flag(version.is_none(), "AUTO_REFRESH = TRUE")),
        };
        let fits = |own: &&Object| match &own.definition {
            Definition::CatalogIntegration { options } => {
                let word = |name| options.get(name).and_then(Setting::keyword).unwrap_or_default();
                word("TABLE_FORMAT") == format && word("CATALOG_SOURCE") == "OBJECT_STORE"
            }
            _ => false,
        };
        let all = self.run.session.visible(self.run.session.catalog.choose(ROOT, Kind::Integration, |_| true)?)?;
        let catalog = all.iter().find(fits).map_or(format, |own| &own.name);
        let base = flag(!folder.is_empty(), &format!("BASE_LOCATION = {}", quote_text(folder)));
        Ok(format!(
            " EXTERNAL_VOLUME = {} CATALOG = {}{base}{rest}",
            quote_identifier(&foreign.volume),
            quote_identifier(catalog)
        ))
    }
}

fn settings(object: &Object, design: &Design) -> String {
    let property = |(key, value): (&String, &String)| format!("{} = {}", quote_text(key), quote_text(value));
    [
        list("partition by", quoted(&design.partition_by)),
        list("tblproperties", design.properties.iter().map(property)),
        flag(table::evolves(object), "ENABLE_SCHEMA_EVOLUTION=TRUE"),
        flag(design.change_tracking == Some(true), "CHANGE_TRACKING=TRUE"),
        flag(design.is_optimized, "STORAGE_SERIALIZATION_POLICY=OPTIMIZED"),
        flag(design.variant_storage == VariantStorage::Whole, "VARIANT_SHREDDING=FALSE"),
        flag(design.variant_storage == VariantStorage::Json, "VARIANT_AS_JSON=TRUE"),
    ]
    .concat()
}
