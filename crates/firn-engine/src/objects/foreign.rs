//! Read-only Iceberg tables over someone else's Iceberg metadata file, Delta folder or entry in a catalog.

use firn_catalog::{Definition, Foreign, Kind, Snapshot};
use firn_formats::{DocumentFormat, DocumentKind, FileFormat};
use firn_load::Stage;
use firn_query::{FileColumns, FileTable, StagedFiles};
use firn_syntax::Create;
use firn_table::foreign::{ForeignFile, ForeignTable, read_delta, read_iceberg};
use firn_types::{Code, Error, Options, Result, Setting};

use super::catalogs::{self, OutsideCatalog};
use super::integration::{missing, required};
use super::volume::{self, Volume};
use super::{access, deletes, overlap};
use crate::state::execution::Execution;

/// Reads the table once, so that what firn cannot honour is refused now.
pub(crate) fn define(
    run: &Execution,
    create: &Create,
    catalog: &Setting,
    volume: Option<Volume>,
    options: &mut Options,
) -> Result<Foreign> {
    let integration = access::named(run.session, Kind::Integration, catalog)?;
    let Definition::CatalogIntegration { options: settings } = &integration.definition else {
        return Err(catalog.invalid("'SNOWFLAKE', or the name of a catalog integration"));
    };
    access::check_enabled(&integration.name, settings)?;
    if !create.columns.is_empty()
        || create.content != firn_syntax::Content::Empty
        || !(create.partition_by.is_empty() && create.cluster_by.is_empty() && create.properties.is_empty())
    {
        let message = "a table over a catalog integration takes its columns from its files";
        return Err(Error::compilation(Code::INVALID_VALUE, message).at(create.name.span));
    }
    let volume = volume.ok_or_else(|| missing("EXTERNAL_VOLUME"))?;
    let is_delta = required(settings, "TABLE_FORMAT")?.keyword().as_deref() == Some("DELTA");
    let folder = options.remove("BASE_LOCATION");
    let folder = folder.as_ref().map(Setting::text).transpose()?.map(|folder| folder.trim_matches('/').to_owned());
    let auto_refresh = options.remove("AUTO_REFRESH");
    let follows = auto_refresh.as_ref().map_or(Ok(false), Setting::boolean)?;
    let snapshot = if is_delta {
        let folder = folder.ok_or_else(|| missing("BASE_LOCATION"))?;
        let version = read_delta(&stage_of(run, &volume.name)?.location(&folder)?, None)?.version;
        Snapshot::Delta { folder, version: (!follows).then_some(version) }
    } else if required(settings, "CATALOG_SOURCE")?.keyword().as_deref() != Some("OBJECT_STORE") {
        let mut take = |name| options.remove(name).map(|own| own.text().map(str::to_owned)).transpose();
        let name = take("CATALOG_TABLE_NAME")?.ok_or_else(|| missing("CATALOG_TABLE_NAME"))?;
        let usual = OutsideCatalog::open(run.session, &integration.name)?.namespace;
        let namespace = take(catalogs::NAMESPACE)?.or(usual).ok_or_else(|| missing(catalogs::NAMESPACE))?;
        let metadata = (!follows).then(|| newest_metadata(run, &integration.name, &namespace, &name)).transpose()?;
        Snapshot::Catalog { integration: integration.name.clone(), namespace, name, metadata }
    } else if follows {
        return Err(Error::unsupported("AUTO_REFRESH = TRUE over an Iceberg metadata file")
            .with_hint("Name each newer file with ALTER ICEBERG TABLE ... REFRESH.")
            .at(auto_refresh.and_then(|setting| setting.span)));
    } else {
        let path = required(options, "METADATA_FILE_PATH")?.text()?.to_owned();
        options.remove("METADATA_FILE_PATH");
        Snapshot::Iceberg { folder: folder.unwrap_or_default(), path }
    };
    let foreign = Foreign { volume: volume.name, snapshot };
    file_table(run, &foreign).map(|_| foreign)
}

/// ALTER ICEBERG TABLE ... REFRESH.
pub(crate) fn refreshed(run: &Execution, old: &Foreign, path: Option<&str>) -> Result<Foreign> {
    let invalid = |message: &str| Err(Error::compilation(Code::INVALID_VALUE, message));
    let snapshot = match (old.snapshot.clone(), path) {
        (Snapshot::Iceberg { folder, .. }, Some(path)) => Snapshot::Iceberg { folder, path: path.to_owned() },
        (Snapshot::Iceberg { .. }, None) => return invalid("REFRESH needs the path of the newer metadata file"),
        (Snapshot::Catalog { .. }, Some(_)) => return invalid("REFRESH takes no path for a table of a catalog"),
        (Snapshot::Catalog { integration, namespace, name, metadata }, None) => {
            let metadata = metadata.map(|_| newest_metadata(run, &integration, &namespace, &name)).transpose()?;
            Snapshot::Catalog { integration, namespace, name, metadata }
        }
        (Snapshot::Delta { .. }, Some(_)) => return invalid("REFRESH takes no path for a table over Delta files"),
        (Snapshot::Delta { folder, version }, None) => {
            let newest = read_delta(&stage_of(run, &old.volume)?.location(&folder)?, None)?.version;
            Snapshot::Delta { folder, version: version.map(|_| newest) }
        }
    };
    let foreign = Foreign { snapshot, volume: old.volume.clone() };
    file_table(run, &foreign).map(|_| foreign)
}

fn stage_of(run: &Execution, volume: &str) -> Result<Stage> {
    overlap::close_tables(run.session, volume::open(run.session, volume)?.stage, "")
}

/// The table, and the URL of its metadata file or its folder.
pub(crate) fn read(run: &Execution, foreign: &Foreign) -> Result<(ForeignTable, Stage, String)> {
    let stage = stage_of(run, &foreign.volume)?;
    let below = |parts: &[&str]| {
        parts.iter().map(|part| part.trim_matches('/')).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
    };
    let read = |url: &str| {
        run.progress.check_cancelled()?;
        let missing = || Error::storage(format!("read '{url}'"), "it does not exist");
        firn_load::read_whole(&stage.find("", &inside(&stage, url)?)?.ok_or_else(missing)?)
    };
    let (table, url) = match &foreign.snapshot {
        Snapshot::Catalog { integration, namespace, name, metadata } => {
            let url = metadata.clone().map_or_else(|| newest_metadata(run, integration, namespace, name), Ok)?;
            (read_iceberg(&url, &read)?, url)
        }
        Snapshot::Delta { folder, version } => {
            (read_delta(&stage.location(folder)?, *version)?, format!("{}{folder}", stage.url()))
        }
        Snapshot::Iceberg { folder, path } => {
            let url =
                if path.contains("://") { path.clone() } else { format!("{}{}", stage.url(), below(&[folder, path])) };
            (read_iceberg(&url, &read)?, url)
        }
    };
    Ok((table, stage, url))
}

pub(crate) fn file_table(run: &Execution, foreign: &Foreign) -> Result<FileTable> {
    let (mut table, stage, _) = read(run, foreign)?;
    let open = |file: &ForeignFile| Ok(stage.known_file(&inside(&stage, &file.url)?, file.size, run.started, ""));
    let format = FileFormat::Document(DocumentFormat {
        use_vectorized_scanner: true,
        null_if: Vec::new(),
        ..DocumentFormat::new(DocumentKind::Parquet)
    });
    deletes::Reader { run, format: &format, open: &open }.apply(&mut table)?;
    let files = table.files.iter().map(open).collect::<Result<_>>()?;
    let staged = StagedFiles { files, format, deleted: table.files.into_iter().map(|file| file.deleted).collect() };
    Ok(FileTable { staged, columns: FileColumns::Stored(table.columns), owner: None })
}

/// The URL of the newest metadata file of a catalog's table.
fn newest_metadata(run: &Execution, integration: &str, namespace: &str, name: &str) -> Result<String> {
    let entry = OutsideCatalog::open(run.session, integration)?.load(&catalogs::levels(namespace), name)?;
    entry.map(|entry| entry.location).filter(|location| !location.is_empty()).ok_or_else(|| {
        Error::compilation(
            Code::NOT_FOUND,
            format!("The catalog {integration} has no Iceberg table {namespace}.{name}."),
        )
    })
}

/// A table's metadata names its files, and must not be able to have firn read others.
fn inside(volume: &Stage, url: &str) -> Result<String> {
    let relative = volume.relative_of(url).ok_or_else(|| {
        Error::storage(format!("read '{url}'"), format!("it is outside the external volume at '{}'", volume.url()))
    })?;
    volume.check_reach(&relative).map(|()| relative)
}
