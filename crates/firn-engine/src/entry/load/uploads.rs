//! The console's uploads: a look at what they would load, and their load.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use firn_catalog::{Kind, Object};
use firn_load::discover::{Hints, Inputs, Intake, Plan};
use firn_load::{ColumnSource, Stage, StagedFile};
use firn_store::Access;
use firn_syntax::{ObjectName, StageRef};
use firn_table::{LoadHistory, LoadedFile, Table};
use firn_types::{Column, Error, ErrorKind, Progress, Result, Schema};
use uuid::Uuid;

use super::{LoadRequest, Loaded};
use crate::objects::{stage, table};
use crate::state::bound::{self, Compute, Needs, Privilege};
use crate::state::execution::Execution;
use crate::state::runner::Invocation;
use crate::state::{ResultSet, Session};
use crate::statements::copy;

const PREVIEW_ROWS: usize = 20;

pub struct Upload {
    /// That of its statement.
    pub id: Uuid,
    /// Each with the name that it had on the user's machine.
    pub files: Vec<(String, PathBuf)>,
    pub table: ObjectName,
    pub hints: Hints,
    pub force: bool,
}

impl Session {
    /// `firn load`.
    pub fn load_upload(&mut self, upload: &Upload, progress: &Arc<Progress>) -> Result<Loaded> {
        let Upload { table, hints, force, .. } = upload;
        let request = LoadRequest { inputs: &[], table, hints, access: &Access::default(), force: *force };
        self.load_found(upload.id, &request, Compute::Always, progress, |run| {
            Session::load_in(run, &request, inputs(run, upload)?)
        })
    }

    /// Loads it into a table that is thrown away, so that the guesses and the errors are those of the load itself. It
    /// also gives the first rows, with the columns that the files have.
    pub fn preview_upload(&mut self, upload: &Upload, progress: &Arc<Progress>) -> Result<(Loaded, Option<ResultSet>)> {
        let needs = Needs { compute: Compute::Always, ..self.access_to_load(&upload.table)?.into() };
        self.run_with(Invocation { takes_share: true, ..Invocation::of("", progress) }, needs, |run| {
            let existing = run.session.object_if(true, Kind::Table, &upload.table)?;
            let table = existing.as_ref().map_or(Ok(None), |object| table::open_unless_dropped(run, object))?;
            let history = table.as_ref().map_or(Ok(LoadHistory::default()), |table| table.load_history())?;
            let inputs = inputs(run, upload)?.open(&upload.hints, run.progress)?;
            let may_read = |object| run.session.may(&bound::Access::of(object, Privilege::Select));
            let names_files = existing.as_ref().map_or(Ok(false), may_read)?;
            warn_of_repeats(&inputs.files, &history, names_files, upload.force, run.progress)?;
            let failed = |cause| Error::storage("make a temporary folder", cause);
            let folder = run.session.scratch_folder()?.join(upload.id.to_string());
            std::fs::create_dir(&folder).map_err(failed)?;
            let tried = try_out(
                run,
                upload,
                &inputs,
                existing.as_ref().zip(table.as_ref().map(Table::schema)),
                history,
                &folder,
            );
            std::fs::remove_dir_all(&folder).map_err(failed)?;
            tried
        })
    }
}

/// The load history knows them as files of the user's stage, so one that comes again is known.
fn inputs(run: &Execution, upload: &Upload) -> Result<Inputs> {
    let stage = stage::bind(run, &StageRef::parse("@~", None)?, Privilege::Read)?.stage;
    let file = |(name, path): &(String, PathBuf)| {
        let metadata = path.metadata().map_err(|cause| Error::storage(format!("read '{name}'"), cause))?;
        let url = stage.url_of(&format!("uploads/{name}"));
        Ok(StagedFile::on_disk(path.clone(), url, name.clone(), name.clone(), &metadata))
    };
    upload.files.iter().map(file).collect::<Result<_>>().map(Inputs::of_files)
}

/// The load history would let these through, since it goes by name.
fn warn_of_repeats(
    files: &[StagedFile],
    history: &LoadHistory,
    names_files: bool,
    force: bool,
    progress: &Progress,
) -> Result<()> {
    let loads = history.files().iter().filter(|load| load.status.is_loaded());
    let loaded: HashMap<&str, &LoadedFile> = loads.map(|load| (load.checksum.as_str(), load)).collect();
    let mut chosen = HashMap::new();
    for file in files.iter().filter(|file| file.size > 0) {
        let (checksum, own) = (firn_load::checksum(file, progress)?, &file.name);
        if !force && history.latest(&file.url).is_some_and(|load| load.checksum == checksum) {
            continue;
        }
        if let Some(load) = loaded.get(checksum.as_str()) {
            let name = load.name.rsplit('/').next().filter(|_| names_files);
            progress.warn(format!(
                "'{own}' has the same content as {}, which was loaded into this table on {}. Its rows would be added again.",
                name.map_or("a file".to_owned(), |name| format!("'{name}'")),
                load.loaded_at.format("%Y-%m-%d at %H:%M UTC"),
            ));
        } else if let Some(other) = chosen.insert(checksum, own) {
            progress.warn(format!("'{own}' has the same content as '{other}'. Its rows would be added twice."));
        }
    }
    Ok(())
}

fn try_out(
    run: &Execution,
    upload: &Upload,
    inputs: &Inputs,
    existing: Option<(&Object, &Schema)>,
    history: LoadHistory,
    folder: &Path,
) -> Result<(Loaded, Option<ResultSet>)> {
    let (memory, files) = (run.reserve_for_load(None)?, inputs.files.clone());
    let intake =
        Intake::new(files, &inputs.table_files, history, upload.force, &upload.hints, memory.limits, run.progress)?;
    let known_columns = existing.map_or(0, |(_, schema)| schema.columns.len());
    if intake.is_empty() {
        return Ok((Loaded { plan: None, known_columns, files: intake.skipped }, None));
    }
    let left_out = |column: &Column| match existing {
        Some((object, _)) if column.default.is_none() => copy::left_out(run, object, column),
        _ => Ok(ColumnSource::Constant(None)),
    };
    let mut looks_at_all = false;
    loop {
        let (mut plan, is_final) = intake.plan(existing.map(|(_, schema)| schema), looks_at_all)?;
        if let Some((object, _)) = existing.filter(|(_, schema)| **schema != plan.schema) {
            run.session.authorise(&bound::Access::of(object, Privilege::EvolveSchema))?;
        }
        // Defaults are not worked out, since one may use up a sequence.
        for (place, column) in plan.schema.columns.iter_mut().enumerate() {
            column.nullable |=
                column.default.is_some() && plan.groups.iter().any(|group| group.readings[place].is_none());
        }
        let place = Stage::internal(folder, "").location(&looks_at_all.to_string())?;
        let mut table = Table::create(place, &plan.schema)?;
        let target = (&mut table, upload.table.name.as_str(), &*firn_table::new_job());
        match intake.load(&mut plan, target, &left_out) {
            Err(error) if error.kind() == ErrorKind::Data && !is_final => looks_at_all = true,
            reports => {
                let (files, rows) =
                    (reports?.into_iter().chain(intake.skipped).collect(), first_rows(run, &table, &plan)?);
                return Ok((Loaded { plan: Some(plan), known_columns, files }, Some(rows)));
            }
        }
    }
}

fn first_rows(run: &Execution, table: &Table, plan: &Plan) -> Result<ResultSet> {
    let is_read = |place: &usize| plan.groups.iter().any(|group| group.readings[*place].is_some());
    let places: Vec<usize> = (0..plan.schema.columns.len()).filter(is_read).collect();
    let columns = Schema { columns: places.iter().map(|place| plan.schema.columns[*place].clone()).collect() };
    let chosen = |batch: RecordBatch| batch.project(&places).map_err(Error::internal);
    let batches: Vec<_> =
        firn_query::first_rows(&run.query_context(), table, PREVIEW_ROWS)?.into_iter().map(chosen).collect();
    Ok(ResultSet { columns, batches: Box::new(batches.into_iter()) })
}
