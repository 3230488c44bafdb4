//! What the names in a query stand for. Each answer adds to the objects that the statement uses.

use std::sync::Arc;

use arrow::array::ArrayRef;
use firn_catalog::Kind;
use firn_load::Counter;
use firn_query::{
    FileTable, Narrowing, Owner, Sources, StagedFiles, StoredFunction, StoredView, StreamRows, SuppliedRows, TableCall,
};
use firn_syntax::{FormatSpec, ObjectName, StageRef, StagedSource};
use firn_table::{Point, Table};
use firn_types::{Error, Result, SqlType};
use uuid::Uuid;

use super::{session_functions, table_functions};
use crate::objects::{
    counter, directory, dynamic, file_format, function, retention, snapshot, stage, streams, table, view,
};
use crate::state::bound::Privilege;
use crate::state::execution::Execution;

impl Sources for Execution<'_> {
    fn table(&self, name: &ObjectName, point: Option<&Point>) -> Result<Table> {
        let (object, table) = table::open_to_read(self, name)?;
        self.needs_warehouse();
        if let Err(error) = dynamic::check_is_filled(self.session, &object) {
            self.unready.replace(Some(error.at(name.span)));
        }
        match point {
            Some(_) if dynamic::is_view(&object) => Err(Error::unsupported("time travel on a materialized view")),
            Some(point) => retention::travel(self, &object, &table, point),
            None => Ok(table),
        }
    }

    fn version_at(&self, table: &Table, point: &Point) -> Result<u64> {
        let object = snapshot::objects_of(self, std::slice::from_ref(table)).pop();
        let object = object.ok_or_else(|| Error::internal("a table that was not pinned"))?;
        Ok(retention::travel(self, &object, table, point)?.version())
    }

    fn offset(&self, stream: &ObjectName) -> Result<Point> {
        streams::offset(self, stream)
    }

    fn directory(&self, stage: &StageRef) -> Result<SuppliedRows> {
        directory::rows(self, stage)
    }

    fn stored_view(&self, name: &ObjectName) -> Result<Option<StoredView>> {
        view::find(self, name)
    }

    fn functions(&self, name: &ObjectName) -> Result<Vec<StoredFunction>> {
        function::find(self, name)
    }

    fn stream(&self, name: &ObjectName) -> Result<Option<StreamRows>> {
        Ok(streams::rows(self, name)?.inspect(|_| self.needs_warehouse()))
    }

    fn sequence(&self, name: &ObjectName) -> Result<Arc<dyn Counter>> {
        Ok(counter::of_sequence(self.session, &self.object(Kind::Sequence, name, Privilege::Usage)?))
    }

    fn variable(&self, name: &str) -> Option<(ArrayRef, SqlType)> {
        name.strip_prefix(':').map_or_else(|| self.session.variables.get(name), |name| self.session.binds.value(name))
    }

    fn needs_warehouse(&self) {
        self.reads_rows.set(true);
    }

    fn session_function(&self, name: &str, arguments: &[String]) -> Result<Option<String>> {
        session_functions::call(self, name, arguments)
    }

    fn file_table(&self, name: &ObjectName) -> Result<Option<FileTable>> {
        Ok(table::over_files(self, name)?.inspect(|_| self.needs_warehouse()))
    }

    fn table_function(&self, call: &TableCall<'_>) -> Result<SuppliedRows> {
        table_functions::call(self, call)
    }

    fn piped(&self, back: usize) -> Option<SuppliedRows> {
        self.session.binds.piped.iter().rev().nth(back - 1).cloned()
    }

    fn built_in_view(&self, name: &ObjectName, narrowing: &Narrowing) -> Result<Option<SuppliedRows>> {
        table_functions::view(self, name, narrowing)
    }

    fn act_as(&self, owner: Option<Owner>) -> Option<Owner> {
        self.session.acting_owner.replace(owner.map(|Owner(id)| Uuid::from_u128(id))).map(|id| Owner(id.as_u128()))
    }

    fn acting_owner(&self) -> Option<Owner> {
        self.session.acting_owner.get().map(|id| Owner(id.as_u128()))
    }

    fn target_owner(&self) -> Option<Owner> {
        self.target_owner.get().map(|id| Owner(id.as_u128()))
    }

    fn staged(&self, source: &StagedSource) -> Result<StagedFiles> {
        let opened = stage::bind(self, &source.stage, Privilege::Read)?;
        self.needs_warehouse();
        let named = source.file_format.clone().map(|name| FormatSpec { name: Some(name), ..FormatSpec::default() });
        let format = file_format::choose(self.session, named.as_ref(), opened.defaults.file_format.as_ref())?;
        let files = opened.stage.list(&source.stage.path, source.pattern.as_deref(), self.progress)?;
        Ok(StagedFiles { files, format, deleted: Vec::new() })
    }
}
