//! `firn load`: has firn-load plan and load the files, into a table that exists or one that appears with its rows.

mod script;
mod uploads;

use std::sync::Arc;

use firn_catalog::Kind;
use firn_load::FileReport;
use firn_load::discover::{Hints, Inputs, Intake, Plan};
use firn_store::Access;
use firn_syntax::ObjectName;
use firn_table::{LoadHistory, Table};
use firn_types::{Column, ErrorKind, Progress, Reason, Result};
use uuid::Uuid;

pub use self::uploads::Upload;
use crate::objects::table;
use crate::state::Session;
use crate::state::activity::Activity;
use crate::state::bound::{self, Compute, Needs, Privilege};
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::runner::{Invocation, MOST_ATTEMPTS, out_of_attempts};
use crate::statements::{copy, ddl};

pub struct LoadRequest<'a> {
    /// Files, folders, globs and URLs.
    pub inputs: &'a [&'a str],
    pub table: &'a ObjectName,
    pub hints: &'a Hints,
    pub access: &'a Access,
    /// Files that were loaded before are loaded again.
    pub force: bool,
}

#[derive(Default)]
pub struct Loaded {
    /// `None` if there was nothing to load.
    pub plan: Option<Plan>,
    /// How many of the plan's columns the table had. It is 0 if the table is new.
    pub known_columns: usize,
    pub files: Vec<FileReport>,
}

impl Loaded {
    /// False if there was no table and nothing to make one from.
    pub fn has_table(&self) -> bool {
        self.plan.is_some() || self.known_columns > 0
    }
}

impl Session {
    pub fn load(&mut self, request: &LoadRequest<'_>, progress: &Arc<Progress>) -> Result<Loaded> {
        self.load_found(Uuid::now_v7(), request, Compute::Never, progress, |run| {
            let mut inputs = Inputs::list(request.inputs, request.access, run.progress)?;
            inputs.leave_out_unfinished(run.progress);
            Session::load_in(run, request, inputs)
        })
    }

    fn load_found(
        &mut self,
        id: Uuid,
        request: &LoadRequest<'_>,
        compute: Compute,
        progress: &Arc<Progress>,
        load: impl FnOnce(&mut Execution) -> Result<Loaded>,
    ) -> Result<Loaded> {
        let invocation = Invocation { id, takes_share: compute != Compute::Never, ..Invocation::of("", progress) };
        let activity =
            Activity::begin(self, invocation.id, "COPY".into(), &format!("firn load {}", request.table), progress);
        let loaded = self.access_to_load(request.table).and_then(|subject| {
            let invocation = Invocation { activity: Some(&activity), ..invocation };
            self.run_with(invocation, Needs { compute, ..subject.into() }, load)
        });
        let rows = loaded.iter().flat_map(|loaded| &loaded.files).map(|file| file.rows_loaded).sum();
        activity.end(loaded, rows).inspect(|_| crate::statements::upkeep::share_unless_served(self, progress))
    }

    fn access_to_load(&self, name: &ObjectName) -> Result<bound::Access> {
        match self.lookup(Kind::Table, name)? {
            Some(table) => Ok(bound::Access::of(&table, Privilege::Insert)),
            None => {
                bound::Access::to_holder(self, Kind::Table, name, Privilege::Create(firn_syntax::ObjectKind::Table))
            }
        }
    }

    fn load_in(run: &Execution, request: &LoadRequest<'_>, inputs: Inputs) -> Result<Loaded> {
        let inputs = inputs.open(request.hints, run.progress)?;
        for _ in 0..MOST_ATTEMPTS {
            match attempt(run, request, &inputs) {
                // Another process made the table or changed its columns. One of the rivals always gets through.
                Ok(None) => {}
                Err(error) if error.is(Reason::ColumnsChanged) => {}
                Err(error) => {
                    if let Ok(Some(target)) = run.session.lookup(Kind::Table, request.table) {
                        let first = inputs.files.first().map_or("", |file| &file.name);
                        copy::note_abort(run, &target, |name| url_among(&inputs, name), first, &error);
                    }
                    return Err(error);
                }
                Ok(Some(loaded)) => return Ok(loaded),
            }
        }
        Err(out_of_attempts())
    }

    /// The statements that would load the same rows. Nothing is loaded.
    pub fn load_script(&mut self, request: &LoadRequest<'_>, progress: &Arc<Progress>) -> Result<String> {
        let inputs = Inputs::find(request.inputs, request.access, request.hints, progress)?;
        script::check_sources(&inputs)?;
        let exists = self.object_if(true, Kind::Table, request.table)?.is_some();
        let schema = exists
            .then(|| self.look(Invocation::of("", progress), |run| table::open_to_read(run, request.table)))
            .transpose()?
            .map(|(_, table)| table.schema().clone());
        let intake = Intake::new(
            inputs.files.clone(),
            &inputs.table_files,
            LoadHistory::default(),
            true,
            request.hints,
            self.limits,
            progress,
        )?;
        if intake.is_empty() {
            return Ok("-- The files are empty.\n".to_owned());
        }
        let (plan, _) = intake.plan(schema.as_ref(), true)?;
        script::check_expressible(&plan)?;
        Ok(script::write(&plan, schema.map_or(0, |schema| schema.columns.len()), request))
    }
}

fn url_among(inputs: &Inputs, name: &str) -> String {
    inputs.files.iter().find(|file| file.name == name).map_or(name, |file| &file.url).to_owned()
}

/// `None` if a table of that name appeared meanwhile.
fn attempt(run: &Execution, request: &LoadRequest<'_>, inputs: &Inputs) -> Result<Option<Loaded>> {
    let exists = run.session.object_if(true, Kind::Table, request.table)?.is_some();
    // The table may have come or gone since the load was authorised.
    run.uses(run.session.access_to_load(request.table)?)?;
    let mut existing = exists.then(|| table::open(run, request.table, Writing::Load)).transpose()?;
    let history = existing.as_ref().map_or(Ok(LoadHistory::default()), |(_, table)| table.load_history())?;
    let (files, tables) = (inputs.files.clone(), &inputs.table_files);
    let memory = run.reserve_for_load(existing.as_ref().map(|(_, table)| table))?;
    let mut intake = Intake::new(files, tables, history, request.force, request.hints, memory.limits, run.progress)?;
    intake.widens = existing
        .as_ref()
        .is_none_or(|(_, table)| table.sort_keys().is_none() && table.design().partition_by.is_empty());
    let schema = existing.as_ref().map(|(_, table)| table.schema().clone());
    let mut loaded =
        Loaded { known_columns: schema.as_ref().map_or(0, |schema| schema.columns.len()), ..Loaded::default() };
    let mut looks_at_all = false;
    while !intake.is_empty() && loaded.plan.is_none() {
        let (mut plan, is_final) = intake.plan(schema.as_ref(), looks_at_all)?;
        let guessed = plan.schema.clone();
        if let Some((object, _)) = existing.as_ref().filter(|(_, table)| *table.schema() != guessed) {
            run.uses(bound::Access::of(object, Privilege::EvolveSchema))?;
        }
        let mut fill = |object: &_, table: &mut Table| {
            let left_out = &|column: &Column| copy::left_out(run, object, column);
            let reports = intake.load(&mut plan, (table, &request.table.name, &run.id.to_string()), left_out);
            table::pass_on_warnings(run, table);
            reports
        };
        let outcome = match &mut existing {
            Some((object, table)) => fill(object, table).map(Some),
            None => ddl::create_filled(run, request.table, &guessed, fill),
        };
        match outcome {
            Ok(Some(files)) => (loaded.files, loaded.plan) = (files, Some(plan)),
            Ok(None) => return Ok(None),
            Err(error) if error.kind() == ErrorKind::Data && !is_final => looks_at_all = true,
            Err(error) => return Err(error),
        }
    }
    loaded.files.extend(intake.skipped);
    Ok(Some(loaded))
}
