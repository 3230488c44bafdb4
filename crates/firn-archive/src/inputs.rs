//! What is to be archived, as Parquet sources. Files in other formats are first loaded into a scratch table.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use chrono::Utc;
use firn_formats::Origin;
use firn_load::discover::{self, FolderColumn, FolderValue, Hints, Intake, Plan, TableFormat};
use firn_load::{ColumnSource, Identity, Likeness, Stage, StagedFile, checksum};
use firn_store::Access;
use firn_table::{LoadHistory, LoadedFile, Table};
use firn_types::{Code, DataFile, Error, ErrorKind, Host, Limits, Progress, Result, Schema, SqlType, Structure};
use tempfile::TempDir;

use crate::columns::Columns;
use crate::source::Source;
use crate::spill;

const CHANGED_HINT: &str = "Nothing was changed. Leave it out, or start another archive.";

pub struct Inputs<'a> {
    pub(crate) files: Vec<StagedFile>,
    pub(crate) tables: Vec<TableInput>,
    pub(crate) hints: &'a Hints,
    scratch: &'a Path,
    /// Downloads last as long as this does.
    found: discover::Inputs,
}

/// A table of the home, or a Delta table that opens as one. The files of any other table are loaded first.
pub(crate) struct TableInput {
    pub table: Arc<Table>,
    /// It was asked for itself, and not found in a folder.
    pub is_named: bool,
    files: Vec<DataFile>,
    /// The `key=value` folders around it.
    folders: Vec<FolderValue>,
}

/// Some inputs, ready to be packed.
#[derive(Default)]
pub(crate) struct Batch {
    pub sources: Vec<Source>,
    /// The files that they stand for.
    pub files: Vec<StagedFile>,
    pub table_files: Vec<(String, DataFile)>,
    pub notes: Vec<String>,
    _scratch: Option<TempDir>,
}

impl<'a> Inputs<'a> {
    /// `arguments` are files, folders, globs and URLs. `scratch` is a folder for copies.
    pub fn find(
        arguments: &[&str],
        tables: Vec<Table>,
        (hints, access): (&'a Hints, &Access),
        scratch: &'a Path,
        progress: &Progress,
    ) -> Result<Inputs<'a>> {
        let mut found = discover::Inputs::list(arguments, access, progress)?;
        found.leave_out_unfinished(progress);
        let of_home = |table: Table| {
            Ok(TableInput { files: table.data_files()?, table: Arc::new(table), is_named: true, folders: Vec::new() })
        };
        let (mut tables, mut seen) = (tables.into_iter().map(of_home).collect::<Result<Vec<_>>>()?, HashSet::new());
        for source in std::mem::take(&mut found.tables) {
            let open = || Table::open_to_read(source.root.location("")?, &Host::of_process()?);
            let table = match (source.format == TableFormat::Delta).then(open) {
                Some(Ok(table)) => table,
                Some(Err(error)) if *error.code() != Code::UNSUPPORTED => return Err(error),
                // `firn load` follows more tables than firn could write to.
                _ => {
                    found.tables.push(source);
                    continue;
                }
            };
            let mut files = table.data_files()?;
            source.select(&mut files, |file| &file.path, progress)?;
            let folders = discover::folder_values(source.root.url());
            tables.push(TableInput { table: Arc::new(table), is_named: source.is_named, files, folders });
        }
        tables.retain(|source| seen.insert(source.table.location().to_string()));
        let found = found.open(hints, progress)?;
        Ok(Inputs { files: found.files.clone(), tables, hints, scratch, found })
    }

    pub(crate) fn bytes(&self) -> u64 {
        let in_tables = self.tables.iter().flat_map(|source| &source.files).map(|file| file.size);
        self.files.iter().map(|file| file.size).chain(in_tables).sum()
    }

    /// Leaves out what the archive has, and counts it. An input that has changed since would put rows in twice.
    pub(crate) fn leave_out(&mut self, history: &LoadHistory, progress: &Progress) -> Result<u64> {
        let changed = |name: &str| {
            Error::data(
                Code::INVALID_VALUE,
                format!("'{name}' has changed since it was archived, so some rows would be there twice."),
            )
            .with_hint(CHANGED_HINT)
        };
        let mut count = 0;
        for file in std::mem::take(&mut self.files) {
            let known = history.latest(&file.url);
            match known.map(|known| Identity::of(&file, progress).compare_to_load(known)).transpose()? {
                None => self.files.push(file),
                Some(Likeness::Same) => count += 1,
                Some(Likeness::Different | Likeness::Unknown) => return Err(changed(&file.name)),
            }
        }
        self.found.table_files.check_only_added(&self.files, history, CHANGED_HINT)?;
        for TableInput { table, files, .. } in &mut self.tables {
            let (folder, before) = (format!("{}/", table.location()), files.len());
            files.retain(|file| history.latest(&format!("{folder}{}", file.path)).is_none());
            let live: HashSet<String> = table.data_files()?.into_iter().map(|file| file.path).collect();
            let mut archived = history.files().iter().filter_map(|known| known.name.strip_prefix(&folder));
            if archived.any(|path| !live.contains(path)) {
                return Err(changed(&table.location().to_string()));
            }
            count += (before - files.len()) as u64;
        }
        Ok(count)
    }

    /// The batches that need no scratch table, of about `most_bytes` each, and the files that do.
    pub(crate) fn parquet(
        &self,
        most_bytes: u64,
        columns: &mut Columns,
        progress: &Progress,
    ) -> Result<(Vec<Batch>, Vec<StagedFile>)> {
        let (mut batches, mut others, mut bytes) = (Vec::<Batch>::new(), Vec::new(), u64::MAX);
        let mut add = |source: Source, file: Option<&StagedFile>, table_file: Option<&DataFile>| {
            if bytes >= most_bytes {
                batches.push(Batch::default());
                bytes = 0;
            }
            bytes += source.stored_bytes;
            let last = batches.len() - 1;
            batches[last].files.extend(file.cloned());
            batches[last].table_files.extend(table_file.map(|file| (source.name.clone(), file.clone())));
            batches[last].sources.push(source);
        };
        let mut in_folders = Vec::new();
        let mut add_folders = |source: &mut Source, folders: &[FolderValue], own: &HashSet<String>| {
            for folder in folders.iter().filter(|folder| !own.contains(&folder.key.to_lowercase())) {
                // All folders with one key fill one column, whatever their case.
                let first = in_folders.iter().find(|known: &&FolderValue| known.is_for(&folder.key));
                source.constants.push((first.unwrap_or(folder).key.clone(), folder.value.clone()));
                in_folders.push(folder.clone());
            }
        };
        for TableInput { table, files, folders, .. } in &self.tables {
            add_columns(columns, table.schema(), &table.location().to_string())?;
            let names = table.schema().columns.iter().map(|column| column.name.to_lowercase()).collect();
            for file in files {
                progress.check_cancelled()?;
                let mut source = Source::of_table(table, file)?;
                add_folders(&mut source, folders, &names);
                add(source, None, Some(file));
            }
        }
        for file in &self.files {
            progress.check_cancelled()?;
            let is_parquet =
                self.hints.kind.is_none() && !self.found.table_files.has(file) && discover::starts_with(file, b"PAR1")?;
            let opened = is_parquet.then(|| Source::of_staged(file)).transpose()?;
            let Some((mut source, parquet)) = opened.filter(|(_, parquet)| !parquet.has_variants()) else {
                others.push(file.clone());
                continue;
            };
            let mut names = HashSet::new();
            for (root, field) in parquet.fields().iter().enumerate().filter(|(root, _)| !parquet.is_companion(*root)) {
                if !names.insert(field.name().to_lowercase()) {
                    return Err(Error::data(
                        Code::INVALID_VALUE,
                        format!("'{}' has two columns called {}.", file.name, field.name()),
                    ));
                }
                match parquet.precise_type(root) {
                    Some(sql_type) => columns.add(field.name(), Some(Structure::Scalar(sql_type)), &file.name)?,
                    None => columns.add_field(field, &file.name)?,
                }
            }
            columns.changes.extend(parquet.reinterpreted().into_iter().map(|(name, was)| format!("{name} was {was}.")));
            add_folders(&mut source, &discover::folder_values(&file.url), &names);
            add(source, Some(file), None);
        }
        for folder in FolderColumn::gather(in_folders) {
            let name = &folder.key;
            columns.changes.insert(format!("{name} comes from the names of folders."));
            let is_text = columns
                .schema()
                .columns
                .iter()
                .any(|column| column.name == *name && column.sql_type == SqlType::VARCHAR);
            let sql_type = if is_text { Some(SqlType::VARCHAR) } else { folder.sql_type() };
            columns.add(name, sql_type.map(Structure::Scalar), &format!("the folders {name}=..."))?;
        }
        Ok((batches, others))
    }

    /// The columns that `firn load` would give these files, after those that are `known`, under the files' own names.
    pub(crate) fn infer(
        &self,
        files: &[StagedFile],
        known: Option<&Schema>,
        limits: Limits,
        progress: &Progress,
    ) -> Result<Option<Schema>> {
        let intake = self.intake(files, limits, progress)?;
        (!intake.is_empty()).then(|| Ok(self.with_own_names(intake.plan(known, true)?.0, known).schema)).transpose()
    }

    pub(crate) fn load(
        &self,
        files: &[StagedFile],
        known: Option<&Schema>,
        columns: &mut Columns,
        limits: Limits,
        progress: &Progress,
    ) -> Result<Batch> {
        // The caller counts the bytes when they are packed.
        let counted = progress.counts();
        let intake = self.intake(files, limits, progress)?;
        let mut batch = Batch { files: files.to_vec(), ..Batch::default() };
        // The scratch table keeps every digit and offset, so that the packer sees which the archive cannot.
        let mut known = known.cloned();
        for column in known.iter_mut().flat_map(|known| &mut known.columns) {
            if let SqlType::Time { precision } | SqlType::Timestamp { precision, .. } = &mut column.sql_type {
                *precision = 9;
            }
            if column.sql_type.is_instant() {
                column.sql_type = SqlType::TIMESTAMP_TZ;
            }
        }
        let (known, mut looks_at_all) = (known.as_ref(), false);
        while !intake.is_empty() && batch._scratch.is_none() {
            let (plan, is_final) = intake.plan(known, looks_at_all)?;
            let mut plan = self.with_own_names(plan, known);
            let folder = std::fs::create_dir_all(self.scratch)
                .and_then(|()| TempDir::new_in(self.scratch))
                .map_err(spill::failed)?;
            let place =
                Stage::external(&format!("file://{}", folder.path().display()), &Access::default())?.location("")?;
            let mut table = Table::create(place, &plan.schema)?;
            match intake
                .load(&mut plan, (&mut table, "ARCHIVE", &firn_table::new_job()), &|_| Ok(ColumnSource::Constant(None)))
            {
                Err(error) if error.kind() == ErrorKind::Data && !is_final => looks_at_all = true,
                loaded => {
                    loaded?;
                    add_columns(columns, &plan.schema, &files[0].name)?;
                    let table = Arc::new(table);
                    batch.sources =
                        table.data_files()?.iter().map(|file| Source::of_table(&table, file)).collect::<Result<_>>()?;
                    let name = match files {
                        [first, .., last] => format!("{}' to '{}", first.name, last.name),
                        _ => files[0].name.clone(),
                    };
                    batch.sources.iter_mut().for_each(|source| source.name.clone_from(&name));
                    (batch.notes, batch._scratch) = (plan.notes, Some(folder));
                }
            }
        }
        progress.restore(counted);
        Ok(batch)
    }

    fn intake<'s>(&'s self, files: &[StagedFile], limits: Limits, progress: &'s Progress) -> Result<Intake<'s>> {
        Intake::new(files.to_vec(), &self.found.table_files, LoadHistory::default(), true, self.hints, limits, progress)
    }

    /// `firn load` puts names in upper case.
    fn with_own_names(&self, mut plan: Plan, known: Option<&Schema>) -> Plan {
        let folders =
            FolderColumn::gather(self.files.iter().flat_map(|file| self.found.table_files.folder_values(file)));
        let known_columns = known.map_or(0, |known| known.columns.len());
        for (place, column) in plan.schema.columns.iter_mut().enumerate().skip(known_columns) {
            let in_files = plan.groups.iter().filter_map(|group| match &group.readings[place].as_ref()?.origin {
                Origin::Field(field) => group.sniffed.names.as_ref()?.get(*field),
                Origin::Name { name, .. } => Some(name),
                _ => None,
            });
            let mut names = in_files.take(1).chain(folders.iter().map(|folder| &folder.key)).map(|own| own.trim());
            if let Some(own) = names.find(|own| own.to_uppercase() == column.name) {
                column.name = own.to_owned();
            }
        }
        plan
    }
}

impl Batch {
    pub fn stored_bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).chain(self.table_files.iter().map(|(_, file)| file.size)).sum()
    }

    /// It fails if a file is no longer the one that was listed.
    pub fn receipts(&self, progress: &Progress) -> Result<Vec<LoadedFile>> {
        let now = Utc::now();
        let receipt = |name: &str, size, checksum: String, stamp: &str, modified| LoadedFile {
            name: name.to_owned(),
            size,
            checksum,
            stamp: stamp.to_owned(),
            modified,
            loaded_at: now,
            error_limit: 1,
            ..LoadedFile::default()
        };
        let of_file = |file: &StagedFile| {
            Ok(receipt(&file.url, file.size, checksum(file, progress)?, &file.stamp, file.modified))
        };
        let of_table = |(name, file): &(String, DataFile)| Ok(receipt(name, file.size, file.path.clone(), "", now));
        self.files.iter().map(of_file).chain(self.table_files.iter().map(of_table)).collect()
    }
}

fn add_columns(columns: &mut Columns, schema: &Schema, source: &str) -> Result<()> {
    schema.columns.iter().try_for_each(|column| columns.add(&column.name, Some(column.stored()), source))
}
