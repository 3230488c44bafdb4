//! Where the operator lets a server's users send notifications, and which catalogs and queues they may use.

use firn_types::{Code, Error, Result};
use url::Url;

#[derive(Default)]
pub struct Destinations {
    urls: Vec<Url>,
    /// In lower case. One that starts with `@` is a whole domain.
    addresses: Vec<String>,
}

impl Destinations {
    pub fn new(typed: &[String]) -> Result<Destinations> {
        let mut all = Destinations::default();
        for text in typed {
            match Url::parse(text) {
                Ok(url) if matches!(url.scheme(), "http" | "https") => all.urls.push(url),
                Err(_) if text.contains('@') => all.addresses.push(text.to_lowercase()),
                _ => {
                    let message =
                        format!("'{text}' is neither an http or https URL, an e-mail address nor @ and a domain.");
                    return Err(Error::compilation(Code::INVALID_VALUE, message));
                }
            }
        }
        Ok(all)
    }

    pub(crate) fn check_url(&self, url: &Url) -> Result<()> {
        let covers = |allowed: &Url| {
            let rest = url.path().strip_prefix(allowed.path().trim_end_matches('/'));
            // Some servers take an escaped slash for a real one, and so `..%2F` for a way up.
            let is_below = |rest: &str| rest.is_empty() || (rest.starts_with('/') && !rest.contains(".."));
            allowed.origin() == url.origin() && rest.is_some_and(is_below)
        };
        if self.urls.iter().any(covers) { Ok(()) } else { Err(refusal(&url.origin().ascii_serialization())) }
    }

    pub(crate) fn check_address(&self, address: &str) -> Result<()> {
        let own = address.to_lowercase();
        // These marks would have a mail server pass the message on to another domain.
        let is_plain = own.matches('@').count() == 1 && !own.contains(['%', '!', '"']);
        let covers =
            |allowed: &String| *allowed == own || (allowed.starts_with('@') && is_plain && own.ends_with(allowed));
        if self.addresses.iter().any(covers) { Ok(()) } else { Err(refusal(address)) }
    }
}

fn refusal(destination: &str) -> Error {
    Error::compilation(
        Code::new(3001, "42501"),
        format!("This server does not allow that destination at '{destination}'."),
    )
    .with_hint("The operator can allow it with firn serve --allow-destination.")
}
