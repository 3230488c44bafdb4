//! What a name in FROM stands for: a table now or as it was, a view, or someone else's files.

use std::sync::Arc;

use chrono::TimeDelta;
use datafusion::functions::expr_fn::concat;
use datafusion::logical_expr::lit;
use firn_syntax::sqlparser::ast::{self, TableVersion};
use firn_syntax::{ObjectName, parse_query};
use firn_table::{Point, Table, time_in_name};
use firn_types::{Code, Error, ErrorKind, Result, SqlType};

use super::from::name_parts;
use super::scope::Reach;
use super::{Binder, Relation, Scope, position, single_row, size, span_of};
use crate::error::{prefixed, refuse};
use crate::scan::TableScan;
use crate::typing::{TEXT, Typed};
use crate::{StoredView, StreamRows};

pub(super) const MOST_VIEW_DEPTH: usize = 32;

/// A name of up to three parts.
pub(super) fn object_name(parts: &[String], span: Option<firn_types::Span>) -> Result<ObjectName> {
    let mut reversed = parts.iter().rev().cloned();
    let (name, schema, database) = (reversed.next().unwrap_or_default(), reversed.next(), reversed.next());
    if reversed.next().is_some() {
        return Err(Error::compilation(Code::SYNTAX, format!("invalid object name '{}'", parts.join("."))).at(span));
    }
    let schema = schema.map(|schema| if schema.is_empty() { "PUBLIC".to_owned() } else { schema });
    Ok(ObjectName { database, schema, name, span })
}

impl Binder<'_> {
    pub(super) fn table(
        &self,
        name: &ast::ObjectName,
        version: Option<&TableVersion>,
        alias: Option<&ast::TableAlias>,
        scope: &Scope<'_>,
    ) -> Result<Relation> {
        let parts = name_parts(name)?;
        if let ([_], Some(Relation { plan, fields })) = (&parts[..], scope.common_table(&parts[0])) {
            refuse(&[(version.is_some(), "time travel on a WITH table")])?;
            // Each use needs columns of its own.
            let values = fields.iter().map(|field| (field.name.clone(), field.value()));
            return self.project(plan.clone(), values)?.named(alias, &parts);
        }
        if let ([_], Some(back)) = (&parts[..], name.0[0].as_ident().and_then(position)) {
            let is_stored = !self.views.borrow().is_empty();
            refuse(&[(version.is_some(), "time travel on a result"), (is_stored, "FROM $n in a view or function")])?;
            let rows = self.context.sources.piped(back).ok_or_else(|| {
                Error::compilation(Code::NOT_FOUND, format!("no statement stands at ${back}"))
                    .with_hint("In a chain a ->> b ->> c, c reads b's result as $1, and a's as $2.")
            })?;
            return self.supplied("piped", rows)?.named(alias, &parts);
        }
        let name = self.in_view(object_name(&parts, span_of(name))?);
        let rows = match version {
            Some(version) => {
                let point = self.point(version)?;
                let scan = Arc::new(TableScan::new(&self.context.sources.table(&name, Some(&point))?)?);
                self.tables.borrow_mut().insert((None, vec![format!("{name} {version}")]), scan.clone());
                self.table_rows(&name.name, scan)
            }
            None => match self.rows_named(&name) {
                Err(error) if parts == ["DUAL"] && self.is_missing(&name, &error) => {
                    self.project(single_row()?, [("COLUMN1".to_owned(), Typed::null(None))])
                }
                rows => rows,
            },
        };
        rows.map_err(|error| error.at(name.span))?.named(alias, &self.full_name(&name))
    }

    /// A view that fails may do so for a missing table of its own.
    fn is_missing(&self, name: &ObjectName, error: &Error) -> bool {
        error.kind() != ErrorKind::Storage && !matches!(self.context.sources.stored_view(name), Ok(Some(_)))
    }

    /// What `SELECT * FROM name` gives.
    pub fn whole_table(&self, name: &ObjectName) -> Result<Relation> {
        let Relation { plan, mut fields } = self.rows_named(name).map_err(|error| error.at(name.span))?;
        fields.retain(|field| field.reach != Reach::Hidden);
        let values = fields.iter().map(|field| (field.name.clone(), field.value()));
        self.project(plan, values)?.named(None, &self.full_name(name))
    }

    fn rows_named(&self, name: &ObjectName) -> Result<Relation> {
        let sources = self.context.sources;
        if let Some(table) = sources.file_table(name)? {
            return sources.as_owner(table.owner, || self.file_table(&name.name, table));
        }
        if let Some(view) = sources.stored_view(name)? {
            return self.view(&name.name, view);
        }
        if let Some(rows) = sources.stream(name)? {
            return self.stream(&name.name, rows);
        }
        if let Some(rows) = sources.built_in_view(name)? {
            return self.supplied(&name.name, rows);
        }
        let key = (sources.acting_owner(), self.full_name(name));
        let known = self.tables.borrow().get(&key).cloned();
        let scan = known.map_or_else(|| TableScan::new(&sources.table(name, None)?).map(Arc::new), Ok)?;
        self.tables.borrow_mut().insert(key, scan.clone());
        self.table_rows(&name.name, scan)
    }

    /// The rows of a table that no query names, in their stored order.
    pub fn stored_rows(&self, table: &Table) -> Result<Relation> {
        self.rows_in_order(Arc::new(TableScan::new(table)?))
    }

    pub fn rows_in_order(&self, scan: Arc<TableScan>) -> Result<Relation> {
        self.table_rows("rows", scan).inspect(|_| self.input_bytes.set(0))
    }

    fn stream(&self, name: &str, StreamRows { table, files, offset }: StreamRows) -> Result<Relation> {
        let Relation { plan, mut fields } = self.numbered(name, &TableScan::of_files(&table, files))?;
        let place = fields.pop().ok_or_else(|| Error::internal("rows without places"))?.value();
        let id = concat(vec![lit(format!("{offset}-")), self.caster.cast(place, TEXT)?.expr]);
        let metadata = [
            ("METADATA$ACTION".to_owned(), Typed::new(lit("INSERT"), SqlType::VARCHAR)),
            ("METADATA$ISUPDATE".to_owned(), Typed::boolean(lit(false))),
            ("METADATA$ROW_ID".to_owned(), Typed::builtin(id, SqlType::VARCHAR)),
        ];
        self.project(plan, fields.iter().map(|field| (field.name.clone(), field.value())).chain(metadata))
    }

    fn table_rows(&self, name: &str, scan: Arc<TableScan>) -> Result<Relation> {
        let (plan, stored) = self.scan(name, scan.clone(), scan.weight())?;
        let values =
            scan.columns.iter().zip(stored).map(|(column, stored)| (column.name.clone(), scan.value(column, stored)));
        self.project(plan, values)
    }

    /// Binds a query whose names count from this database and schema.
    pub fn query_in(&self, query: &ast::Query, namespace: (String, String)) -> Result<Relation> {
        self.note_positions(query);
        self.views.borrow_mut().push(namespace);
        let bound = self.query(query, &Scope::default());
        self.views.borrow_mut().pop();
        bound
    }

    fn view(
        &self,
        name: &str,
        StoredView { query, columns, database, schema, owner, secrecy }: StoredView,
    ) -> Result<Relation> {
        let depth = self.views.borrow().len();
        if depth == MOST_VIEW_DEPTH {
            let message = format!("view '{name}' uses itself, or is nested more than {MOST_VIEW_DEPTH} deep");
            return Err(Error::compilation(Code::SYNTAX, message));
        }
        let bind = || self.query_in(&*parse_query(&query)?, (database, schema));
        let bound = self.context.sources.as_owner(Some(owner), bind).map_err(|error| secrecy.censored(error));
        let explain = |error: Error| {
            if depth > 0 { error } else { prefixed(&format!("Failure during expansion of view '{name}': "), &error) }
        };
        let Relation { plan, fields } = bound.map_err(explain)?;
        size::check_plan(&plan)?;
        if fields.len() != columns.len() {
            let (declared, found) = (columns.len(), fields.len());
            let message = format!(
                "View definition for '{name}' declared {declared} column(s), but view query produces {found} column(s)."
            );
            return Err(Error::compilation(Code::new(2057, "42601"), message).with_hint("Create the view again."));
        }
        self.project(secrecy.around(plan), columns.into_iter().zip(fields.iter().map(super::Field::value)))
    }

    /// Inside a view, a name counts from the view's own schema.
    pub(super) fn in_view(&self, mut name: ObjectName) -> ObjectName {
        if let Some((database, schema)) = self.views.borrow().last() {
            name.database.get_or_insert_with(|| database.clone());
            name.schema.get_or_insert_with(|| schema.clone());
        }
        name
    }

    pub(super) fn full_name(&self, name: &ObjectName) -> Vec<String> {
        let qualifiers = [
            name.database.as_ref().or(self.context.database.as_ref()),
            name.schema.as_ref().or(self.context.schema.as_ref()),
        ];
        qualifiers.into_iter().flatten().chain([&name.name]).cloned().collect()
    }

    /// `AT(...)` or `BEFORE(...)`.
    fn point(&self, version: &TableVersion) -> Result<Point> {
        let TableVersion::Function(ast::Expr::Function(call)) = version else {
            return Err(Error::unsupported(version)
                .with_hint("Use AT(TIMESTAMP => ...), AT(OFFSET => ...) or AT(STATEMENT => ...)."));
        };
        let call = self.table_call(call)?;
        let [timestamp, offset, statement] = call.named_arguments(["TIMESTAMP", "OFFSET", "STATEMENT"])?;
        let is_before = call.name.name == "BEFORE";
        let time = match (timestamp.instant()?, offset.seconds()?, statement.text()?) {
            (Some(time), None, None) => time,
            (None, Some(seconds), None) => {
                let time = self.context.now.checked_add_signed(TimeDelta::microseconds((seconds * 1e6) as i64));
                time.ok_or_else(|| offset.invalid("a number of seconds, such as -60"))?
            }
            (None, None, Some(id)) => {
                let time =
                    time_in_name(&id).ok_or_else(|| statement.invalid("a query id, as LAST_QUERY_ID() gives"))?;
                return Ok(Point { time, statement: Some(id.to_lowercase()), is_before });
            }
            _ => {
                return Err(Error::compilation(
                    Code::INVALID_VALUE,
                    "time travel takes one of TIMESTAMP, OFFSET and STATEMENT",
                ));
            }
        };
        Ok(Point { time, statement: None, is_before })
    }
}
