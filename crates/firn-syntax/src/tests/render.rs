//! Statements as one short line, without their places.

use firn_types::{OptionValue, Options};

use crate::*;

pub fn statement(statement: &Statement) -> String {
    match statement {
        Statement::Query(query) => query.to_string(),
        Statement::Explain(query) => format!("explain {query}"),
        Statement::Insert(Insert { table, columns, source, overwrites }) => {
            words(["insert".into(), flag(*overwrites, "over"), format!("{table} [{}] {source}", names(columns))])
        }
        Statement::Change(change) if change.action == RowAction::Delete => words([
            format!("delete {}", change.target.table),
            names(change.target.alias.as_slice()),
            joined(&change.others, |table| format!("using {table}")),
            joined(&change.condition, |condition| format!("where {condition}")),
        ]),
        Statement::Create(create) => words([
            format!("{:?} {:?} {} {}", create.mode, create.persistence, create.kind, create.name),
            joined(&create.columns, column),
            joined(&create.constraints, |key| format!("{}<{}>", key.kind, names(&key.columns))),
            match &create.content {
                Content::Template(query) => format!("template<{query}>"),
                _ => String::new(),
            },
            options(&create.options),
        ]),
        Statement::Alter(Alter { kind, name, if_exists, action }) => {
            words([format!("alter {kind} {name}"), flag(*if_exists, "if-exists"), alteration(action)])
        }
        Statement::Drop { kind, name, if_exists, restrict } => {
            words([format!("drop {kind} {name}"), flag(*if_exists, "if-exists"), flag(*restrict, "restrict")])
        }
        Statement::Show(show) => words([
            format!("show {:?}", show.what),
            joined(&show.like, |like| format!("like {like}")),
            joined(&show.scope, scope),
        ]),
        Statement::Describe { kind, name } => format!("describe {kind} {name}"),
        Statement::UseDatabase(name) => format!("use database {name}"),
        Statement::UseSchema(name) => format!("use schema {} of {:?}", name.name, name.database),
        Statement::SetSession(settings) => format!("set {}", options(settings)),
        Statement::AlterAccount { set, unset } => format!("account set {} unset {}", options(set), names(unset)),
        Statement::UnsetSession(parameters) => format!("unset {}", names(parameters)),
        Statement::Truncate { table, if_exists } => words([format!("truncate {table}"), flag(*if_exists, "if-exists")]),
        Statement::Put { source, stage: to, options: rest } => {
            words([format!("put {source}"), stage(to), options(rest)])
        }
        Statement::Get { stage: from, folder, options: rest } => {
            words([format!("get {} {folder}", stage(from)), options(rest)])
        }
        Statement::List { stage: from, pattern } => words([format!("list {}", stage(from)), matching(pattern)]),
        Statement::Remove { stage: from, pattern } => words([format!("remove {}", stage(from)), matching(pattern)]),
        Statement::Copy(copy) => words([
            format!("copy {}", copy.table),
            names(&copy.columns),
            place(&copy.source),
            joined(&copy.files, |files| format!("{files:?}")),
            matching(&copy.pattern),
            joined(&copy.file_format, |format| {
                format!("format({})", words([joined(&format.name, ToString::to_string), options(&format.options)]))
            }),
            options(&copy.options),
        ]),
        Statement::Unload(unload) => words([
            format!("unload {}", place(&unload.target)),
            match &unload.source {
                UnloadSource::Table(name) => name.to_string(),
                UnloadSource::Query(query) => format!("({query})"),
            },
            joined(&unload.partition_by, |value| format!("by<{value}>")),
            options(&unload.options),
        ]),
        // The SQL scripts of the `firn` crate cover the rest.
        other => format!("{other:?}"),
    }
}

fn place(place: &CopySource) -> String {
    match place {
        CopySource::Stage(from) => stage(from),
        CopySource::Url { url, .. } => url.clone(),
    }
}

pub fn stage(stage: &StageRef) -> String {
    match &stage.kind {
        StageKind::Named(name) => format!("stage({name})[{}]", stage.path),
        StageKind::Table(name) => format!("table({name})[{}]", stage.path),
        StageKind::User => format!("user[{}]", stage.path),
    }
}

fn column(column: &ColumnDefinition) -> String {
    words([
        format!("{} {}", column.name.name, column.sql_type),
        flag(!column.nullable, "not-null"),
        joined(&column.default, |default| format!("default<{}>", default.text)),
        joined(&column.identity, ToString::to_string),
        joined(&column.comment, |comment| format!("comment<{comment}>")),
    ])
}

fn alteration(action: &AlterAction) -> String {
    match action {
        AlterAction::RenameTo(name) => format!("rename {name}"),
        AlterAction::Refresh(path) => format!("refresh {path:?}"),
        AlterAction::Set(settings) => format!("set {}", options(settings)),
        AlterAction::Unset(parameters) => format!("unset {}", names(parameters)),
        AlterAction::AddColumns { columns, if_not_exists, .. } => {
            words(["add".to_owned(), flag(*if_not_exists, "if-new"), joined(columns, column)])
        }
        AlterAction::AlterColumns(changes) => joined(changes, |(column, change)| match change {
            ColumnChange::SetDefault(default) => format!("{} default<{}>", column.name, default.text),
            other => format!("{} {other:?}", column.name),
        }),
        other => format!("{other:?}"),
    }
}

fn scope(scope: &Scope) -> String {
    match scope {
        Scope::User(name) => format!("user {name:?}"),
        Scope::Account => "account".to_owned(),
        Scope::Database(name) => format!("database({})", joined(name, ToString::to_string)),
        Scope::Schema(name) => format!("schema({})", joined(name, ToString::to_string)),
        Scope::Table(name) => format!("table({name})"),
    }
}

fn options(settings: &Options) -> String {
    words(settings.iter().map(|setting| match &setting.value {
        OptionValue::Nested(inner) => format!("{}=({})", setting.name, options(inner)),
        value => format!("{}={value}", setting.name),
    }))
}

fn matching(pattern: &Option<String>) -> String {
    joined(pattern, |pattern| format!("~{pattern}"))
}

fn names(identifiers: &[Identifier]) -> String {
    joined(identifiers, |identifier| identifier.name.clone())
}

fn flag(set: bool, name: &str) -> String {
    if set { name.to_owned() } else { String::new() }
}

fn joined<T>(items: impl IntoIterator<Item = T>, show: impl Fn(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

fn words(words: impl IntoIterator<Item = String>) -> String {
    words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
