//! What a name in FROM stands for: a table now or as it was, a view, or someone else's files.

use std::sync::Arc;

use chrono::TimeDelta;
use firn_syntax::sqlparser::ast::{self, TableVersion};
use firn_syntax::{ObjectName, parse_query};
use firn_table::{Point, Table, time_in_name};
use firn_types::{Code, Error, ErrorKind, Result};

use super::from::name_parts;
use super::scope::Reach;
use super::{Binder, Relation, Scope, TableCall, position, single_row, size, span_of};
use crate::StoredView;
use crate::error::{prefixed, refuse};
use crate::scan::TableScan;
use crate::typing::Typed;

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
            Some(TableVersion::Changes { changes, at, end }) => {
                self.changes_clause(&name, changes, [Some(at), end.as_ref()])
            }
            Some(TableVersion::Function(version)) => {
                let point = self.point(version)?;
                let scan = Arc::new(TableScan::new(&self.context.sources.table(&name, Some(&point))?)?);
                self.tables.borrow_mut().insert((None, vec![format!("{name} {version}")]), scan.clone());
                self.named_rows(&name.name, scan)
            }
            Some(other) => Err(Error::unsupported(other)
                .with_hint("Use AT(TIMESTAMP => ...), AT(OFFSET => ...) or AT(STATEMENT => ...).")),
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

    pub(super) fn rows_named(&self, name: &ObjectName) -> Result<Relation> {
        let (sources, narrowing) = (self.context.sources, self.narrowing.take());
        if let Some(table) = sources.file_table(name)? {
            return sources.as_owner(table.owner, || self.file_table(&name.name, table));
        }
        if let Some(view) = sources.stored_view(name)? {
            return self.view(&name.name, view);
        }
        if let Some(rows) = sources.stream(name)? {
            return self.stream(&name.name, rows);
        }
        if let Some(rows) = sources.built_in_view(name, &narrowing)? {
            return self.supplied(&name.name, rows);
        }
        if self.is_following() {
            return self.followed_rows(&name.name, sources.table(name, None)?);
        }
        let key = (sources.acting_owner(), self.full_name(name));
        let known = self.tables.borrow().get(&key).cloned();
        let scan = known.map_or_else(|| TableScan::new(&sources.table(name, None)?).map(Arc::new), Ok)?;
        self.tables.borrow_mut().insert(key, scan.clone());
        self.named_rows(&name.name, scan)
    }

    fn named_rows(&self, name: &str, scan: Arc<TableScan>) -> Result<Relation> {
        self.with_virtual(self.table_rows(name, scan.clone())?, &scan.columns, &scan.virtual_columns)
    }

    /// The rows of a table that no query names, in their stored order. They have their ids if it tracks them.
    pub fn stored_rows(&self, table: &Table) -> Result<Relation> {
        self.rows_in_order(Arc::new(TableScan::to_rewrite(table, table.data_files()?)))
    }

    pub fn rows_in_order(&self, scan: Arc<TableScan>) -> Result<Relation> {
        self.table_rows("rows", scan).inspect(|_| self.input_bytes.set(0))
    }

    pub(super) fn table_rows(&self, name: &str, scan: Arc<TableScan>) -> Result<Relation> {
        let (plan, stored) = self.scan(name, scan.clone(), scan.weight())?;
        self.project(plan, scan.values(&stored))
    }

    /// Binds a query whose names count from this database and schema.
    pub fn query_in(&self, query: &ast::Query, namespace: (String, String)) -> Result<Relation> {
        self.note_positions(query);
        if self.is_following() {
            self.note_definition(&query.to_string());
        }
        self.views.borrow_mut().push(namespace);
        let bound = self.query(query, &Scope::default());
        self.views.borrow_mut().pop();
        bound
    }

    pub fn view(&self, name: &str, mut view: StoredView) -> Result<Relation> {
        let Some((table, frontier)) = view.stored.take().filter(|_| !self.is_following()) else {
            return self.expanded(name, view);
        };
        let bytes = self.input_bytes.get();
        let (rows, followed) = self.follow(|| self.expanded(name, view))?;
        // Unless its stored rows are just what its query gives now, a materialized view is read as any other.
        if followed.frontier() != frontier || followed.tables.iter().any(|(_, source)| source.is_in_transaction()) {
            return Ok(rows);
        }
        self.input_bytes.set(bytes);
        let scan = Arc::new(TableScan::new(&table)?);
        self.tables.borrow_mut().insert((None, vec![name.to_owned()]), scan.clone());
        self.table_rows(name, scan)
    }

    fn expanded(&self, name: &str, view: StoredView) -> Result<Relation> {
        let StoredView { query, columns, origins, database, schema, owner, secrecy, .. } = view;
        self.note_text(&query);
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
        let Relation { plan, mut fields } = bound.map_err(explain)?;
        size::check_plan(&plan)?;
        if fields.len() != columns.len() {
            let (declared, found) = (columns.len(), fields.len());
            let message = format!(
                "View definition for '{name}' declared {declared} column(s), but view query produces {found} column(s)."
            );
            return Err(Error::compilation(Code::new(2057, "42601"), message).with_hint("Create the view again."));
        }
        // A table below its `*` may have been replaced by one with its columns in another order.
        let place = |field: &super::Field| origins.iter().position(|origin| *origin == field.name);
        let has_moved = |(field, origin): (&super::Field, &String)| field.name != *origin && place(field).is_some();
        if fields.iter().zip(&origins).any(has_moved) {
            fields.sort_by_key(place);
            if fields.iter().map(|field| &field.name).ne(&origins) {
                let message = format!("The query of view '{name}' now has other columns.");
                return Err(Error::compilation(Code::new(2057, "42601"), message).with_hint("Create the view again."));
            }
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

    /// A clause that is written as a call.
    pub(super) fn clause<'c>(&'c self, clause: &'c ast::Expr) -> Result<TableCall<'c>> {
        if let ast::Expr::Function(call) = clause { self.table_call(call) } else { Err(Error::unsupported(clause)) }
    }

    /// `AT(...)`, `BEFORE(...)` or `END(...)`.
    pub fn point(&self, clause: &ast::Expr) -> Result<Point> {
        let call = self.clause(clause)?;
        refuse(&[(!["AT", "BEFORE", "END"].contains(&call.name.name.as_str()), &format!("{}(...) here", call.name))])?;
        let [timestamp, offset, statement, stream] =
            call.named_arguments(["TIMESTAMP", "OFFSET", "STATEMENT", "STREAM"])?;
        let is_before = call.name.name == "BEFORE";
        let time = match (timestamp.instant()?, offset.seconds()?, statement.text()?, stream.name()?) {
            (Some(time), None, None, None) => time,
            (None, None, None, Some(stream)) => return self.context.sources.offset(&self.in_view(stream)),
            (None, Some(seconds), None, None) => {
                let time = self.context.now.checked_add_signed(TimeDelta::microseconds((seconds * 1e6) as i64));
                time.ok_or_else(|| offset.invalid("a number of seconds, such as -60"))?
            }
            (None, None, Some(id), None) => {
                let time =
                    time_in_name(&id).ok_or_else(|| statement.invalid("a query id, as LAST_QUERY_ID() gives"))?;
                return Ok(Point { time, statement: Some(id.to_lowercase()), is_before, ..Point::default() });
            }
            _ => {
                return Err(Error::compilation(
                    Code::INVALID_VALUE,
                    "time travel takes one of TIMESTAMP, OFFSET, STATEMENT and STREAM",
                ));
            }
        };
        Ok(Point { time, is_before, ..Point::default() })
    }
}
