//! Values that come from the session: variables and sequences.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use firn_syntax::sqlparser::ast::Ident;
use firn_syntax::{byte_span, unknown_variable};
use firn_types::{Error, Result};

use super::tables::object_name;
use super::{Binder, Scope};
use crate::error::Explained;
use crate::execute::Caller;
use crate::functions::session::{self, Session, SessionCalls};
use crate::numbering::next_value;
use crate::typing::{Typed, cover};
use crate::value::evaluate;

impl Binder<'_> {
    /// `$name`.
    pub(super) fn variable(&self, placeholder: &str) -> Result<Typed> {
        let name = placeholder.trim_start_matches('$');
        self.note_varying(placeholder);
        let (value, sql_type) = self.context.sources.variable(name).ok_or_else(|| unknown_variable(name))?;
        Ok(Typed::new(lit(ScalarValue::try_from_array(&value, 0).explained()?), sql_type))
    }

    pub(super) fn session_call(&self, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
        let call = session::call(&self.caster, name, arguments, self)?;
        if !self.binds_formulas || call.constant().is_some() {
            return Ok(call);
        }
        if call.expr.any_column_refs() {
            return Err(Error::unsupported(format!("{name} of a column, outside a query")));
        }
        Ok(Typed { expr: lit(evaluate(self, call.clone())?), ..call })
    }

    /// `table.column`, or else `sequence.NEXTVAL`.
    pub(super) fn dotted(&self, parts: &[Ident], scope: &Scope<'_>) -> Result<Typed> {
        let (error, sequence) = match (scope.resolve(parts), parts.split_last()) {
            (Err(error), Some((last, sequence))) if last.value == "NEXTVAL" => (error, sequence),
            (resolved, _) => return resolved,
        };
        let span = cover(parts.iter().map(|part| byte_span(part.span)));
        let parts: Vec<String> = sequence.iter().map(|part| part.value.clone()).collect();
        let name = self.in_view(object_name(&parts, span).map_err(|_| error)?);
        // The session is asked each time, since a view may use it with other rights than the query around it.
        let counter = self.context.sources.sequence(&name)?;
        let counter = self.sequences.borrow_mut().entry(self.full_name(&name)).or_insert(counter).clone();
        Ok(next_value(counter).at(span))
    }
}

impl Session for Binder<'_> {
    fn constant(&self, name: &str) -> Result<Option<String>> {
        self.context.sources.session_function(name, &[])
    }

    fn variable(&self, name: &str) -> Option<Typed> {
        Binder::variable(self, name).ok()
    }

    fn calls(&self) -> std::sync::Arc<dyn SessionCalls> {
        std::sync::Arc::new(Caller(
            self.calls.get_or_init(Default::default).clone(),
            self.context.sources.acting_owner(),
        ))
    }
}
