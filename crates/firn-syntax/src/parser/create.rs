//! What follows the name in CREATE.

use firn_types::{Error, OptionValue, Result, Setting};

use super::Parser;
use super::options::Repeats;
use crate::ObjectKind::{
    Alert, Database, DynamicTable, EventTable, ExternalTable, FileFormat, Function, IcebergTable, MaterializedView,
    Pipe, Procedure, ResourceMonitor, Schema, Sequence, Stage, Stream, Table, Tag, Task, User, View, Warehouse,
};
use crate::lexer::Kind;
use crate::query::{self, Places};
use crate::{Content, Create, Expression, Identifier, Tagging};

impl Parser<'_> {
    pub(super) fn create_clauses(&mut self, create: &mut Create) -> Result<()> {
        let (kind, after_name) = (create.kind, self.peek().clone());
        match kind {
            _ if self.at("CLONE") => return self.clone_clauses(create),
            Alert => return self.alert_clauses(create),
            Procedure => return self.procedure_clauses(create),
            Function => return self.function_clauses(create),
            Task => return self.task_clauses(create),
            Pipe => return self.pipe_clauses(create),
            Stream => return self.stream_clauses(create),
            crate::ObjectKind::LifecyclePolicy => create.content = self.policy_content()?,
            ResourceMonitor => {
                self.eat("WITH");
                return self.monitor_options().map(|options| create.options = options);
            }
            _ => {}
        }
        let (is_own_table, mut names) = (kind.is_table() && !matches!(kind, ExternalTable | EventTable), Vec::new());
        let (takes_query, has_columns) = (is_own_table || kind.is_view(), kind.is_table() && kind != EventTable);
        let mut comments = Vec::new();
        if matches!(kind, Sequence | Warehouse | User | Database | Schema | Stage | FileFormat)
            && !(self.at("WITH TAG") || self.at("WITH MANAGED") || self.at("WITH CONTACT"))
        {
            self.eat("WITH");
        }
        if kind == Sequence {
            if self.at("COMMENT") {
                self.add_setting(&mut create.options, Repeats::IfEqual, 0)?;
            }
            create.content = Content::Sequence(self.numbering(after_name.span, None)?);
        }
        while !self.at_end() {
            let is_open = create.content == Content::Empty;
            let has_no_columns = is_open && create.columns.is_empty() && names.is_empty();
            let is_bare_list = self.at("(") && self.peek_at(2).is_any(&[",", ")"]);
            let is_commented = kind == DynamicTable && self.peek_at(2).is("COMMENT");
            if has_no_columns && (kind.is_view() || is_commented) && self.at("(") {
                let columns = self.parenthesized(|parser| parser.view_column(&mut create.governance.tags))?;
                (names, comments) = columns.into_iter().unzip();
                super::names::check_distinct(&names)?;
            } else if has_no_columns && is_own_table && is_bare_list {
                names = self.column_list()?;
            } else if has_no_columns && has_columns && self.at("(") {
                create.columns = self.table_elements(&mut create.constraints)?;
            } else if kind == Tag && is_open && self.eat("ALLOWED_VALUES") {
                create.content = Content::Tag(self.allowed_values()?);
            } else if has_no_columns && has_columns && self.eat("USING TEMPLATE") {
                create.content = Content::Template(self.template()?);
            } else if has_no_columns && is_own_table && self.eat("LIKE") {
                create.content = Content::Like(self.object_name(Table)?);
            } else if has_no_columns && kind == Table && self.eat("FROM ARCHIVE OF") {
                create.content = self.archived_rows()?;
            } else if is_own_table && self.eat_any(&["WITH STORAGE LIFECYCLE POLICY", "STORAGE LIFECYCLE POLICY"]) {
                create.governance.lifecycle = Some(self.policy_use()?);
            } else if is_open && takes_query && self.eat("AS") {
                let (start, query) = (self.peek().span, self.query()?);
                if kind.is_view() || kind.is_refreshed() {
                    self.check_storable(self.since(start))?;
                }
                let text = self.text(self.since(start));
                create.content = Content::Query {
                    names: std::mem::take(&mut names),
                    comments: std::mem::take(&mut comments),
                    query,
                    text,
                };
            } else if (kind.is_refreshed() || is_own_table || kind == EventTable)
                && create.cluster_by.is_empty()
                && self.eat("CLUSTER BY")
            {
                create.cluster_by = self.cluster_keys()?;
            } else if kind.is_table()
                && create.partition_by.is_empty()
                && self.eat_any(&["PARTITION BY", "PARTITIONED BY"])
            {
                create.partition_by = self.parenthesized(Self::partition_column)?;
            } else if is_own_table && self.eat("TBLPROPERTIES") {
                create.properties.extend(self.parenthesized(Self::table_property)?);
            } else if is_own_table && self.location_clause(create)? {
            } else if kind == ExternalTable && self.at("WITH LOCATION") {
                self.advance();
            } else if kind == Schema && self.eat("WITH MANAGED ACCESS") {
                create.governance.is_managed = true;
            // Every table is a Delta table.
            } else if !(self.governance_clause(&mut create.governance)? || (is_own_table && self.eat("USING DELTA"))) {
                self.refuse("", super::unsupported::OBJECT_CLAUSES)?;
                self.refuse(&format!("CREATE {kind} ... "), &["AS", "CLONE", "LIKE", "FROM SHARE", "USING"])?;
                self.add_setting(&mut create.options, Repeats::IfEqual, 0)?;
            }
        }
        let is_empty = create.content == Content::Empty;
        let lacks_query =
            matches!(kind, View | MaterializedView | DynamicTable) && !matches!(create.content, Content::Query { .. });
        if lacks_query || (is_empty && !names.is_empty()) {
            return Err(self.expected(if lacks_query {
                "AS and a query"
            } else {
                "AS and a query, or a type for each column"
            }));
        }
        if is_empty && kind == Table && create.columns.is_empty() && create.options.get("LOCATION").is_none() {
            return Err(after_name.unexpected(self.script, "Expected '(' and the table's columns."));
        }
        Ok(())
    }

    /// `LOCATION 'url'`, which has no `=`.
    fn location_clause(&mut self, create: &mut Create) -> Result<bool> {
        let start = self.peek().span;
        if self.peek_at(1).is("=") || !self.eat("LOCATION") {
            return Ok(false);
        }
        let value = OptionValue::Text(self.string()?);
        create.options.set(Setting { name: "LOCATION".into(), value, span: Some(self.since(start)) });
        Ok(true)
    }

    fn clone_clauses(&mut self, create: &mut Create) -> Result<()> {
        let kind = create.kind;
        let has_past = matches!(kind, Database | Schema | Table | IcebergTable | DynamicTable);
        if !(has_past || matches!(kind, Stream | Stage | FileFormat | Sequence | Task | Alert)) {
            self.refuse(&format!("CREATE {kind} ... "), &["CLONE"])?;
        }
        self.advance();
        let (source, point) = (self.object_name(kind)?, if has_past { self.point()? } else { None });
        create.content = Content::Clone { source, point };
        while !self.at_end() {
            self.refuse("CLONE ... ", &["IGNORE", "INCLUDE INTERNAL STAGES"])?;
            if kind == Schema && self.eat("WITH MANAGED ACCESS") {
                create.governance.is_managed = true;
            } else if !(self.governance_clause(&mut create.governance)? || self.location_clause(create)?) {
                self.add_setting(&mut create.options, Repeats::IfEqual, 0)?;
            }
        }
        Ok(())
    }

    /// `AT(...)` or `BEFORE(...)`, if one is next.
    pub(super) fn point(&mut self) -> Result<Option<Box<sqlparser::ast::Expr>>> {
        let call = |parser: &mut sqlparser::parser::Parser<'_>| {
            let name = parser.parse_object_name(false)?;
            parser.parse_function(name).map(Box::new)
        };
        (self.at("AT (") || self.at("BEFORE (")).then(|| self.delegate(Places::Keep, call)).transpose()
    }

    fn view_column(&mut self, tags: &mut Vec<Tagging>) -> Result<(Identifier, Option<String>)> {
        let name = self.identifier("a column name")?;
        self.refuse("", super::unsupported::COLUMN_CLAUSES)?;
        tags.extend(self.tag_clause(Some(&name))?);
        Ok((name, self.comment_clause()?))
    }

    /// Options may follow a query in parentheses, so nothing after them is read as part of it.
    fn template(&mut self) -> Result<Box<sqlparser::ast::Query>> {
        if !self.eat("(") {
            return self.query();
        }
        // What follows the parenthesis, such as a stage, may be nothing that a query could hold.
        let start = self.index;
        self.until(&[])?;
        let mut tokens = self.tokens[start..=self.index].to_vec();
        tokens[self.index - start].kind = Kind::End;
        let (query, taken) = query::delegate(self.script, &tokens, Places::Keep, |parser| parser.parse_query())?;
        self.index = start + taken;
        self.expect(")").map(|_| query)
    }

    pub(super) fn cluster_keys(&mut self) -> Result<Vec<Expression>> {
        self.eat("LINEAR");
        self.parenthesized(Self::column_expression)
    }

    fn partition_column(&mut self) -> Result<Identifier> {
        let column = self.identifier("a column name")?;
        if self.at("(") {
            let error = Error::unsupported(format!("partitioning by {}(...)", column.name));
            return Err(error.with_hint("Partition by a column, or use CLUSTER BY.").at(column.span));
        }
        Ok(column)
    }

    /// `'key' = 'value'`. Without quotes, either keeps the case that it was typed in.
    fn table_property(&mut self) -> Result<Setting> {
        let start = self.peek().span;
        let part = |parser: &mut Self| {
            parser.string().or_else(|error| {
                let start = parser.peek().span;
                while !(parser.at_end() || parser.peek().is_any(&["=", ",", ")"])) {
                    parser.advance();
                }
                let span = parser.since(start);
                Some(parser.script[span.start..span.end].to_owned()).filter(|text| !text.is_empty()).ok_or(error)
            })
        };
        let name = part(self)?;
        self.expect("=")?;
        Ok(Setting { name, value: OptionValue::Text(part(self)?), span: Some(self.since(start)) })
    }
}
