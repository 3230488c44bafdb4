//! The files of one `firn load`: sorted into groups that are written alike, planned, and loaded in one commit.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use chrono::Utc;
use firn_formats::{DocumentKind, FileFormat};
use firn_table::{LoadHistory, Table};
use firn_types::{Code, Column, Error, Limits, Progress, Result, Schema};

use super::evidence::{Found, Group};
use super::folders::FolderColumns;
use super::hints::ambiguous;
use super::overrides::{self, Overrides};
use super::plan::{Basis, GroupPlan, Plan, plan};
use super::{Hints, Opening, Sniffed, TableFiles, footer, null_columns, quoting, revise, reworded, strays, widen};
use crate::coordinator::{Coordinator, Outcome};
use crate::copy::{Job, read_and_commit};
use crate::layout::Exact;
use crate::outliers::Room;
use crate::plan::Sizes;
use crate::reader::{Declared, declared_columns};
use crate::select::unloaded;
use crate::source::open;
use crate::stage::fetch_ahead;
use crate::unit::Recipe;
use crate::{ColumnSource, CopyOptions, FileReport, Layout, OnError, StagedFile};

pub struct Intake<'a> {
    groups: Vec<Group>,
    /// The columns of the null type in each group.
    nulls: Vec<Vec<String>>,
    tables: &'a TableFiles,
    force: bool,
    hints: &'a Hints,
    limits: Limits,
    progress: &'a Progress,
    /// The files that are empty or were loaded before.
    pub skipped: Vec<FileReport>,
    /// A load may change its plan as it goes. The table must keep rows in the order in which they come.
    pub widens: bool,
}

impl<'a> Intake<'a> {
    /// Unless it is to `force` them, it leaves out the files that `history` has.
    pub fn new(
        files: Vec<StagedFile>,
        tables: &'a TableFiles,
        history: LoadHistory,
        force: bool,
        hints: &'a Hints,
        limits: Limits,
        progress: &'a Progress,
    ) -> Result<Intake<'a>> {
        let selection = unloaded(
            files,
            &CopyOptions { force, load_uncertain_files: true, ..CopyOptions::default() },
            &history,
            progress,
        )?;
        if !force {
            let hint = "Nothing was changed. Load it into a new table, or add all its rows again with --force.";
            tables.check_only_added(&selection.files, &history, hint)?;
        }
        let mut intake = Intake {
            groups: Vec::new(),
            nulls: Vec::new(),
            tables,
            force,
            hints,
            limits,
            progress,
            skipped: selection.reports,
            widens: false,
        };
        // The top of a file with a header. The next that starts the same needs no second look.
        let mut last_top: Option<(Vec<u8>, Sniffed)> = None;
        for (place, file) in selection.files.iter().enumerate() {
            progress.check_cancelled()?;
            fetch_ahead(&selection.files[place..]);
            intake.add(file, &mut last_top).map_err(reworded)?;
            file.release();
            if !force && history.latest(&file.url).is_some() {
                progress
                    .warn(format!("'{}' has changed since it was loaded, so all of it is loaded again.", file.name));
            }
        }
        quoting::share_among(&mut intake.groups);
        Ok(intake)
    }

    fn add(&mut self, file: &StagedFile, last_top: &mut Option<(Vec<u8>, Sniffed)>) -> Result<()> {
        let hints = self.hints.for_file(file);
        let mut opening = Opening::new(open(file, 0..0)?, &file.name, &hints)?;
        let (head, is_whole) = opening.head(&file.name)?;
        let is_alike = |(top, known): &&(Vec<u8>, Sniffed)| {
            let is_stored_alike = matches!(&known.format, FileFormat::Csv(format)
                if (format.compression, format.encoding) == (opening.compression, opening.encoding));
            is_stored_alike && head.starts_with(top) && top.ends_with(b"\n")
        };
        let sniffed = match last_top.as_ref().filter(is_alike) {
            Some((_, known)) => Some(known.clone()),
            None => Sniffed::of(&opening, &head, is_whole, &file.name, &hints)?,
        };
        let Some(mut sniffed) = sniffed else {
            self.skipped.push(FileReport::skipped(file.name.clone(), "File is empty."));
            return Ok(());
        };
        sniffed.format.fit_memory(self.limits.memory);
        if let Some(word) = footer::total_word(file, &sniffed.format, is_whole.then_some(&head[..]))? {
            let advice = "It is loaded like any other. If it holds sums, leave it out with --skip-footer 1.";
            self.progress.warn(format!("The last row of '{}' starts with '{word}'. {advice}", file.name));
        }
        if let Some(line) = sniffed.second_header_line {
            self.progress.warn(format!(
                "Line {line} of '{}' looks like more of the header, but is loaded as a row. To take the names from it, \
                 use --skip-lines {}.",
                file.name,
                line - 1
            ));
        }
        // A file with no rows says too little about its dialect to speak for others.
        let is_usual = quoting::is_usual(&sniffed.format) && sniffed.second_header_line.is_none();
        if sniffed.names.is_some() && !sniffed.is_header_assumed && is_usual {
            *last_top = Some((head[..sniffed.records_start].to_vec(), sniffed.clone()));
        }
        let Declared { columns: mut declared, mut nulls } = match opening.container {
            Some(_) => declared_columns(file, &sniffed.format)?,
            None => Declared::default(),
        };
        if let Some(in_table) = self.tables.get(file) {
            (declared, nulls) = (in_table.columns(&declared), Vec::new());
        }
        let (first, own) = (self.groups.first(), kind(&sniffed.format));
        if let Some(first) = first.filter(|first| kind(&first.sniffed.format) != own) {
            let message =
                format!("'{}' is {}, but '{}' is {own}.", first.files[0].name, kind(&first.sniffed.format), file.name);
            return Err(ambiguous(
                message,
                "Load each format with a command of its own, and choose its files with a glob.",
            ));
        }
        let mut groups = self.groups.iter_mut().zip(&self.nulls);
        match groups
            .rfind(|(group, own)| group.sniffed.is_like(&sniffed) && group.declared == declared && **own == nulls)
        {
            Some((group, _)) => group.files.push(file.clone()),
            None => {
                self.groups.push(Group { sniffed, declared, files: vec![file.clone()] });
                self.nulls.push(nulls);
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// A plan from the first records, which may fail to load; or if `is_thorough`, from all. It says which it is.
    pub fn plan(&self, existing: Option<&Schema>, is_thorough: bool) -> Result<(Plan, bool)> {
        let is_thorough = is_thorough || !self.groups.iter().any(Group::is_text);
        strays::check_related(&self.groups, existing)?;
        let (mut plan, is_thorough) = match self.plan_for(&self.groups, existing, is_thorough) {
            Ok(plan) if !(is_thorough || plan.provisional.is_empty() && plan.watched.is_empty()) => {
                match self.is_small() {
                    false if let Some(plan) = revise::with_provisional_set_aside(plan) => (plan, false),
                    _ => return self.plan(existing, true),
                }
            }
            Err(error) if quoting::may_explain(&error) => {
                let groups = quoting::regrouped(&self.groups, self.hints, self.progress).map_err(reworded)?;
                (self.plan_for(&groups, existing, true)?, true)
            }
            plan => (plan?, is_thorough),
        };
        if is_thorough {
            plan.groups.iter_mut().for_each(|group| quoting::stop_watching(&mut group.sniffed.format));
        }
        plan.refusal.take().map_or(Ok((plan, is_thorough)), Err)
    }

    fn plan_for(&self, groups: &[Group], existing: Option<&Schema>, is_thorough: bool) -> Result<Plan> {
        let found = groups.iter().map(|group| group.columns(is_thorough, self.hints, self.limits, self.progress));
        let mut found = found.collect::<Result<Vec<_>>>().map_err(reworded)?;
        null_columns::settle(&mut found, &self.nulls, existing);
        // A typed JSON column would take --null for NULL, and a VARIANT would not.
        let is_typed_alike = self.hints.nulls.is_empty()
            || groups.iter().all(|group| matches!(group.sniffed.format, FileFormat::Csv(_)));
        let widens = self.widens && !is_thorough && is_typed_alike;
        let basis = widens.then(|| Basis { found: found.clone(), existing: existing.cloned() });
        Ok(Plan { basis, ..self.plan_from(groups, found, existing)? })
    }

    /// Looking at all of the files costs less than rewriting a column would.
    fn is_small(&self) -> bool {
        self.groups.iter().flat_map(|group| &group.files).map(|file| file.size).sum::<u64>() < 16 << 10
    }

    fn plan_from(&self, groups: &[Group], found: Vec<Vec<Found>>, existing: Option<&Schema>) -> Result<Plan> {
        let folders = FolderColumns::new(groups, &found, self.tables, self.hints);
        let mut plan = folders.add_to(existing, |existing, hints| plan(groups, found, existing, hints))?;
        plan.notes.extend(self.tables.notes(groups.iter().flat_map(|group| &group.files)));
        Ok(plan)
    }

    /// Loads all the files in one commit, with any new columns, or changes nothing. `left_out` gives the source of a
    /// column that some files lack. Afterwards `plan` is the one that was followed.
    pub fn load(
        &self,
        plan: &mut Plan,
        (table, table_name, job): (&mut Table, &str, &str),
        left_out: &dyn Fn(&Column) -> Result<ColumnSource>,
    ) -> Result<Vec<FileReport>> {
        table.propose_schema(plan.schema.clone())?;
        loop {
            match self.load_as_proposed(plan, (table, table_name, job), left_out) {
                Ok(Some(reports)) => return Ok(reports),
                Ok(None) => {}
                Err(error) => {
                    table.withdraw_schema();
                    return Err(reworded(error));
                }
            }
        }
    }

    /// `None` if nothing was loaded, and `plan` has become one that all the records are known to fit.
    fn load_as_proposed(
        &self,
        plan: &mut Plan,
        (table, table_name, job): (&mut Table, &str, &str),
        left_out: &dyn Fn(&Column) -> Result<ColumnSource>,
    ) -> Result<Option<Vec<FileReport>>> {
        let (mut layouts, mut places, mut files, mut choices) = (Vec::new(), HashMap::new(), Vec::new(), Vec::new());
        for (number, group) in plan.groups.iter().enumerate() {
            for file in &group.files {
                let overrides = overrides::of_file(file, group, table.schema(), self.tables, self.hints)?;
                choices.push(match places.entry((number, overrides)) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(new) => {
                        let mut layout =
                            self.layout(group, file, &new.key().1, table.schema(), table_name, left_out)?;
                        if let Some(exact) = &mut layout.exact {
                            exact.outlier_group = plan.basis.as_ref().map(|_| number);
                        }
                        layouts.push(Arc::new(layout));
                        *new.insert(layouts.len() - 1)
                    }
                });
                files.push(file.clone());
            }
        }
        let job = Job::new(job, &files, self.force);
        let sizes = Sizes::for_columns(plan.schema.columns.len());
        let recipe = Recipe {
            layouts,
            choices,
            hopeless_at: Some(1),
            aborts: true,
            sizes,
            room: Arc::new(Room::new(self.limits)),
        };
        let mut load = Coordinator::new(&files, (recipe, None), OnError::AbortStatement, self.limits, self.progress)?;

        let mut finish = || {
            load.settle(table)?;
            Ok(self.widen(plan, &mut load, table)?
                && read_and_commit(&mut load, table, &files, &job, self.progress).map(|()| true)?)
        };
        let is_loaded = finish();
        if is_loaded != Ok(true) {
            load.discard(table);
            return is_loaded.map(|_| None);
        }
        load.warnings()
            .filter(|warning| !warning.contains("SKIP_HEADER"))
            .for_each(|warning| self.progress.warn(warning));
        let report = |(file, outcome): (&StagedFile, Outcome)| match outcome {
            Outcome::Read(loaded, _) => FileReport::of(file.name.clone(), *loaded),
            _ => FileReport::skipped(file.name.clone(), crate::select::LOADED_BEFORE),
        };
        Ok(Some(files.iter().zip(load.outcomes).map(report).collect()))
    }

    /// Revises the plan by what the load set aside, and proposes its columns. Returns whether the load's files follow it.
    fn widen(&self, plan: &mut Plan, load: &mut Coordinator<'_>, table: &mut Table) -> Result<bool> {
        let (Some(basis), set_aside) = (plan.basis.take(), load.set_aside()) else { return Ok(true) };
        revise::check_watched(plan, &set_aside)?;
        if set_aside.iter().flat_map(|(_, own, _)| own.columns.values()).all(|outliers| outliers.rows.is_empty())
            && plan.provisional.is_empty()
        {
            return Ok(true);
        }
        let written = table.schema().clone();
        let found = revise::evidence(&basis, plan, &written, &set_aside)?;
        let revised = self.plan_from(&self.groups, found.clone(), basis.existing.as_ref())?;
        match basis.existing {
            Some(_) => table.propose_schema(revised.schema.clone())?,
            None => table.propose_first_schema(revised.schema.clone())?,
        }
        let changes = revise::changes((plan, &written), (&revised, table.schema()), &found, &set_aside)?;
        if let Some(changes) = changes.as_ref().filter(|changes| !changes.is_empty()) {
            let files = widen::rewrite(table, changes, &revised, &set_aside, self.limits, self.progress)?;
            load.discard(table);
            load.replace_files(files);
        }
        *plan = revised;
        Ok(changes.is_some())
    }

    fn layout(
        &self,
        group: &GroupPlan,
        file: &StagedFile,
        overrides: &Overrides,
        schema: &Schema,
        table: &str,
        left_out: &dyn Fn(&Column) -> Result<ColumnSource>,
    ) -> Result<Layout> {
        let source = |(place, (column, reading)): (usize, (&Column, &Option<super::Reading>))| match reading {
            _ if let Some(own) = overrides.get(&place) => Ok((column.clone(), own.source(column, file)?)),
            Some(reading) => Ok((column.clone(), ColumnSource::Record(reading.origin.clone()))),
            None if !column.nullable && column.default.is_none() => {
                let message = format!("'{}' has no column {}, which is NOT NULL in the table.", file.name, column.name);
                Err(Error::data(Code::new(100072, "22000"), message))
            }
            None => Ok((column.clone(), left_out(column)?)),
        };
        let columns = schema.columns.iter().zip(&group.readings).enumerate().map(source).collect::<Result<_>>()?;
        let exact = Exact {
            spellings: group.readings.iter().map(|reading| reading.as_ref()?.spelling).collect(),
            width: Some(group.sniffed.width),
            blank_fields: group.blank_fields.clone(),
            pads_short_records: self.hints.pads_short_rows,
            outlier_group: None,
        };
        let layout = Layout::of_columns(&group.sniffed.format, columns, Utc::now());
        Ok(Layout { table: Some(table.to_owned()), exact: Some(exact), ..layout })
    }
}

fn kind(format: &FileFormat) -> &'static str {
    match format {
        FileFormat::Csv(_) => "CSV",
        FileFormat::Document(format) => DocumentKind::name(format.kind),
    }
}
