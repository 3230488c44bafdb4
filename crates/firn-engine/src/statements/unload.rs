//! COPY INTO a location: has firn-query start the rows and firn-load write them.

use firn_catalog::LoadDefaults;
use firn_load::export::{UnloadOptions, UnloadRequest, Written};
use firn_syntax::{CopySource, Unload};
use firn_types::{Options, Result};

use super::{BoundStatement, bound, query};
use crate::objects::{access, file_format, stage};
use crate::state::Outcome;
use crate::state::bound::{Access, Compute, Needs, Privilege, Securable, StreamUse};
use crate::state::execution::Execution;
use crate::state::outcome::Listing;

pub(super) fn bind<'s>(run: &Execution, unload: &Unload) -> Result<BoundStatement<'s>> {
    let mut own_options = unload.options.clone();
    let (subject, stage, path, defaults) = match &unload.target {
        CopySource::Stage(reference) => {
            access::refuse_options(&own_options)?;
            let opened = stage::open(run.session, reference)?;
            (opened.access(Privilege::Write), opened.stage, reference.path.clone(), opened.defaults)
        }
        CopySource::Url { url, span } => {
            let (stage, path) =
                access::bare_location(run.session, url, &mut own_options).map_err(|error| error.at(*span))?;
            (
                Access { on: Securable::Location(url.clone()), privilege: Privilege::Write },
                stage,
                path,
                LoadDefaults::default(),
            )
        }
    };
    let lent = defaults.copy_options.iter().filter(|setting| UnloadOptions::NAMES.contains(&setting.name.as_str()));
    let options: Options = lent.chain(own_options.iter()).cloned().collect();
    let request = UnloadRequest {
        stage,
        path,
        format: file_format::choose_to_unload(run.session, unload.file_format.as_ref(), defaults.file_format.as_ref())?,
        options: UnloadOptions::from_options(&options, unload.partition_by.is_some())?,
        query_id: run.id.to_string(),
    };
    let plan = firn_query::bind_unload(&run.query_context(), unload)?;
    let needs = Needs { compute: Compute::Always, ..subject.into() };
    if request.options.returns_rows {
        return Ok(bound(needs, move |run| plan.rows(&run.query_context()).map(|rows| query::outcome(run, rows))));
    }
    let needs = Needs { streams: StreamUse::Consumes, ..needs };
    Ok(bound(needs, move |run| Ok(result(&request, &plan.run(&run.query_context(), &request)?))))
}

fn result(request: &UnloadRequest, files: &[Written]) -> Outcome {
    if request.options.detailed_output {
        let listing = Listing::of(files).text("FILE_NAME", |file| &file.name);
        return listing.count("FILE_SIZE", |file| file.bytes).count("ROW_COUNT", |file| file.rows).finish();
    }
    let sum = |part: fn(&Written) -> u64| files.iter().map(part).sum::<u64>();
    Listing::of(&[()])
        .count("rows_unloaded", |()| sum(|file| file.rows))
        .count("input_bytes", |()| sum(|file| file.plain_bytes))
        .count("output_bytes", |()| sum(|file| file.bytes))
        .finish()
}
