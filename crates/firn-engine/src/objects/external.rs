//! External tables: expressions over the files of a stage that were there at the last refresh.

use firn_catalog::{External, ExternalColumn, FormatName, Kind, Object, Storage};
use firn_formats::{DocumentKind, FileFormat};
use firn_load::{Stage, StagedFile};
use firn_query::{FileColumns, FileTable, Owner, StagedFiles};
use firn_syntax::{Create, FormatSpec, StageKind, StageRef, parse_expression};
use firn_types::{Code, Column, Error, Options, Result, Schema, Setting, SqlType};

use super::integration::{missing, required};
use super::registry::{self, Entry, Registry};
use super::template::DerivedColumn;
use super::{file_format, stage};
use crate::state::Outcome;
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::names::invalid_identifier;

const VALUE: &str = "VALUE";

/// Takes its own options out of `options`. It also gives the files to register.
pub(crate) fn define(
    run: &Execution,
    create: &Create,
    derived: &[DerivedColumn],
    options: &mut Options,
) -> Result<(External, String)> {
    let refused =
        ["PARTITION_TYPE", "TABLE_FORMAT", "AWS_SNS_TOPIC", "INTEGRATION"].iter().find_map(|name| options.get(name));
    if let Some(setting) = refused {
        return Err(match setting.name.as_str() {
            "TABLE_FORMAT" => setting.unsupported().with_hint("CREATE ICEBERG TABLE reads a Delta folder."),
            "PARTITION_TYPE" => setting.unsupported().with_hint("Define partition columns over METADATA$FILENAME."),
            _ => setting.unsupported().with_hint("With AUTO_REFRESH = TRUE alone, each query lists the files."),
        });
    }
    let location = required(options, "LOCATION")?;
    let StageRef { kind: StageKind::Named(name), path, .. } = StageRef::parse(location.text()?, location.span)? else {
        return Err(location.invalid("a named stage, such as @name/folder/"));
    };
    let stage = run.object(Kind::Stage, &name, Privilege::Read)?;
    options.remove("LOCATION");
    let format = FormatSpec::from_setting(&options.remove("FILE_FORMAT").ok_or_else(|| missing("FILE_FORMAT"))?)?;
    let mut flag = |name, default| options.remove(name).as_ref().map_or(Ok(default), Setting::boolean);
    let (auto_refresh, registers) = (flag("AUTO_REFRESH", false)?, flag("REFRESH_ON_CREATE", true)?);
    let external = External {
        stage: FormatName { schema: stage.parent, name: stage.name },
        folder: if path.is_empty() || path.ends_with('/') { path } else { path + "/" },
        format: file_format::resolve(run.session, &format)?,
        pattern: options.remove("PATTERN").map(|pattern| pattern.text().map(str::to_owned)).transpose()?,
        columns: columns(create, derived)?,
        partition_by: create.partition_by.iter().map(|column| column.name.clone()).collect(),
        auto_refresh,
    };
    if let Some(unknown) =
        create.partition_by.iter().find(|name| external.columns.iter().all(|own| own.column.name != name.name))
    {
        return Err(invalid_identifier(&unknown.name, unknown.span));
    }
    let files = list(run, &external, "")?;
    let registry = Registry::first(if registers { &files } else { &[] });
    check(run, &external, &registry)?;
    Ok((external, registry.to_json()?))
}

fn columns(create: &Create, derived: &[DerivedColumn]) -> Result<Vec<ExternalColumn>> {
    let mut columns = Vec::new();
    for (id, definition) in (1..).zip(&create.columns) {
        let name = &definition.name;
        let Some(expression) =
            definition.expression.as_ref().filter(|_| definition.default.is_none() && definition.identity.is_none())
        else {
            let message =
                format!("column {} of an external table needs AS and an expression, and takes no default", name.name);
            return Err(Error::compilation(Code::SYNTAX, message)
                .with_hint("Write, say: qty INT AS (VALUE:c2::INT).")
                .at(name.span));
        };
        let column = Column { comment: definition.comment.clone(), ..Column::new(id, &name.name, definition.sql_type) };
        columns.push(ExternalColumn { column, expression: expression.text.clone() });
    }

    for (column, expression) in derived.iter().cloned() {
        let expression = expression
            .ok_or_else(|| Error::compilation(Code::INVALID_VALUE, "invalid template: an item has no EXPRESSION"))?;
        columns.push(ExternalColumn { column: Column { nullable: true, ..column }, expression });
    }
    if columns.iter().any(|own| own.column.name == VALUE) {
        return Err(Error::compilation(Code::new(2025, "42S21"), "duplicate column name 'VALUE'")
            .with_hint("Every external table has it."));
    }
    Ok(columns)
}

pub(crate) fn schema(external: &External) -> Schema {
    let columns = external.columns.iter().map(|own| own.column.clone());
    Schema { columns: [Column::new(0, VALUE, SqlType::Variant)].into_iter().chain(columns).collect() }
}

fn open_stage(run: &Execution, external: &External) -> Result<Stage> {
    // The stage is known by name, so another may have taken its place.
    let object = run.session.child(external.stage.schema, Kind::Stage, &external.stage.name)?;
    run.session.authorise(&Access::of(&object, Privilege::Read))?;
    let stage = stage::of_object(run.session, &object)?;
    stage.is_external().then_some(stage).ok_or_else(|| Error::unsupported("an external table over an internal stage"))
}

pub(crate) fn location(run: &Execution, external: &External) -> Result<String> {
    Ok(open_stage(run, external)?.shown_name(&external.folder, ""))
}

fn list(run: &Execution, external: &External, below: &str) -> Result<Vec<StagedFile>> {
    let prefix = format!("{}{}", external.folder, below.trim_start_matches('/'));
    let mut files = open_stage(run, external)?.list(&prefix, external.pattern.as_deref(), run.progress)?;
    // Such as `_SUCCESS`.
    files.retain(|file| file.size > 0);
    Ok(files)
}

fn files<'a>(
    run: &Execution,
    external: &External,
    entries: impl Iterator<Item = &'a Entry>,
) -> Result<Vec<StagedFile>> {
    let stage = open_stage(run, external)?;
    entries.map(|entry| entry.file(&stage)).collect()
}

/// Fails if the table's columns cannot be worked out for these files.
fn check(run: &Execution, external: &External, registry: &Registry) -> Result<()> {
    firn_query::check_file_table(&run.query_context(), over(run, external, files(run, external, registry.present())?)?)
}

fn over(run: &Execution, external: &External, files: Vec<StagedFile>) -> Result<FileTable> {
    let format = file_format::choose(run.session, None, Some(&external.format))?;
    match &format {
        FileFormat::Csv(format) if format.parse_header => {
            return Err(Error::unsupported("PARSE_HEADER in an external table"));
        }
        FileFormat::Document(format) if format.kind == DocumentKind::Xml => {
            return Err(Error::unsupported("an external table of XML"));
        }
        _ => {}
    }
    let column = |own: &ExternalColumn| Ok((own.column.clone(), parse_expression(&own.expression)?));
    let columns = external.columns.iter().map(column).collect::<Result<_>>()?;
    Ok(FileTable {
        staged: StagedFiles { files, format, deleted: Vec::new() },
        columns: FileColumns::External { columns, partition_by: external.partition_by.clone() },
        owner: None,
    })
}

pub(crate) fn file_table(run: &Execution, object: &Object, external: &External) -> Result<FileTable> {
    let files = match external.auto_refresh {
        true => list(run, external, "")?,
        false => files(run, external, Registry::stored(run, object)?.present())?,
    };
    over(run, external, files)
}

/// The table with only some of its files, for a stream.
pub(crate) fn of_entries<'a>(
    run: &Execution,
    object: &Object,
    entries: impl Iterator<Item = &'a Entry>,
) -> Result<FileTable> {
    let Storage::External(external) = super::table::storage(object) else { return Err(Error::internal("no files")) };
    let table = run.as_owner_of(object, || over(run, external, files(run, external, entries)?))?;
    Ok(FileTable { owner: Some(Owner(object.owner.as_u128())), ..table })
}

/// ALTER EXTERNAL TABLE ... REFRESH, of the files whose names start with `below`.
pub(crate) fn refresh(run: &Execution, object: &Object, external: &External, below: &str) -> Result<Outcome> {
    let (stage, prefix) = (open_stage(run, external)?, format!("{}{}", external.folder, below.trim_start_matches('/')));
    registry::refresh(run, (object, &stage), &prefix, || list(run, external, below), |new| check(run, external, new))
}
