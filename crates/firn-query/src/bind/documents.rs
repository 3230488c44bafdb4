//! The syntax of semi-structured values: paths, `[...]` and `{...}`. Each is short for a function.

use firn_syntax::byte_span;
use firn_syntax::sqlparser::ast::{self, JsonPathElem};
use firn_types::{Code, Error, Result};

use super::{Binder, Scope};
use crate::functions;
use crate::typing::{Typed, literal};

impl Binder<'_> {
    pub(super) fn path(&self, value: &ast::Expr, path: &ast::JsonPath, scope: &Scope<'_>) -> Result<Typed> {
        path.path.iter().try_fold(self.expression(value, scope)?, |value, step| {
            let subscript = match step {
                JsonPathElem::Dot { key, .. } => literal::text(key),
                JsonPathElem::Bracket { key } | JsonPathElem::ColonBracket { key } => self.expression(key, scope)?,
            };
            functions::call(&self.caster, "GET", vec![value, subscript])
        })
    }

    pub(super) fn array(&self, array: &ast::Array, scope: &Scope<'_>) -> Result<Typed> {
        let elements = array.elem.iter().map(|element| self.expression(element, scope));
        functions::call(&self.caster, "ARRAY_CONSTRUCT", elements.collect::<Result<_>>()?)
    }

    pub(super) fn object(&self, members: &[ast::DictionaryField], scope: &Scope<'_>) -> Result<Typed> {
        let mut pairs = Vec::new();
        for ast::DictionaryField { key, value } in members {
            if key.quote_style != Some('\'') {
                return Err(Error::compilation(Code::SYNTAX, format!("invalid key {key} in an OBJECT constant"))
                    .with_hint("Keys go in single quotes. OBJECT_CONSTRUCT takes keys that are calculated.")
                    .at(byte_span(key.span)));
            }
            pairs.extend([literal::text(&key.value).at(byte_span(key.span)), self.expression(value, scope)?]);
        }
        functions::call(&self.caster, "OBJECT_CONSTRUCT", pairs)
    }
}
