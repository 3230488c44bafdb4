//! CREATE FUNCTION, whose header is a procedure's.

use firn_types::{Error, Result, SqlType};

use super::Parser;
use crate::{Body, Content, Create, Header, Returns};

impl Parser<'_> {
    pub(super) fn function_clauses(&mut self, create: &mut Create) -> Result<()> {
        let (start, read) = (self.peek().span, self.header(&mut create.options, &mut create.governance)?);
        let header = self.text(self.since(start));
        refusal(&read).map_or(Ok(()), |feature| Err(Error::unsupported(feature).at(self.since(start))))?;
        self.expect("AS")?;
        let (place, body) = (self.peek().span, self.string()?);
        if !read.is_javascript {
            Body::parse(&body).map_err(|error| error.unplaced().at(place))?;
        }
        create.name.name = read.signature(&create.name.name);
        create.content = Content::Function { header, body };
        Ok(())
    }
}

fn refusal(header: &Header) -> Option<&'static str> {
    let result = match &header.returns {
        Returns::Value { sql_type, .. } => vec![*sql_type],
        Returns::Table(columns) => columns.iter().map(|(_, sql_type)| *sql_type).collect(),
    };
    let mut types = header.parameters.iter().map(|parameter| parameter.sql_type).chain(result);
    match &header.returns {
        _ if header.runs_as_caller => Some("EXECUTE AS CALLER in a function"),
        Returns::Table(columns) if columns.is_empty() => Some("a table function without a list of columns"),
        Returns::Table(_) if header.is_strict => Some("a STRICT table function"),
        // JavaScript's numbers would lose its digits.
        _ if header.is_javascript && types.any(|own| matches!(own, SqlType::Integer | SqlType::Number { .. })) => {
            Some("NUMBER in a JavaScript function, whose numbers are FLOAT")
        }
        _ => None,
    }
}
