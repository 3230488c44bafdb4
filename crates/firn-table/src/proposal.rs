//! A change of columns that lands in the same commit as the rows which need it, or not at all.

use firn_types::{Column, Error, Result, Schema};

use crate::delta::actions::Commit;
use crate::{Table, alter, delta};

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct SchemaChange {
    /// The columns that it changes.
    base: Schema,
    pub schema: Schema,
}

impl Table {
    /// Makes `schema` the one that this handle shows and that files are written in, and has the next commit of rows
    /// bring it along. It follows the rules of [`Table::alter_schema`], and replaces any earlier proposal.
    ///
    /// That commit fails if the columns have meanwhile become anything else.
    pub fn propose_schema(&mut self, mut schema: Schema) -> Result<()> {
        self.withdraw_schema();
        if schema != self.head.schema {
            let is_taken = |name: &String| schema.position(name).is_some() && self.head.schema.position(name).is_none();
            if let Some(own) = self.design().virtual_columns.iter().find(|own| is_taken(&own.column.name)) {
                return Err(Error::unsupported(format!("loading the virtual column {}", own.column.name)));
            }
            alter::check(&self.head, &mut schema, || self.data_files())?;
            // Names that the log would refuse are found now, before the rows are written.
            delta::schema::write(&schema, &mut self.head.metadata.clone())?;
            self.proposal = Some(SchemaChange { base: self.head.schema.clone(), schema });
        }
        Ok(())
    }

    /// The same for a table that was only just made, whose columns may still become any others. One that changes its
    /// type gets a new id, as if it were dropped and added.
    pub fn propose_first_schema(&mut self, mut schema: Schema) -> Result<()> {
        if self.head.version > 0 {
            return Err(Error::internal("a table that has commits was taken for a new one"));
        }
        let mut last_id = delta::schema::last_id(&self.head.schema, &self.head.metadata);
        for column in &mut schema.columns {
            let is_same = |own: &&Column| (&own.name, own.sql_type) == (&column.name, column.sql_type);
            column.id = self.head.schema.columns.iter().find(is_same).map_or_else(
                || {
                    last_id += 1;
                    last_id
                },
                |own| own.id,
            );
        }
        delta::schema::write(&schema, &mut self.head.metadata.clone())?;
        self.proposal = (schema != self.head.schema).then(|| SchemaChange { base: self.head.schema.clone(), schema });
        Ok(())
    }

    /// Goes back to the columns that the log has, or the transaction.
    pub fn withdraw_schema(&mut self) {
        self.proposal = self.transaction.as_ref().and_then(crate::Transaction::proposal);
    }

    pub(crate) fn add_proposal(&self, commit: &mut Commit) -> Result<()> {
        match &self.proposal {
            Some(SchemaChange { base, schema }) if !commit.adds.is_empty() && *schema != self.head.schema => {
                if *base != self.head.schema {
                    return Err(alter::altered_meanwhile());
                }
                delta::schema::write(schema, commit.metadata.insert(self.head.metadata.clone()))
            }
            _ => Ok(()),
        }
    }
}
