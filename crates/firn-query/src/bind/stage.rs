//! The columns of staged files: `$1`, `$2`, ... and METADATA$.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use firn_formats::{FileFormat, Origin};
use firn_load::{ColumnSource, Input, Metadata};
use firn_syntax::{StageKind, StagedSource};
use firn_types::{Error, Result, SqlType};

use super::scope::Reach;
use super::{Binder, Field, Relation};
use crate::scan::{FileScan, Source};
use crate::typing::{TEXT, Typed};

impl Binder<'_> {
    /// Files have no fixed width, so they have only the fields that the statement names. A document is all in `$1`.
    pub fn staged_fields(&self, format: &FileFormat) -> Vec<(Field, Input)> {
        let value = |&position: &usize| match format {
            FileFormat::Csv(_) => Some((position, Input::Record(Origin::Field(position - 1), TEXT))),
            FileFormat::Document(_) => {
                (position == 1).then(|| (1, Input::Record(Origin::Path(Vec::new()), SqlType::Variant)))
            }
        };
        let positions = self.positions.borrow();
        let values = positions.iter().filter_map(value).map(|(at, input)| (format!("${at}"), Some(at), input));
        let metadata = Metadata::ALL.map(|metadata| (metadata.name().to_owned(), None, Input::Metadata(metadata)));
        let field = |(name, position, input): (String, Option<usize>, Input)| {
            let column = Column::new_unqualified(&name);
            let value = Typed::new(Expr::Column(column.clone()), input.sql_type());
            (Field { reach: Reach::Staged, position, ..Field::new(&name, column, &value) }, input)
        };
        values.chain(metadata).map(field).collect()
    }

    pub(super) fn stage(&self, source: &StagedSource) -> Result<Relation> {
        let mut source =
            StagedSource { file_format: source.file_format.clone().map(|name| self.in_view(name)), ..source.clone() };
        if let StageKind::Named(name) | StageKind::Table(name) = &mut source.stage.kind {
            *name = self.in_view(name.clone());
        }
        let staged = self.context.sources.staged(&source).map_err(|error| error.at(source.stage.span))?;
        if let FileFormat::Document(_) = staged.format {
            self.positions.borrow_mut().insert(1);
        }
        let fields = self.staged_fields(&staged.format);
        let column = |(field, input): &(Field, Input)| {
            let source = match input.clone() {
                Input::Record(origin, _) => ColumnSource::Record(origin),
                Input::Metadata(metadata) => ColumnSource::Metadata(metadata),
                Input::Fields | Input::Drawn(..) => return Err(Error::internal("a staged column that no file has")),
            };
            Ok((firn_types::Column::new(0, &field.name, input.sql_type()), Source::Read(source)))
        };
        let scan = Arc::new(FileScan::new(staged, fields.iter().map(column).collect::<Result<_>>()?, self.context));
        let (plan, read) = self.scan("stage", scan.clone(), scan.bytes())?;
        let value =
            |((field, input), read): (&(Field, Input), Expr)| (field.name.clone(), Typed::new(read, input.sql_type()));
        let mut relation = self.project(plan, fields.iter().zip(read).map(value))?;
        for (field, (staged, _)) in relation.fields.iter_mut().zip(&fields) {
            (field.reach, field.position) = (staged.reach, staged.position);
        }
        Ok(relation)
    }
}
