//! `*` and `table.*`, with ILIKE, EXCLUDE, REPLACE and RENAME.

use arrow::array::StringArray;
use arrow::compute::kernels::comparison::ilike;
use firn_syntax::byte_span;
use firn_syntax::sqlparser::ast::{self, ExcludeSelectItem, RenameSelectItem, WildcardAdditionalOptions};
use firn_types::{Code, Error, Result, SqlType};

use super::from::name_parts;
use super::scope::{Field, Output, Reach, ambiguous};
use super::{Binder, Scope, span_of};
use crate::error::{Explained, invalid_identifier, refuse};
use crate::typing::Typed;

impl Binder<'_> {
    pub(super) fn wildcard(
        &self,
        table: Option<&ast::ObjectName>,
        options: &WildcardAdditionalOptions,
        scope: &Scope<'_>,
    ) -> Result<Vec<Output>> {
        let span = byte_span(options.wildcard_token.0.span);
        let fields = chosen(scope.fields, table, options).map_err(|error| error.at(span))?;
        let place_of = |name: &ast::Ident| {
            let mut places = (0..fields.len()).filter(|place| fields[*place].name == name.value);
            let place = places.next().ok_or_else(|| invalid_identifier(name).at(byte_span(name.span)))?;
            places.next().map_or(Ok(place), |_| Err(ambiguous(&name.value).at(byte_span(name.span))))
        };
        let output = |field: &&Field| Output { name: field.name.clone(), value: Typed { span, ..field.value() } };
        let mut outputs: Vec<Output> = fields.iter().map(output).collect();
        for item in options.opt_replace.iter().flat_map(|replace| &replace.items) {
            outputs[place_of(&item.column_name)?].value = self.expression(&item.expr, scope)?;
        }
        let renamed = match &options.opt_rename {
            None => &[][..],
            Some(RenameSelectItem::Single(item)) => std::slice::from_ref(item),
            Some(RenameSelectItem::Multiple(items)) => items,
        };
        for item in renamed {
            outputs[place_of(&item.ident)?].name.clone_from(&item.alias.value);
        }
        Ok(outputs)
    }
}

fn chosen<'a>(
    fields: &'a [Field],
    table: Option<&ast::ObjectName>,
    options: &WildcardAdditionalOptions,
) -> Result<Vec<&'a Field>> {
    refuse(&[(options.opt_except.is_some(), "* EXCEPT"), (options.opt_alias.is_some(), "* AS")])?;
    let qualifier = table.map(name_parts).transpose()?.unwrap_or_default();
    let mut fields: Vec<&Field> =
        fields.iter().filter(|field| field.is_under(&qualifier) && field.reach != Reach::Hidden).collect();
    if fields.is_empty() {
        return Err(table.map_or_else(no_columns, |table| invalid_identifier(table).at(span_of(table))));
    }
    let is_document = |field: &Field| field.reach == Reach::Staged && field.sql_type == Some(SqlType::Variant);
    let documents: Vec<_> = fields.iter().filter(|field| is_document(field)).map(|field| field.table.clone()).collect();
    fields.retain(|field| field.reach != Reach::Staged || is_document(field) || !documents.contains(&field.table));
    if fields.iter().any(|field| field.reach == Reach::Staged && !is_document(field)) {
        return Err(no_columns().with_hint("Staged CSV files have no column list: select $1, $2 and so on."));
    }
    if let Some(like) = &options.opt_ilike {
        let names = StringArray::from_iter_values(fields.iter().map(|field| &field.name));
        let matches = ilike(&names, &StringArray::new_scalar(&like.pattern)).explained()?;
        fields = matches.values().set_indices().map(|place| fields[place]).collect();
    }
    let excluded = match &options.opt_exclude {
        None => &[][..],
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
    };
    for name in excluded {
        let (parts, count) = (name_parts(name)?, fields.len());
        fields.retain(|field| parts != [field.name.as_str()]);
        if fields.len() == count {
            return Err(invalid_identifier(name).at(span_of(name)));
        }
    }
    Ok(fields)
}

pub(super) fn no_columns() -> Error {
    Error::compilation(Code::new(1080, "42601"), "SELECT with no columns")
}
