//! Which folders, endpoints and cloud credentials of the server its users may use.

use std::path::Path;

use firn_load::Stage;
use firn_load::stage::Fence;
use firn_store::{Access, Address, Identity, Provider};
use firn_types::{Error, Result};
use url::Url;

use super::Session;
use super::destinations::Destinations;

const AZURE_HOSTS: &str = ".blob.core.windows.net";

pub struct Allowed {
    fence: Fence,
    /// Folders in buckets, and endpoints. Each ends with a slash.
    urls: Vec<String>,
    pub(crate) destinations: Destinations,
}

impl Allowed {
    /// Nothing in `home` is allowed, whatever the prefixes say.
    pub fn new(prefixes: &[String], destinations: &[String], home: &Path) -> Result<Allowed> {
        let (mut folders, mut urls) = (Vec::new(), Vec::new());
        for prefix in prefixes {
            match Url::parse(prefix) {
                Ok(url) if matches!(url.scheme(), "http" | "https") => {
                    urls.push(format!("{}/", url.as_str().trim_end_matches('/')))
                }
                _ if Address::parse(prefix)?.is_some() => urls.push(canonical(prefix)?),
                _ => folders.push(Stage::external(prefix, &Access::default())?),
            }
        }
        let home = home
            .canonicalize()
            .map_err(|cause| Error::storage(format!("find the home '{}'", home.display()), cause))?;
        Ok(Allowed { fence: Fence::new(&folders, &home), urls, destinations: Destinations::new(destinations)? })
    }

    fn check(&self, url: &str) -> Result<()> {
        let is_allowed =
            self.urls.iter().any(|allowed| url.starts_with(allowed)) && !url.split('/').any(|part| part == "..");
        is_allowed.then_some(()).ok_or_else(|| Fence::refusal(url))
    }
}

impl Session {
    /// Every external stage passes through here. `prefix` is what the statement adds to its URL.
    pub(crate) fn confine(&self, stage: Stage, prefix: &str, access: &Access) -> Result<Stage> {
        if self.account.is_scratch() {
            return self.stand_in(stage);
        }
        let Some(allowed) = self.remote.as_ref().map(|remote| &remote.allowed) else { return Ok(stage) };
        let Some(address) = Address::parse(stage.url())? else { return stage.fenced(&allowed.fence, prefix) };
        match (&access.endpoint, &address.provider) {
            (Some(endpoint), _) => allowed.check(&format!("{endpoint}/"))?,
            (None, Provider::Azure { host }) if !host.ends_with(AZURE_HOSTS) => {
                allowed.check(&format!("https://{host}/"))?
            }
            _ => {}
        }
        if access.identity == Identity::Environment {
            let hint = "It would be reached with the server's own credentials. Give CREDENTIALS, or have the operator \
                        allow it with firn serve --allow-location.";
            allowed.check(&format!("{}{prefix}", canonical(stage.url())?)).map_err(|error| error.with_hint(hint))?;
        }
        Ok(stage)
    }

    /// For a catalog or a queue.
    pub(crate) fn check_destination(&self, url: &str) -> Result<()> {
        let url = Url::parse(url).map_err(|cause| Error::storage("read the URL of a service", cause))?;
        self.remote.as_ref().map_or(Ok(()), |remote| remote.allowed.destinations.check_url(&url))
    }

    /// A folder of the scratch home, which is the same for the same URL.
    fn stand_in(&self, stage: Stage) -> Result<Stage> {
        let root = self.account.home.with_file_name("outside");
        if stage.folder().is_some_and(|folder| folder.starts_with(&root)) {
            return Ok(stage);
        }
        let folder = root.join(hex::encode(<sha2::Sha256 as sha2::Digest>::digest(stage.url())));
        std::fs::create_dir_all(&folder).map_err(|cause| Error::storage("make a scratch folder", cause))?;
        Stage::external(&format!("file://{}/", folder.display()), &Access::default())
    }

    pub(crate) fn external_stage(&self, url: &str, access: &Access) -> Result<Stage> {
        self.confine(Stage::external(url, access)?, "", access)
    }
}

/// One spelling for each folder, with a final slash. `*` stays.
pub(crate) fn canonical(url: &str) -> Result<String> {
    Ok(match firn_store::Address::parse(url)? {
        _ if url == "*" => url.to_owned(),
        Some(address) => format!("{}/", address.canonical().trim_end_matches('/')),
        None => Stage::external(url, &Access::default())?.url().to_owned(),
    })
}
