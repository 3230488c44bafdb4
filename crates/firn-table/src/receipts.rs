//! Load receipts, which store a table's load history.
//!
//! A receipt is an immutable file in `_receipts` that lists the files of one load and names its predecessor. The commit
//! that adds the rows names the newest receipt in its domain metadata, so rows and receipt appear together and
//! checkpoints keep the link.
//!
//! A large receipt has its entries compressed, and starts with a filter of their names. A COPY of new files passes it over.
//!
//! Reading never looks at an entry's age. An entry leaves when a load rewrites the chain without it, which takes both
//! the clock and the chain's own `Calendar` to agree that it is old.
//!
//! In format 1 each pipe had a chain of its own, and entries expired by the clock alone. Such chains are read as one,
//! and the next load rewrites them as one.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, TimeDelta, Utc};
use firn_types::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::delta::actions::Domain;
use crate::delta::{Head, seal};
use crate::store::{LOG, RECEIPTS, Store};
use crate::{HistoryMark, LOAD_HISTORY_DAYS, LoadHistory, LoadedFile, LoadsSince, name_filter};

/// The chain that COPY, `firn load` and pipes share.
pub(crate) const COPY_CHAIN: &str = "firn.loads";
/// The chain of `firn archive`, whose entries never expire.
pub(crate) const ARCHIVE_CHAIN: &str = "firn.archived";
/// In format 1, how the chain of a pipe starts. Its id follows.
const PIPE_CHAINS: &str = "firn.pipe.";

/// The longest chain, and so the most receipts that a COPY reads.
pub(crate) const MAX_DEPTH: u32 = 16;
const FORMAT: u32 = 2;
const SEALED_START: &[u8] = br#"{"checksum":""#;
/// A receipt of so many entries is large.
const LARGE: usize = 32;
const FILTER_START: usize = SEALED_START.len() + seal::BLANK.len() + r#"","names":""#.len();
/// For more names than this, a whole filter is fetched at once.
const MOST_PAGE_READS: usize = 4;
const KEPT: TimeDelta = TimeDelta::days(LOAD_HISTORY_DAYS);
const KEPT_DAYS: u32 = LOAD_HISTORY_DAYS as u32;
/// Expiry rewrites the whole history, so it waits this many days each time.
const EXPIRY_INTERVAL: u32 = 8;

/// The value of a chain's domain.
#[derive(Serialize, Deserialize)]
struct Chain {
    format: u32,
    newest: Link,
    #[serde(default)]
    mark: HistoryMark,
    #[serde(default)]
    calendar: Calendar,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    forgotten_until: Option<DateTime<Utc>>,
    /// Only in format 1.
    #[serde(default, skip_serializing)]
    first_load_time: Option<DateTime<Utc>>,
}

/// Counts the different days on which a table was loaded. A wrong clock adds a day or two, however far off it is.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Calendar {
    /// The number of the newest day, from 0.
    day: u32,
    /// The dates last counted, in days since 1970, so that clocks which disagree do not count theirs again and again.
    dates: Vec<i64>,
}

impl Calendar {
    /// Returns whether it is time to look for expired entries.
    fn note(&mut self, now: DateTime<Utc>) -> bool {
        let date = now.timestamp().div_euclid(86_400);
        if self.dates.contains(&date) {
            return false;
        }
        self.day += u32::from(!self.dates.is_empty());
        self.dates.insert(0, date);
        self.dates.truncate(KEPT_DAYS as usize);
        self.day.checked_sub(KEPT_DAYS + 1).is_some_and(|days| days.is_multiple_of(EXPIRY_INTERVAL))
    }
}

/// Names a receipt, with enough about it to decide whether to read it.
#[derive(Clone, Serialize, Deserialize)]
struct Link {
    path: String,
    files: usize,
    /// The length of the chain from here.
    depth: u32,
    /// Of a large receipt: the size of its filter, and its `previous`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    filter: Option<(usize, Option<Box<Link>>)>,
    /// Only in format 1: the latest load in the chain from here.
    #[serde(default, skip_serializing)]
    last_load_time: Option<DateTime<Utc>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Receipt {
    /// It comes first, at [`SEALED_START`]. Format 1 has none.
    #[serde(default)]
    checksum: String,
    /// The filter comes second, at [`FILTER_START`].
    #[serde(skip_deserializing, skip_serializing_if = "String::is_empty")]
    names: String,
    format: u32,
    previous: Option<Link>,
    files: Vec<LoadedFile>,
    /// In place of `files`: their JSON, in ZSTD and base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    packed: Option<String>,
}

impl Receipt {
    fn new(previous: Option<Link>, files: Vec<LoadedFile>, pages: Option<usize>) -> Result<Receipt> {
        let (checksum, names) = (seal::BLANK.to_owned(), String::new());
        let mut receipt = Receipt { checksum, names, format: FORMAT, previous, files, packed: None };
        if let Some(pages) = pages {
            let files = std::mem::take(&mut receipt.files);
            let json = serde_json::to_vec(&files).map_err(Error::internal)?;
            receipt.names = name_filter::encode(files.iter().map(|file| file.name.as_str()), pages);
            receipt.packed = Some(BASE64_STANDARD.encode(zstd::encode_all(&json[..], 3).map_err(Error::internal)?));
        }
        Ok(receipt)
    }

    pub fn entries(&mut self) -> Result<Vec<LoadedFile>, Box<dyn std::error::Error>> {
        let Some(packed) = &self.packed else { return Ok(std::mem::take(&mut self.files)) };
        Ok(serde_json::from_slice(&zstd::decode_all(&BASE64_STANDARD.decode(packed)?[..])?)?)
    }
}

/// A receipt that is not written yet.
pub(crate) struct NewReceipt {
    pub path: String,
    pub json: Vec<u8>,
    /// The actions that make it the newest of its chain.
    pub actions: Vec<Domain>,
    /// The entries that leave the history with it.
    pub expired: Vec<LoadedFile>,
}

/// One load history, at one version of its table.
pub(crate) struct Receipts<'a> {
    store: &'a Store,
    head: &'a Head,
    domain: &'a str,
    /// With their domains. There are several only in format 1.
    chains: Vec<(&'a str, Chain)>,
}

impl<'a> Receipts<'a> {
    pub fn open(store: &'a Store, head: &'a Head, domain: &'a str) -> Result<Receipts<'a>> {
        let read = |(name, json): (&'a String, &String)| Ok((name.as_str(), parse(store, LOG, json.as_bytes())?));
        Ok(Receipts { store, head, domain, chains: domains(head, domain).map(read).collect::<Result<_>>()? })
    }

    /// The one chain, unless there is none or it has format 1.
    fn current(&self) -> Option<&Chain> {
        if let [(_, chain @ Chain { format: FORMAT, .. })] = &self.chains[..] { Some(chain) } else { None }
    }

    pub fn mark(&self) -> HistoryMark {
        match self.current() {
            Some(chain) => chain.mark.clone(),
            None => HistoryMark {
                generation: self.chains.iter().map(|(_, chain)| chain.newest.path.as_str()).collect(),
                entries: 0,
            },
        }
    }

    pub fn history(&self) -> Result<LoadHistory> {
        let (files, forgotten_until) = self.entries()?;
        let mut history = LoadHistory::default().with(files);
        history.forgotten_until = forgotten_until;
        Ok(history)
    }

    /// Without the large receipts that have none of `names`.
    pub fn history_of(&self, names: &[&str]) -> Result<LoadHistory> {
        let Some(chain) = self.current() else { return self.history() };
        let (mut parts, mut next) = (Vec::new(), Some(chain.newest.clone()));
        while next.is_some() {
            let (files, passed) = self.unwind(next, |link, _| !self.lacks(link, names))?;
            parts.push(files);
            next = passed.and_then(|link| link.filter?.1).map(|rest| *rest);
        }
        let mut history = parts.into_iter().rfold(LoadHistory::default(), LoadHistory::with);
        history.forgotten_until = chain.forgotten_until;
        Ok(history)
    }

    /// A filter that cannot be read rules nothing out. Reading the receipt then says what is wrong with it.
    fn lacks(&self, link: &Link, names: &[&str]) -> bool {
        let Some((pages @ 1.., _)) = link.filter else { return false };
        let rules_out = |names: &[&str]| {
            let places = || names.iter().map(|name| name_filter::page_of(name, pages));
            let Some(span) = places().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else { return true };
            let range = (FILTER_START + span.start) as u64..(FILTER_START + span.end) as u64;
            let Ok(text) = self.store.read_range(&link.path, range) else { return false };
            names.iter().zip(places()).all(|(name, page)| {
                let digits = text.get(page.start - span.start..page.end - span.start);
                digits.is_some_and(|digits| name_filter::rules_out(digits, name, pages))
            })
        };
        if names.len() > MOST_PAGE_READS { rules_out(names) } else { names.chunks(1).all(rules_out) }
    }

    /// It reads only the receipts that hold what is new.
    pub fn since(&self, earlier: &HistoryMark) -> Result<LoadsSince> {
        let mark = self.mark();
        let count = mark.entries.checked_sub(earlier.entries).filter(|_| mark.generation == earlier.generation);
        let Some(count) = count else {
            return Ok(LoadsSince { loads: self.history()?, is_restart: *earlier != HistoryMark::default(), mark });
        };
        let newest = self.current().map(|chain| chain.newest.clone());
        let (mut files, _) = self.unwind(newest, |_, gathered| gathered < count)?;
        let mut loads = LoadHistory::default().with(files.split_off(files.len().saturating_sub(count)));
        loads.forgotten_until = self.current().and_then(|chain| chain.forgotten_until);
        Ok(LoadsSince { loads, is_restart: false, mark })
    }

    /// The receipts that [`Receipts::history`] reads.
    pub fn paths(&self) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for (_, chain) in &self.chains {
            let (_, missing) = self.unwind(Some(chain.newest.clone()), |link, _| {
                paths.push(link.path.clone());
                true
            })?;
            paths.truncate(paths.len() - usize::from(missing.is_some()));
        }
        Ok(paths)
    }

    /// The receipt that adds `loaded`.
    pub fn next(&self, loaded: &[LoadedFile]) -> Result<NewReceipt> {
        let (now, current) = (self.store.host.now(), self.current());
        let mut calendar = current.map(|chain| chain.calendar.clone()).unwrap_or_default();
        let expires = calendar.note(now) && self.domain != ARCHIVE_CHAIN;
        let path = format!("{RECEIPTS}/{:020}-{}.json", self.head.version + 1, Uuid::new_v4().simple());
        let (mut files, previous, mut mark, mut forgotten_until);
        let mut expired = Vec::new();
        if let Some(chain) = current.filter(|_| !expires) {
            // A full chain is folded, but only as far back as a receipt much larger than what has been gathered: that
            // way an entry is rewritten a logarithmic number of times, not at every fold.
            let is_full = chain.newest.depth >= MAX_DEPTH;
            let absorbs = |link: &Link, gathered| {
                link.depth >= MAX_DEPTH || (is_full && link.files <= 2 * (gathered + loaded.len()))
            };
            (files, previous) = self.unwind(Some(chain.newest.clone()), absorbs)?;
            (mark, forgotten_until) = (chain.mark.clone(), chain.forgotten_until);
        } else {
            (files, forgotten_until) = self.entries()?;
            let time = |file: &LoadedFile| file.loaded_at.max(file.modified);
            let is_old = |file: &mut LoadedFile| file.day + KEPT_DAYS < calendar.day && time(file) < now - KEPT;
            expired.extend(files.extract_if(.., is_old));
            let with_rows = expired.iter().filter(|file| file.status.is_loaded());
            forgotten_until = forgotten_until.max(with_rows.map(time).max());
            (previous, mark) = (None, HistoryMark { generation: Uuid::new_v4().to_string(), entries: files.len() });
        }
        files.extend(loaded.iter().map(|file| LoadedFile { day: calendar.day, ..file.clone() }));
        mark.entries += loaded.len();

        let depth = previous.as_ref().map_or(0, |link| link.depth) + 1;
        let pages = (files.len() >= LARGE).then(|| name_filter::pages_for(files.len()));
        let filter = pages.map(|pages| (pages, previous.clone().map(Box::new)));
        let newest = Link { path: path.clone(), files: files.len(), depth, filter, last_load_time: None };
        let chain = Chain { format: FORMAT, newest, mark, calendar, forgotten_until, first_load_time: None };
        let mut actions = clear(self.head, self.domain);
        actions.retain(|action| action.domain != self.domain);
        let configuration = serde_json::to_string(&chain).map_err(Error::internal)?;
        actions.push(Domain { domain: self.domain.to_owned(), configuration, removed: false });
        let mut json = serde_json::to_vec(&Receipt::new(previous, files, pages)?).map_err(Error::internal)?;
        seal::fill_in(&mut json, SEALED_START.len());
        Ok(NewReceipt { path, json, actions, expired })
    }

    /// Every entry, oldest first, and until when entries have been forgotten.
    fn entries(&self) -> Result<(Vec<LoadedFile>, Option<DateTime<Utc>>)> {
        if let Some(chain) = self.current() {
            return Ok((self.unwind(Some(chain.newest.clone()), |_, _| true)?.0, chain.forgotten_until));
        }
        let (mut all, mut forgotten_until) = (Vec::new(), None);
        for (domain, chain) in &self.chains {
            let (files, _) = self.unwind(Some(chain.newest.clone()), |_, _| true)?;
            // Format 1 does not say what it has forgotten, but the first load is then missing.
            let oldest = files.iter().map(|file| file.loaded_at).min();
            if chain.first_load_time.is_some_and(|first| oldest.is_none_or(|oldest| oldest > first)) {
                let last = chain.newest.last_load_time.unwrap_or_default();
                let expiry = last.max(self.store.host.now()) - KEPT;
                forgotten_until = forgotten_until.max(Some(oldest.map_or(last, |oldest| oldest.min(expiry))));
            }
            forgotten_until = forgotten_until.max(chain.forgotten_until);
            let pipe = domain.strip_prefix(PIPE_CHAINS).and_then(|id| id.parse().ok());
            all.extend(files.into_iter().map(|file| LoadedFile { pipe: file.pipe.or(pipe), ..file }));
        }
        if self.chains.len() > 1 {
            all.sort_by_key(|file| file.loaded_at);
        }
        Ok((all, forgotten_until))
    }

    /// Reads receipts from `link` back for as long as `wanted`, given the number of entries so far. Returns their
    /// entries, oldest first, and the rest of the chain.
    fn unwind(
        &self,
        mut link: Option<Link>,
        mut wanted: impl FnMut(&Link, usize) -> bool,
    ) -> Result<(Vec<LoadedFile>, Option<Link>)> {
        let (store, mut files) = (self.store, Vec::new());
        while let Some(next) = link.as_ref().filter(|link| wanted(link, files.len())) {
            let json = match store.read(&next.path)? {
                Some(json) => json,
                None if self.may_be_vacuumed(next) => break,
                None => return Err(store.damaged(&next.path, "the file is missing")),
            };
            let mut receipt: Receipt = parse(store, &next.path, &json)?;
            if json.starts_with(SEALED_START) && !seal::holds(&json, SEALED_START.len()) {
                return Err(store.damaged(&next.path, "the receipt is damaged: its checksum does not match"));
            }
            if receipt.previous.as_ref().is_some_and(|previous| previous.depth >= next.depth) {
                return Err(store.damaged(&next.path, "the chain of receipts does not end"));
            }
            files.extend(receipt.entries().map_err(|cause| store.damaged(&next.path, cause))?.into_iter().rev());
            link = receipt.previous;
        }
        files.reverse();
        Ok((files, link))
    }

    /// A chain of format 1 goes on naming receipts that have expired.
    fn may_be_vacuumed(&self, link: &Link) -> bool {
        let last_loads = self.chains.iter().filter_map(|(_, chain)| chain.newest.last_load_time);
        let expiry = last_loads.fold(self.store.host.now(), DateTime::max) - KEPT;
        self.domain != ARCHIVE_CHAIN && link.last_load_time.is_some_and(|time| time < expiry)
    }
}

/// The names and values of the domains that hold one history.
fn domains<'h>(head: &'h Head, domain: &str) -> impl Iterator<Item = (&'h String, &'h String)> {
    let is_own = move |name: &str| name == domain || (domain == COPY_CHAIN && name.starts_with(PIPE_CHAINS));
    head.domains.iter().filter(move |(name, _)| is_own(name))
}

/// The actions that end a history.
pub(crate) fn clear(head: &Head, domain: &str) -> Vec<Domain> {
    let removal =
        |(name, json): (&String, &String)| Domain { domain: name.clone(), configuration: json.clone(), removed: true };
    domains(head, domain).map(removal).collect()
}

/// Looks at the format first, since a newer one may not parse, or may parse and mean something else.
fn parse<T: DeserializeOwned>(store: &Store, path: &str, json: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let Versioned { format } = serde_json::from_slice(json).map_err(|cause| store.damaged(path, cause))?;
    if format > FORMAT {
        let cause = format_args!("its load receipts have format {format}, and this firn knows formats up to {FORMAT}");
        return Err(store
            .damaged(path, cause)
            .with_hint("A newer firn loaded this table. Upgrade firn to load into it."));
    }
    serde_json::from_slice(json).map_err(|cause| store.damaged(path, cause))
}
